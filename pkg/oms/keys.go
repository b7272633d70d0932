package oms

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	_ "crypto/sha512" // the hashes of P-384 and P-521
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Trust says whose signatures are accepted. [PublicKeys] makes one.
type Trust interface {
	// authenticate returns nil if the bundle's envelope was signed by a trusted signer.
	authenticate(b *bundle) error
}

// PublicKeys trusts the ECDSA public keys in a PEM file. A signature by any
// one of them is accepted, which is how a key is rotated.
func PublicKeys(pemData []byte) (Trust, error) {
	blocks, err := pemBlocks(pemData)
	if err != nil {
		return nil, err
	}
	var keys keyring
	for _, block := range blocks {
		if block.Type != "PUBLIC KEY" {
			return nil, fmt.Errorf(`found a PEM block of type %q where a "PUBLIC KEY" is needed`, block.Type)
		}
		parsed, err := x509.ParsePKIXPublicKey(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("public key %d is damaged: %w", len(keys)+1, err)
		}
		key, err := newPublicKey(parsed)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// ParsePrivateKey reads an unencrypted ECDSA key in PEM, as PKCS #8 or SEC 1.
func ParsePrivateKey(pemData []byte) (crypto.Signer, error) {
	blocks, err := pemBlocks(pemData)
	if err != nil {
		return nil, err
	}
	for _, block := range blocks {
		switch {
		case block.Type == "ENCRYPTED PRIVATE KEY", block.Headers["DEK-Info"] != "":
			return nil, errors.New("the private key is encrypted; decrypt it with `openssl pkey`")
		case block.Type == "EC PRIVATE KEY":
			key, err := x509.ParseECPrivateKey(block.Bytes)
			if err != nil {
				return nil, fmt.Errorf("the private key is damaged: %w", err)
			}
			return key, nil
		case block.Type == "PRIVATE KEY":
			parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
			if err != nil {
				return nil, fmt.Errorf("the private key is damaged: %w", err)
			}
			key, ok := parsed.(*ecdsa.PrivateKey)
			if !ok {
				return nil, fmt.Errorf("the key is a %T; %s", parsed, needECDSA)
			}
			return key, nil
		}
	}
	return nil, fmt.Errorf(`found a PEM block of type %q where a "PRIVATE KEY" is needed`, blocks[0].Type)
}

const needECDSA = "model signatures need ECDSA on P-256, P-384 or P-521"

// indent is what pasting from YAML or from a web page leaves before each line.
var indent = regexp.MustCompile(`(?m)^[ \t]+`)

func pemBlocks(data []byte) ([]*pem.Block, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("not PEM: %w", err)
	}
	text = indent.ReplaceAll(text, nil)
	var blocks []*pem.Block
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	// pem.Decode passes over a damaged block, which would drop a key in silence.
	switch begun := strings.Count(string(text), "-----BEGIN "); {
	case begun == 0:
		return nil, errors.New(`not PEM: no line starts with "-----BEGIN"`)
	case begun > len(blocks):
		return nil, errors.New("not PEM: a block is cut short, damaged or has lost its line breaks")
	}
	return blocks, nil
}

type publicKey struct {
	ecdsa *ecdsa.PublicKey
	hash  crypto.Hash
	// hint is how a bundle names its key: the SHA-256 of the key's PEM.
	hint string
}

func newPublicKey(key crypto.PublicKey) (publicKey, error) {
	ec, ok := key.(*ecdsa.PublicKey)
	if !ok {
		return publicKey{}, fmt.Errorf("the key is a %T; %s", key, needECDSA)
	}
	hash, ok := map[elliptic.Curve]crypto.Hash{
		elliptic.P256(): crypto.SHA256, elliptic.P384(): crypto.SHA384, elliptic.P521(): crypto.SHA512,
	}[ec.Curve]
	if !ok {
		return publicKey{}, fmt.Errorf("the key is on curve %s; %s", ec.Params().Name, needECDSA)
	}
	der, err := x509.MarshalPKIXPublicKey(ec)
	if err != nil {
		return publicKey{}, fmt.Errorf("encoding the public key: %w", err)
	}
	hint := sha256.Sum256(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
	return publicKey{ecdsa: ec, hash: hash, hint: hex.EncodeToString(hint[:])}, nil
}

type keyring []publicKey

// authenticate tries every key. The bundle's own word on its key is not signed, so it only helps the message.
func (keys keyring) authenticate(b *bundle) error {
	switch {
	case b.Material.Chain != nil:
		return unsupported("is a certificate signature")
	case b.Material.Certificate != nil:
		return unsupported("is a keyless (Sigstore) signature")
	}
	for _, key := range keys {
		digest := b.Envelope.digest(key.hash)
		for _, signature := range b.Envelope.Signatures {
			if ecdsa.VerifyASN1(key.ecdsa, digest, signature.Sig) {
				return nil
			}
		}
	}
	for _, key := range keys {
		if b.Material.PublicKey.Hint == key.hint {
			return errors.New("names the trusted key but was altered after signing")
		}
	}
	return errors.New("was not made with the trusted key")
}

package oms

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	_ "crypto/sha512" // the hashes of P-384 and P-521
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
)

// Trust says whose signatures are accepted. [PublicKeys], [CertificateAuthority] and [Keyless] make one, and [Pinned] does for an unsigned model.
type Trust interface {
	// authenticate succeeds if the bundle's envelope was signed by a trusted signer.
	authenticate(b *bundle) (signedBy, error)
}

// signedBy says who made a signature, and until when it verifies.
type signedBy struct {
	signer string
	expiry Expiry
}

// PublicKeys trusts the ECDSA public keys in a PEM file. A signature by any
// one of them is accepted, which is how a key is rotated.
func PublicKeys(pemData []byte) (Trust, error) {
	parsed, err := parseBlocks(pemData, "PUBLIC KEY", x509.ParsePKIXPublicKey, unsupportedInPublicKey)
	if err != nil {
		return nil, err
	}
	keys := make(keyring, len(parsed))
	for i := range parsed {
		if keys[i], err = newPublicKey(parsed[i]); err != nil {
			return nil, err
		}
	}
	return keys, nil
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
		return publicKey{}, notECDSA(key)
	}
	hash, ok := map[elliptic.Curve]crypto.Hash{
		elliptic.P256(): crypto.SHA256, elliptic.P384(): crypto.SHA384, elliptic.P521(): crypto.SHA512,
	}[ec.Curve]
	if !ok {
		return publicKey{}, fmt.Errorf("the key is on curve %s; %s", ec.Params().Name, needECDSA)
	}
	text, err := cryptoutils.MarshalPublicKeyToPEM(ec)
	if err != nil {
		return publicKey{}, fmt.Errorf("encoding the public key: %w", err)
	}
	hint := sha256.Sum256(text)
	return publicKey{ecdsa: ec, hash: hash, hint: hex.EncodeToString(hint[:])}, nil
}

// signed reports whether the key made one of the envelope's signatures.
func (key publicKey) signed(e *envelope) bool {
	over := func(digest []byte) bool { return e.hasSignature(key.ecdsa, digest) }
	// model_signing 0.2 used SHA-256 for a certificate on any curve.
	return over(e.digest(key.hash)) || over(e.legacyDigest(key.hash)) || key.hash != crypto.SHA256 && over(e.legacyDigest(crypto.SHA256))
}

type keyring []publicKey

// authenticate tries every key. The bundle's hint is not signed, so it only chooses the first key to try, and the message.
func (keys keyring) authenticate(b *bundle) (signedBy, error) {
	named := slices.IndexFunc(keys, func(key publicKey) bool { return key.hint == b.Material.PublicKey.Hint })
	signer := named
	if named < 0 || !keys[named].signed(&b.Envelope) {
		signer = slices.IndexFunc(keys, func(key publicKey) bool { return key.signed(&b.Envelope) })
	}
	switch {
	case signer >= 0:
		return signedBy{signer: "key " + keys[signer].hint}, nil
	case b.kind() != kindKey:
		return signedBy{}, fmt.Errorf("is %s, and the trusted signer is a public key", b.kind())
	case named >= 0:
		return signedBy{}, errors.New("names the trusted key but was altered after signing")
	}
	return signedBy{}, errors.New("was not made with the trusted key")
}

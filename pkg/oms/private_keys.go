package oms

import (
	"crypto"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
)

var (
	// ErrPasswordRequired means that a private key is encrypted and the password is empty.
	ErrPasswordRequired = errors.New("the private key is encrypted, and no password was given")
	// ErrWrongPassword means that the password does not decrypt a private key.
	ErrWrongPassword = errors.New("the password is wrong")
)

// ParsePrivateKey reads an ECDSA key in PEM, as PKCS #8 or SEC 1. The key may be encrypted: as PKCS #8,
// in OpenSSL's legacy way, or by cosign. The password is ignored if the key is not encrypted.
func ParsePrivateKey(pemData, password []byte) (crypto.Signer, error) {
	blocks, err := pemBlocks(pemData)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(blocks, func(block *pem.Block) bool { return strings.HasSuffix(block.Type, "PRIVATE KEY") })
	if i < 0 {
		return nil, fmt.Errorf(`found a PEM block of type %q where a "PRIVATE KEY" is needed`, blocks[0].Type)
	}
	password = append([]byte{}, password...) // cosign also encrypts with an empty password, and the library takes nil for none.
	key, err := cryptoutils.UnmarshalPEMToPrivateKey(pem.EncodeToMemory(blocks[i]), cryptoutils.StaticPasswordFunc(password))
	if err != nil {
		return nil, explainPrivateKey(blocks[i], len(password) > 0, err)
	}
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, notECDSA(key)
	}
	if _, err := newPublicKey(signer.Public()); err != nil {
		return nil, err
	}
	return signer, nil
}

// failedDecryption has the libraries' words for a wrong password, as they export no such error. Some formats
// have no checksum, so a wrong password may also yield a key that cannot be parsed.
var failedDecryption = regexp.MustCompile(`password|decryption failed|^x509: `)

// explainPrivateKey says why a block could not be read as a private key.
func explainPrivateKey(block *pem.Block, hasPassword bool, err error) error {
	switch encrypted := strings.HasPrefix(block.Type, "ENCRYPTED ") || block.Headers["DEK-Info"] != ""; {
	case encrypted && !hasPassword:
		return ErrPasswordRequired
	case encrypted && failedDecryption.MatchString(err.Error()):
		return fmt.Errorf("%w, or the encrypted key is not ECDSA on P-256, P-384 or P-521", ErrWrongPassword)
	case encrypted:
		return fmt.Errorf("the private key's encryption is damaged or not supported (%.200w); "+
			"`openssl pkcs8 -topk8 -v2 aes-256-cbc` writes one that is supported", err)
	case block.Type == "PRIVATE KEY":
		return explainKey("the private key", unsupportedInPKCS8(block.Bytes), err)
	case block.Type == "EC PRIVATE KEY":
		return explainKey("the private key", unsupportedInSEC1(block.Bytes), err)
	case block.Type == "OPENSSH PRIVATE KEY":
		return errors.New("OpenSSH's key format is not supported; convert a copy of an ECDSA key with `ssh-keygen -p -m PKCS8 -f COPY`")
	}
	return fmt.Errorf("a key of the type %.80q is not supported; %s", block.Type, needECDSA)
}

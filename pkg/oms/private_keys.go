package oms

import (
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/secure-systems-lab/go-securesystemslib/encrypted"
	"github.com/youmark/pkcs8"
)

var (
	// ErrPasswordRequired means that a private key is encrypted and the password is empty.
	ErrPasswordRequired = errors.New("the private key is encrypted, and no password was given")
	// ErrWrongPassword means that the password does not decrypt a private key.
	ErrWrongPassword = errors.New("the password is wrong")
)

// ParsePrivateKey reads an unencrypted ECDSA key in PEM, as PKCS #8 or SEC 1.
func ParsePrivateKey(pemData []byte) (crypto.Signer, error) {
	return ParsePrivateKeyWithPassword(pemData, nil)
}

// ParsePrivateKeyWithPassword is like [ParsePrivateKey], but also reads a key that is encrypted: as PKCS #8,
// in OpenSSL's legacy way, or by cosign. The password is ignored if the key is not encrypted.
func ParsePrivateKeyWithPassword(pemData, password []byte) (crypto.Signer, error) {
	blocks, err := pemBlocks(pemData)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(blocks, func(block *pem.Block) bool { return strings.HasSuffix(block.Type, "PRIVATE KEY") })
	if i < 0 {
		return nil, fmt.Errorf(`found a PEM block of type %q where a "PRIVATE KEY" is needed`, blocks[0].Type)
	}
	key, err := parsePrivateBlock(blocks[i], password)
	if errors.Is(err, ErrWrongPassword) && len(password) == 0 {
		return nil, ErrPasswordRequired
	}
	if err != nil {
		return nil, err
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

func parsePrivateBlock(block *pem.Block, password []byte) (crypto.PrivateKey, error) {
	switch block.Type {
	case "PRIVATE KEY":
		return parsePKCS8(block.Bytes)
	case "ENCRYPTED PRIVATE KEY":
		return decryptPKCS8(block.Bytes, password)
	case "EC PRIVATE KEY":
		if block.Headers["DEK-Info"] != "" {
			return decryptSEC1(block, password)
		}
		return parseSEC1(block.Bytes)
	case "ENCRYPTED SIGSTORE PRIVATE KEY", "ENCRYPTED COSIGN PRIVATE KEY":
		der, err := encrypted.Decrypt(block.Bytes, password) // cosign also encrypts with an empty password.
		if err != nil {
			return nil, explainDecryption(err, "decryption failed")
		}
		return parsePKCS8(der)
	case "OPENSSH PRIVATE KEY":
		return nil, errors.New("OpenSSH's key format is not supported; convert a copy of an ECDSA key with `ssh-keygen -p -m PKCS8 -f COPY`")
	}
	return nil, fmt.Errorf("a key of the type %.80q is not supported; %s", block.Type, needECDSA)
}

func parsePKCS8(der []byte) (crypto.PrivateKey, error) {
	key, err := x509.ParsePKCS8PrivateKey(der)
	if err != nil {
		return nil, explainKey("the private key", unsupportedInPKCS8(der), err)
	}
	return key, nil
}

func parseSEC1(der []byte) (crypto.PrivateKey, error) {
	key, err := x509.ParseECPrivateKey(der)
	if err != nil {
		return nil, explainKey("the private key", unsupportedInSEC1(der), err)
	}
	return key, nil
}

func decryptPKCS8(der, password []byte) (crypto.PrivateKey, error) {
	if len(password) == 0 {
		return nil, ErrPasswordRequired
	}
	key, err := pkcs8.ParsePKCS8PrivateKey(der, password)
	if err == nil {
		return key, nil
	}
	if err = explainDecryption(err, "incorrect password"); errors.Is(err, ErrWrongPassword) {
		// This format has no checksum, so a key that Go cannot parse looks like a wrong password.
		return nil, fmt.Errorf("%w, or the encrypted key is not ECDSA on P-256, P-384 or P-521", err)
	}
	return nil, err
}

func decryptSEC1(block *pem.Block, password []byte) (crypto.PrivateKey, error) {
	der, err := x509.DecryptPEMBlock(block, password) //nolint:staticcheck // The format is weak, but `openssl ec -aes256` writes it.
	if err != nil {
		return nil, explainDecryption(err, x509.IncorrectPasswordError.Error())
	}
	key, err := parseSEC1(der)
	if err != nil && unsupportedInSEC1(der) == "" {
		return nil, ErrWrongPassword // One wrong password in 256 passes the check of the padding.
	}
	return key, err
}

// explainDecryption recognizes a wrong password by a library's words, as not all of them export that error.
func explainDecryption(err error, wrongPassword string) error {
	if strings.Contains(err.Error(), wrongPassword) {
		return ErrWrongPassword
	}
	return fmt.Errorf("the private key's encryption is damaged or not supported (%.200w); "+
		"`openssl pkcs8 -topk8 -v2 aes-256-cbc` writes one that is supported", err)
}

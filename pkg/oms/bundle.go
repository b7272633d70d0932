package oms

import (
	"crypto"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
)

const (
	// MediaType is that of a signature file.
	MediaType   = "application/vnd.dev.sigstore.bundle.v0.3+json"
	payloadType = "application/vnd.in-toto+json"
)

// bundle is a Sigstore bundle, the outer layer of a signature file.
type bundle struct {
	MediaType string   `json:"mediaType"`
	Material  material `json:"verificationMaterial"`
	Envelope  envelope `json:"dsseEnvelope"`

	// metadata is the JSON that the bundle was read from, with an empty string for the payload.
	metadata []byte
}

type material struct {
	PublicKey struct {
		Hint string `json:"hint"`
	} `json:"publicKey"`
	Chain *struct {
		Certificates shortList[rawCertificate] `json:"certificates"`
	} `json:"x509CertificateChain,omitempty"`
	Certificate *rawCertificate     `json:"certificate,omitempty"`
	TlogEntries shortList[struct{}] `json:"tlogEntries"`
}

type rawCertificate struct {
	RawBytes []byte `json:"rawBytes"`
}

// certificates returns the leaf first.
func (m *material) certificates() []rawCertificate {
	switch {
	case m.Chain != nil:
		return m.Chain.Certificates
	case m.Certificate != nil:
		return []rawCertificate{*m.Certificate}
	}
	return nil
}

const (
	kindKey         = "a signature made with a key"
	kindCertificate = "a certificate signature"
	kindKeyless     = "a keyless (Sigstore) signature"
)

// kind says how the bundle claims to have been made. The claim is not signed, so use it only to refuse a bundle.
func (b *bundle) kind() string {
	switch m := b.Material; {
	case len(m.certificates()) == 0:
		return kindKey
	case len(m.TlogEntries) == 0:
		return kindCertificate
	}
	return kindKeyless
}

// envelope is a DSSE envelope. Only its payload and the payload's type are signed.
type envelope struct {
	Payload     []byte               `json:"payload"`
	PayloadType string               `json:"payloadType"`
	Signatures  shortList[signature] `json:"signatures"`
}

type signature struct {
	Sig   []byte `json:"sig"`
	KeyID string `json:"keyid"`
}

// digest hashes the bytes that are signed: DSSE's pre-authentication encoding.
func (e *envelope) digest(hash crypto.Hash) []byte {
	h := hash.New()
	h.Write(fmt.Appendf(nil, "DSSEv1 %d %s %d ", len(e.PayloadType), e.PayloadType, len(e.Payload)))
	h.Write(e.Payload)
	return h.Sum(nil)
}

// hasSignature reports whether one of the envelope's signatures is the key's over the digest.
func (e *envelope) hasSignature(key *ecdsa.PublicKey, digest []byte) bool {
	return slices.ContainsFunc(e.Signatures, func(s signature) bool { return ecdsa.VerifyASN1(key, digest, s.Sig) })
}

// unsupportedError marks a signature that may be good, but is of a kind that is not implemented.
type unsupportedError string

func (e unsupportedError) Error() string { return string(e) }

// readManifest returns what the signature at path says, once trust has accepted its signer.
func readManifest(path string, trust Trust, links resolver) (*manifest, error) {
	file, size, err := openSignature(path, links)
	if _, isList := trust.(pinned); err != nil && isList {
		return nil, accessError(ErrTampered, listNoun, path, err)
	} else if err != nil {
		return nil, accessError(ErrSignatureInvalid, "signature", path, err)
	}
	defer file.Close()
	return openManifest(path, file, size, trust)
}

// openManifest is [readManifest] for a file that is open.
func openManifest(path string, file io.Reader, size int64, trust Trust) (*manifest, error) {
	if list, isList := trust.(pinned); isList {
		return list.open(path, file)
	}
	m, err := openBundle(file, size, trust)
	if err != nil {
		return nil, signatureError(path, err)
	}
	return m, nil
}

// signatureError gives its kind to a failure of [openBundle].
func signatureError(path string, err error) *Error {
	switch {
	case isReadError(err):
		return accessError(ErrUnreadable, "signature", path, err)
	case errors.As(err, new(unsupportedError)):
		return newError(ErrUnsupported, "signature", path, err)
	}
	return newError(ErrSignatureInvalid, "signature", path, err)
}

func openSignature(path string, links resolver) (file io.ReadCloser, size int64, err error) {
	target, _, err := links.resolve(path)
	if err != nil {
		return nil, 0, err
	}
	return openRegular(target)
}

// isReadError tells a failure of the storage from a file that is malformed.
func isReadError(err error) bool { return errors.As(err, new(*fs.PathError)) }

// openBundle authenticates a signature file of the given size, and then parses its statement.
func openBundle(file io.Reader, size int64, trust Trust) (*manifest, error) {
	b, err := decodeBundle(file, size)
	switch {
	case err != nil:
		return nil, err
	case !strings.HasPrefix(b.MediaType, "application/vnd.dev.sigstore.bundle"):
		return nil, fmt.Errorf("is not a Sigstore bundle: its media type is %.80q", b.MediaType)
	case b.Envelope.PayloadType != payloadType:
		return nil, fmt.Errorf("is not a model signature: its payload type is %.80q", b.Envelope.PayloadType)
	case len(b.Envelope.Signatures) == 0:
		return nil, errors.New("holds an envelope that nobody has signed")
	case max(len(b.Envelope.Signatures), len(b.Material.TlogEntries), len(b.Material.certificates())) > maxShortList:
		return nil, fmt.Errorf("holds more than the limit of %d signatures, certificates or log entries", maxShortList)
	}
	by, err := trust.authenticate(b)
	if err != nil {
		return nil, err
	}
	m, err := parseStatement(b.Envelope.Payload)
	if err != nil {
		return nil, err
	}
	m.signedBy = by
	return m, nil
}

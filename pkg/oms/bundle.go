package oms

import (
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

const (
	bundleMediaType = "application/vnd.dev.sigstore.bundle.v0.3+json"
	payloadType     = "application/vnd.in-toto+json"

	maxSignatureBytes = 64 << 20
	// maxSignatures bounds the work that an envelope from untrusted storage can ask for.
	maxSignatures = 16
)

// bundle is a Sigstore bundle, the outer layer of a signature file.
type bundle struct {
	MediaType string   `json:"mediaType"`
	Material  material `json:"verificationMaterial"`
	Envelope  envelope `json:"dsseEnvelope"`
}

type material struct {
	PublicKey struct {
		Hint string `json:"hint"`
	} `json:"publicKey"`
	Chain       *struct{}  `json:"x509CertificateChain,omitempty"`
	Certificate *struct{}  `json:"certificate,omitempty"`
	TlogEntries []struct{} `json:"tlogEntries"`
}

// envelope is a DSSE envelope. Only its payload and the payload's type are signed.
type envelope struct {
	Payload     []byte      `json:"payload"`
	PayloadType string      `json:"payloadType"`
	Signatures  []signature `json:"signatures"`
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

// unsupportedError marks a signature that may be good, but is of a kind that is not implemented.
type unsupportedError string

func (e unsupportedError) Error() string { return string(e) }

func unsupported(what string) error {
	return unsupportedError(what + "; only signatures made with a key over whole files with SHA-256 are supported")
}

// readManifest returns what the signature at path says, once trust has accepted its signer.
func readManifest(path string, trust Trust, links resolver) (*manifest, error) {
	data, err := readSignature(path, links)
	if err != nil {
		return nil, accessFault(ErrSignatureInvalid, "signature", path, err)
	}
	m, err := openBundle(data, trust)
	if errors.As(err, new(unsupportedError)) {
		return nil, fault(ErrUnsupported, "signature", path, err)
	}
	if err != nil {
		return nil, fault(ErrSignatureInvalid, "signature", path, err)
	}
	return m, nil
}

// readSignature reads one byte more than the limit at most.
func readSignature(path string, links resolver) ([]byte, error) {
	target, _, err := links.resolve(path)
	if err != nil {
		return nil, err
	}
	f, size, err := openRegular(target)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, min(size, maxSignatureBytes+1))
	if len(data) > maxSignatureBytes {
		return data, nil // Its length is enough to refuse it, and untouched pages cost no memory.
	}
	n, err := io.ReadFull(f, data)
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		err = nil // It shrank meanwhile, which the parser reports.
	}
	return data[:n], err
}

func openBundle(data []byte, trust Trust) (*manifest, error) {
	if len(data) > maxSignatureBytes {
		return nil, fmt.Errorf("is larger than the limit of %d MiB", maxSignatureBytes>>20)
	}
	var b bundle
	if err := json.Unmarshal(data, &b); err != nil {
		return nil, fmt.Errorf("is not a Sigstore bundle: %w", err)
	}
	switch count := len(b.Envelope.Signatures); {
	case !strings.HasPrefix(b.MediaType, "application/vnd.dev.sigstore.bundle"):
		return nil, fmt.Errorf("is not a Sigstore bundle: its media type is %.80q", b.MediaType)
	case b.Envelope.PayloadType != payloadType:
		return nil, fmt.Errorf("is not a model signature: its payload type is %.80q", b.Envelope.PayloadType)
	case count == 0 || count > maxSignatures:
		return nil, fmt.Errorf("holds %d signatures; it needs 1 to %d", count, maxSignatures)
	}
	if err := trust.authenticate(&b); err != nil {
		return nil, err
	}
	return parseStatement(b.Envelope.Payload)
}

package oms

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"regexp"
	"slices"

	sigstore "github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"
)

// Identity is who signs with Sigstore. It needs Issuer, and either Name or NameRegexp.
type Identity struct {
	// Name is an e-mail address, or the URL of a workflow.
	Name string
	// NameRegexp must match the whole name.
	NameRegexp string
	// Issuer is the URL of the OpenID provider that vouches for the name.
	Issuer string
}

// Keyless trusts Sigstore signatures of one identity. trustedRoot is the content
// of the Sigstore instance's trusted_root.json. The proofs in the signature are
// checked against it offline, so that an outage cannot look like tampering.
func Keyless(trustedRoot []byte, who Identity) (Trust, error) {
	identity, err := who.matcher()
	if err != nil {
		return nil, err
	}
	material, err := root.NewTrustedRootFromJSON(bytes.TrimPrefix(trustedRoot, []byte("\uFEFF")))
	if err != nil {
		return nil, fmt.Errorf("not a Sigstore trusted root: %.200w", err)
	}
	if len(material.FulcioCertificateAuthorities()) == 0 {
		return nil, errors.New("the trusted root lists no certificate authority")
	}
	// A private instance may lack either log. The trusted root decides which logs are required; the signature never does.
	requirements := []verify.VerifierOption{verify.WithObserverTimestamps(1), verify.WithoutStatementPredicate()}
	if len(material.RekorLogs()) > 0 {
		requirements = append(requirements, verify.WithTransparencyLog(1))
	}
	if len(material.CTLogs()) > 0 {
		requirements = append(requirements, verify.WithSignedCertificateTimestamps(1))
	}
	verifier, err := verify.NewVerifier(material, requirements...)
	if err != nil {
		return nil, err
	}
	return keyless{root: material, verifier: verifier, identity: identity}, nil
}

func (who Identity) matcher() (none verify.CertificateIdentity, err error) {
	if who.Issuer == "" || (who.Name == "") == (who.NameRegexp == "") {
		return none, errors.New("a keyless signer needs an issuer, and either an identity or a regular expression for it")
	}
	pattern := who.NameRegexp
	if pattern != "" {
		// Compile it alone first: "a)|(b" would break out of the anchors.
		if _, err := regexp.Compile(pattern); err != nil {
			return none, fmt.Errorf("the identity's regular expression: %w", err)
		}
		pattern = "^(?:" + pattern + ")$"
	}
	return verify.NewShortCertificateIdentity(who.Issuer, "", who.Name, pattern)
}

type keyless struct {
	root     *root.TrustedRoot
	verifier *verify.Verifier
	identity verify.CertificateIdentity
}

// authenticate gives no expiry: the certificate had to be valid when the signature was logged, and no longer.
func (k keyless) authenticate(b *bundle) (signedBy, error) {
	if b.kind() == kindKey {
		return signedBy{}, fmt.Errorf("is %s, and the trusted signer is keyless", b.kind())
	}
	var parsed sigstore.Bundle
	if err := parsed.UnmarshalJSON(b.metadata); err != nil {
		return signedBy{}, fmt.Errorf("is not a keyless signature that Sigstore accepts: %.300q", err.Error())
	}
	if parsed.GetDsseEnvelope() == nil {
		return signedBy{}, errors.New("is not a keyless signature that Sigstore accepts: it has no DSSE envelope")
	}
	parsed.GetDsseEnvelope().Payload = b.Envelope.Payload
	var identity string
	err := k.rejectForgery(b)
	if err == nil {
		identity, err = k.verify(&parsed)
	}
	if mismatch, ok := errors.AsType[*verify.ErrNoMatchingCertificateIdentity](err); ok {
		return signedBy{}, fmt.Errorf("was made by another identity: %.500w", errors.Join(mismatch.Unwrap()...))
	}
	if err != nil {
		return signedBy{}, fmt.Errorf("is %s that does not verify against the trusted root: %.300q", b.kind(), err.Error())
	}
	return signedBy{signer: identity}, nil
}

// rejectForgery refuses a payload that the trusted identity did not sign, without copying it.
// sigstore-go would refuse it too, but only after making several copies of up to 64 MiB.
func (k keyless) rejectForgery(b *bundle) error {
	chain, err := parseChain(b.Material.certificates())
	if err != nil {
		return err
	}
	leaf := chain[0]
	if _, err := verify.VerifyLeafCertificate(leaf.NotBefore, leaf, k.root); err != nil {
		// The trusted root may date the authority from a moment within the certificate's lifetime.
		if _, err := verify.VerifyLeafCertificate(leaf.NotAfter, leaf, k.root); err != nil {
			return err
		}
	}
	summary, err := certificate.SummarizeCertificate(leaf)
	if err != nil {
		return err
	}
	if _, err := (verify.CertificateIdentities{k.identity}).Verify(summary); err != nil {
		return err
	}
	key, isECDSA := leaf.PublicKey.(*ecdsa.PublicKey)
	if isECDSA && !slices.ContainsFunc([]crypto.Hash{crypto.SHA256, crypto.SHA384, crypto.SHA512}, func(hash crypto.Hash) bool {
		return b.Envelope.hasSignature(key, b.Envelope.digest(hash))
	}) {
		return errors.New("the payload was altered after signing")
	}
	return nil
}

// verify does Sigstore's full check of the bundle, and returns the signer's identity. The model's files are compared with the payload later.
func (k keyless) verify(b *sigstore.Bundle) (identity string, err error) {
	content, err := b.SignatureContent()
	if err != nil {
		return "", err
	}
	result, err := k.verifier.Verify(encodedBundle{b, content}, verify.NewPolicy(verify.WithoutArtifactUnsafe(), verify.WithCertificateIdentity(k.identity)))
	if err != nil {
		return "", err
	}
	return result.Signature.Certificate.SubjectAlternativeName, nil
}

// encodedBundle keeps its content, for which a plain bundle encodes the whole payload again at each call.
type encodedBundle struct {
	*sigstore.Bundle
	content verify.SignatureContent
}

func (b encodedBundle) SignatureContent() (verify.SignatureContent, error) { return b.content, nil }

// Package keyless signs with a short-lived certificate from Sigstore for an OIDC identity.
package keyless

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"
	"github.com/sigstore/sigstore-go/pkg/sign"
	"github.com/sigstore/sigstore-go/pkg/verify"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// leastValidity is how long a certificate must still last, so that the log and the timestamp authority see it in time.
const leastValidity = 2 * time.Minute

// Signer has a key that exists only in memory, and a certificate for it.
type Signer struct {
	instance Instance
	services sign.BundleOptions
	token    TokenSource
	key      sign.Keypair
	leaf     *x509.Certificate
	// Identity is what a ModelServer's signer must name.
	Identity oms.Identity
}

// New gets a certificate at once, so that a token which Sigstore refuses is found before a model is hashed.
func New(ctx context.Context, token TokenSource, instance Instance) (_ *Signer, err error) {
	s := &Signer{instance: instance, token: token}
	if s.services, err = instance.services(time.Now()); err != nil {
		return nil, err
	}
	if s.key, err = sign.NewEphemeralKeypair(nil); err != nil {
		return nil, err
	}
	return s, s.certify(ctx)
}

func (s *Signer) certify(ctx context.Context) error {
	token, err := s.token(ctx)
	if err != nil {
		return err
	}
	if err := checkToken(token, time.Now()); err != nil {
		return err
	}
	der, err := s.services.CertificateProvider.GetCertificate(ctx, s.key, &sign.CertificateProviderOptions{IDToken: token})
	if err != nil {
		answer := strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), token, "…")), " ")
		return fmt.Errorf("Sigstore gave no certificate (%.500s); the token needs the audience \"sigstore\", and an issuer that this Sigstore trusts", answer) //nolint:staticcheck // A name.
	}
	if s.leaf, err = x509.ParseCertificate(der); err != nil {
		return fmt.Errorf("reading Sigstore's certificate: %w", err)
	}
	if _, err := verify.VerifyLeafCertificate(s.leaf.NotBefore, s.leaf, s.instance.Root); err != nil {
		return errors.New("the certificate is not from an authority in the trusted root; take --signing-config and --trusted-root from the same Sigstore")
	}
	summary, err := certificate.SummarizeCertificate(s.leaf)
	s.Identity = oms.Identity{Name: summary.SubjectAlternativeName, Issuer: summary.Issuer}
	return err
}

// Sign is an [oms.Signer]. It returns only a signature that a pod with the instance's trusted root would accept.
func (s *Signer) Sign(ctx context.Context, payloadType string, payload []byte) ([]byte, error) {
	if time.Until(s.leaf.NotAfter) < leastValidity {
		if err := s.certify(ctx); err != nil {
			return nil, err
		}
	}
	opts := s.services
	opts.Context, opts.CertificateProvider = ctx, issued(s.leaf.Raw)
	signed, err := sign.Bundle(&sign.DSSEData{Data: payload, PayloadType: payloadType}, s.key, opts)
	if err != nil {
		return nil, err
	}
	signature, err := (&bundle.Bundle{Bundle: signed}).MarshalJSON()
	if err != nil {
		return nil, err
	}
	return signature, s.verify(signature)
}

func (s *Signer) verify(signature []byte) error {
	trustedRoot, err := s.instance.Root.MarshalJSON()
	if err != nil {
		return err
	}
	trust, err := oms.Keyless(trustedRoot, s.Identity)
	if err != nil {
		return err
	}
	_, err = oms.OpenSignature("new", signature, trust, oms.Options{})
	return err
}

// issued is a certificate in DER that needs no further request.
type issued []byte

func (c issued) GetCertificate(context.Context, sign.Keypair, *sign.CertificateProviderOptions) ([]byte, error) {
	return c, nil
}

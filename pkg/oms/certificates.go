package oms

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"
)

// CertificateAuthority trusts code-signing certificates that lead to one of the
// certificates in the PEM files. The system's roots are never trusted. The whole
// chain must be valid now, unless [Options.AllowExpiredCertificate] is set.
func CertificateAuthority(pemFiles ...[]byte) (Trust, error) {
	var roots []*x509.Certificate
	for _, data := range pemFiles {
		certificates, err := parseBlocks(data, "CERTIFICATE", x509.ParseCertificate, unsupportedInCertificate)
		if err != nil {
			return nil, err
		}
		roots = append(roots, certificates...)
	}
	return authority{roots: poolOf(roots)}, nil
}

// Expiry is when a signature stops verifying, because a certificate in its chain runs out.
type Expiry struct {
	// Subject names that certificate.
	Subject  string
	NotAfter time.Time
}

type authority struct {
	roots *x509.CertPool
	// allowExpired is [Options.AllowExpiredCertificate].
	allowExpired bool
}

// allowingExpired returns a Trust that also accepts expired chains. Only a certificate authority has those.
func allowingExpired(trust Trust) Trust {
	if a, ok := trust.(authority); ok {
		a.allowExpired = true
		return a
	}
	return trust
}

func (a authority) authenticate(b *bundle) (signedBy, error) {
	chain, err := parseChain(b.Material.certificates())
	if err != nil {
		return signedBy{}, err
	}
	leaf := chain[0]
	if leaf.KeyUsage&x509.KeyUsageDigitalSignature == 0 && !slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageCodeSigning) {
		return signedBy{}, fmt.Errorf("has the certificate %.200q, which is for neither digitalSignature nor codeSigning", leaf.Subject)
	}
	expiry, err := a.verifyChain(leaf, chain[1:])
	if err != nil && b.kind() == kindKeyless {
		return signedBy{}, fmt.Errorf("is %s, and the trusted signer is a certificate authority", b.kind())
	}
	if err != nil {
		return signedBy{}, err
	}
	key, err := newPublicKey(leaf.PublicKey)
	if err != nil {
		return signedBy{}, fmt.Errorf("has the certificate %.200q, in which %w", leaf.Subject, err)
	}
	if !key.signed(&b.Envelope) {
		return signedBy{}, errors.New("has a trusted certificate but was altered after signing")
	}
	return signedBy{signer: leaf.Subject.String(), expiry: expiry}, nil
}

// verifyChain checks that the leaf leads to a trusted root, and returns when that stops being so.
func (a authority) verifyChain(leaf *x509.Certificate, intermediates []*x509.Certificate) (Expiry, error) {
	verifyAt := func(t time.Time) ([][]*x509.Certificate, error) {
		return leaf.Verify(x509.VerifyOptions{
			Roots: a.roots, Intermediates: poolOf(intermediates), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}, CurrentTime: t,
		})
	}
	now := time.Now()
	chains, err := verifyAt(now)
	if a.allowExpired && !now.Before(leaf.NotBefore) {
		_, errAtIssue := verifyAt(leaf.NotBefore)
		if errAtIssue == nil {
			return Expiry{}, nil
		}
		if err != nil {
			return Expiry{}, a.explainChain(leaf, leaf.NotBefore, errAtIssue)
		}
		// The chain is valid now, but was not at the leaf's start. It still expires.
	}
	if err != nil {
		return Expiry{}, a.explainChain(leaf, now, err)
	}
	return expiryOf(chains), nil
}

func parseChain(raw []rawCertificate) ([]*x509.Certificate, error) {
	if len(raw) == 0 {
		return nil, errors.New("holds no certificate, and the trusted signer is a certificate authority")
	}
	chain := make([]*x509.Certificate, len(raw))
	for i, certificate := range raw {
		var err error
		if chain[i], err = x509.ParseCertificate(certificate.RawBytes); err != nil {
			return nil, explainKey("holds a certificate that", unsupportedInCertificate(certificate.RawBytes), err)
		}
	}
	return chain, nil
}

// explainChain says why a chain was not valid at the given time. Unlike the error of
// crypto/x509, the message does not hold the present time, so it is the same at each check.
func (a authority) explainChain(leaf *x509.Certificate, at time.Time, err error) error {
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	outOfDate := isInvalid && invalid.Reason == x509.Expired
	switch {
	case outOfDate && a.allowExpired && at.Equal(leaf.NotBefore):
		return fmt.Errorf("depends on the certificate %.200q, which was not valid on %s, when the signer's certificate was issued",
			invalid.Cert.Subject, at.Format(time.RFC3339))
	case outOfDate && at.Before(invalid.Cert.NotBefore):
		return fmt.Errorf("depends on the certificate %.200q, which is not valid before %s", invalid.Cert.Subject, invalid.Cert.NotBefore.Format(time.RFC3339))
	case outOfDate:
		return fmt.Errorf("depends on the certificate %.200q, which expired on %s (to accept that, pin the model's digest and "+
			"set allowExpiredCertificate in a ModelServer, or --allow-expired-certificate)", invalid.Cert.Subject, invalid.Cert.NotAfter.Format(time.RFC3339))
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return fmt.Errorf("has the certificate %.200q, issued by %.200q, which does not lead to the trusted authority "+
			"(an intermediate certificate must be in the signature or among the trusted ones)", leaf.Subject, leaf.Issuer)
	}
	return fmt.Errorf("has the certificate %.200q, whose chain is refused: %.300w", leaf.Subject, err)
}

// expiryOf returns the first certificate to run out, in the chain that lasts longest.
func expiryOf(chains [][]*x509.Certificate) (expiry Expiry) {
	for _, chain := range chains {
		first := slices.MinFunc(chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
		if first.NotAfter.After(expiry.NotAfter) {
			expiry = Expiry{Subject: first.Subject.String(), NotAfter: first.NotAfter}
		}
	}
	return expiry
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}

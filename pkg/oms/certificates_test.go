package oms_test

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

func openWith(t *testing.T, m *model.Model, authority string) (*oms.Model, error) {
	t.Helper()
	trust, err := oms.CertificateAuthority([]byte(authority))
	require.NoError(t, err)
	return oms.Open(m.Dir, trust, oms.Options{})
}

func TestEachFaultOfAChainIsNamed(t *testing.T) {
	past, future := time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC), time.Date(2999, 1, 1, 0, 0, 0, 0, time.UTC)
	for says, edit := range map[string]func(*model.Chain){
		`"CN=leaf", which expired on 2020-01-02T03:04:05Z`:         func(c *model.Chain) { c.Leaf.NotAfter = past },
		`"CN=intermediate", which expired on 2020-01-02T03:04:05Z`: func(c *model.Chain) { c.Intermediate.NotAfter = past },
		`"CN=root", which expired on 2020-01-02T03:04:05Z`:         func(c *model.Chain) { c.Root.NotAfter = past },
		`"CN=leaf", which is not valid before 2999-01-01`:          func(c *model.Chain) { c.Leaf.NotBefore = future },
		"neither digitalSignature nor codeSigning":                 func(c *model.Chain) { c.Leaf.KeyUsage = x509.KeyUsageKeyAgreement },
		"does not lead to the trusted authority":                   func(c *model.Chain) { c.Intermediate.IsCA = false },
		"too many intermediates":                                   func(c *model.Chain) { c.Root.MaxPathLenZero = true },
	} {
		m, chain := newModel(t), model.NewChain()
		edit(chain)
		_, err := openWith(t, m, chain.Certify(m))
		require.ErrorIs(t, err, oms.ErrSignatureInvalid, says)
		assert.ErrorContains(t, err, says)
	}
}

func TestAChainVerifiesUntilItsFirstCertificateRunsOut(t *testing.T) {
	m, chain := newModel(t), model.NewChain()
	other := model.NewChain().Certify(newModel(t))
	chain.Leaf.KeyUsage, chain.Leaf.ExtKeyUsage = 0, []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning}
	chain.Intermediate.NotAfter = time.Now().Add(time.Hour).UTC().Truncate(time.Second)
	pasted := "Our roots:\r\n" + strings.ReplaceAll(other+chain.Certify(m), "\n", "\r\n")
	opened, err := openWith(t, m, pasted)
	require.NoError(t, err)
	assert.Equal(t, oms.Expiry{Subject: "CN=intermediate", NotAfter: chain.Intermediate.NotAfter}, opened.Expiry())
}

// expiredChain was valid in 2020 only.
func expiredChain() *model.Chain {
	chain := model.NewChain()
	for _, c := range []*x509.Certificate{&chain.Root, &chain.Intermediate, &chain.Leaf} {
		c.NotBefore, c.NotAfter = year(2020), year(2021)
	}
	return chain
}

func year(y int) time.Time { return time.Date(y, 1, 1, 0, 0, 0, 0, time.UTC) }

func openAllowingExpired(t *testing.T, m *model.Model, authority string) (*oms.Model, error) {
	t.Helper()
	trust, err := oms.CertificateAuthority([]byte(authority))
	require.NoError(t, err)
	return oms.Open(m.Dir, trust, oms.Options{Digest: m.Digest, AllowExpiredCertificate: true})
}

func TestAnExpiredChainCanBeAllowedAndThenNeverExpires(t *testing.T) {
	for name, chain := range map[string]*model.Chain{"expired": expiredChain(), "still valid": model.NewChain()} {
		m := newModel(t)
		opened, err := openAllowingExpired(t, m, chain.Certify(m))
		require.NoError(t, err, name)
		assert.Zero(t, opened.Expiry(), name)
	}
}

func TestAnExpiredChainNeedsTheOptionAndTheRightDigest(t *testing.T) {
	m := newModel(t)
	trust, err := oms.CertificateAuthority([]byte(expiredChain().Certify(m)))
	require.NoError(t, err)

	_, err = oms.Open(m.Dir, trust, oms.Options{AllowExpiredCertificate: true})
	assert.ErrorContains(t, err, "pinned by its digest")
	assert.NotErrorAs(t, err, new(*oms.Error), "a bad option says nothing of the model")
	_, err = oms.Open(m.Dir, trust, oms.Options{AllowExpiredCertificate: true, Digest: "sha256:" + strings.Repeat("0", 64)})
	assert.ErrorIs(t, err, oms.ErrTampered)
	_, err = oms.Open(m.Dir, trust, oms.Options{Digest: m.Digest})
	assert.ErrorIs(t, err, oms.ErrSignatureInvalid)
	assert.ErrorContains(t, err, "allowExpiredCertificate")
}

func TestAllowingExpiryExcusesNoOtherFaultOfAChain(t *testing.T) {
	for says, edit := range map[string]func(*model.Chain){
		`"CN=intermediate", which was not valid on 2020-01-01`: func(c *model.Chain) { c.Intermediate.NotBefore, c.Intermediate.NotAfter = year(2018), year(2019) },
		`"CN=root", which was not valid on 2020-01-01`:         func(c *model.Chain) { c.Root.NotBefore, c.Root.NotAfter = year(2022), year(2999) },
		`"CN=leaf", which is not valid before 2998-01-01`: func(c *model.Chain) {
			c.Leaf.NotBefore, c.Leaf.NotAfter, c.Intermediate.NotAfter, c.Root.NotAfter = year(2998), year(2999), year(2999), year(2999)
		},
		"neither digitalSignature nor codeSigning": func(c *model.Chain) { c.Leaf.KeyUsage = x509.KeyUsageKeyAgreement },
		"does not lead to the trusted authority":   func(c *model.Chain) { c.Intermediate.IsCA = false },
	} {
		m, chain := newModel(t), expiredChain()
		edit(chain)
		_, err := openAllowingExpired(t, m, chain.Certify(m))
		require.ErrorIs(t, err, oms.ErrSignatureInvalid, says)
		assert.ErrorContains(t, err, says)
	}
	m := newModel(t)
	expiredChain().Certify(m)
	_, err := openAllowingExpired(t, m, expiredChain().Certify(newModel(t)))
	assert.ErrorContains(t, err, "does not lead to the trusted authority")

	m.Key = model.NewKey(t)
	_, err = openAllowingExpired(t, m, expiredChain().Certify(m))
	assert.ErrorContains(t, err, "altered after signing")
}

func TestALeafThatIsOlderThanItsIssuerVerifiesOnlyUntilItExpires(t *testing.T) {
	m, chain := newModel(t), model.NewChain()
	chain.Leaf.NotBefore = year(2020)
	opened, err := openAllowingExpired(t, m, chain.Certify(m))
	require.NoError(t, err)
	assert.NotZero(t, opened.Expiry())
}

func TestACertificateVouchesOnlyForItsOwnKey(t *testing.T) {
	m := newModel(t)
	m.Key = model.NewKey(t)
	_, err := openWith(t, m, model.NewChain().Certify(m))
	assert.ErrorContains(t, err, "altered after signing")
}

func TestASignerOfAnotherKindIsSaidToBe(t *testing.T) {
	keyed, certified := newModel(t), newModel(t)
	authority := model.NewChain().Certify(certified)
	_, err := openWith(t, keyed, authority)
	assert.ErrorContains(t, err, "holds no certificate, and the trusted signer is a certificate authority")
	_, err = oms.Open(certified.Dir, trustOf(t, keyed.Key), oms.Options{})
	assert.ErrorContains(t, err, "is a certificate signature, and the trusted signer is a public key")
	_, err = oms.CertificateAuthority([]byte(keyed.Key.Public))
	assert.ErrorContains(t, err, `"PUBLIC KEY" where a "CERTIFICATE" is needed`)
}

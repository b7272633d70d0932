//go:build integration && sigstore

package keyless

import (
	"context"
	"testing"
	"time"

	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/signing"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

func TestAHashThatOutlastsTheTokenOrTheCertificateIsSigned(t *testing.T) {
	sigstore, m := signing.NewSigstore(t), model.New(t, t.TempDir())
	config, err := root.NewSigningConfigFromPath(sigstore.SigningConfig)
	require.NoError(t, err)
	trusted, err := root.NewTrustedRootFromPath(sigstore.TrustedRoot)
	require.NoError(t, err)
	lifetime := time.Hour
	signer, err := New(t.Context(), func(context.Context) (string, error) { return sigstore.Issuer.Token("a@example.com", lifetime), nil }, Instance{config, trusted})
	require.NoError(t, err)
	sign := func() error {
		_, err := oms.SignWith(t.Context(), m.Dir, signer.Sign, oms.SignOptions{})
		return err
	}
	lifetime = -time.Minute
	require.NoError(t, sign(), "the first certificate still serves")

	first := signer.leaf
	first.NotAfter = time.Now()
	require.ErrorContains(t, sign(), "the identity token expired")
	lifetime = time.Hour
	require.NoError(t, sign())
	assert.NotEqual(t, first.Raw, signer.leaf.Raw)
}

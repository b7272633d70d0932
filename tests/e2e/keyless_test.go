//go:build e2e && sigstore

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/signing"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestKeylessFromARealSigstoreVerifiesInAPodWithNoNetwork(t *testing.T) {
	t.Parallel()
	const identity = "pipeline@example.com"
	s := node.NewSpace(t, nil)
	m, sigstore := s.NewModel(), signing.NewSigstore(t)
	inPipeline(s, map[string]string{"SIGSTORE_ID_TOKEN": sigstore.Issuer.Token(identity, time.Hour)}, pluginProgram(s),
		"sign", m.Dir, "--keyless", "--signing-config", sigstore.SigningConfig, "--trusted-root", sigstore.TrustedRoot)
	server := s.Server("llm", m)
	server.Spec.Models[0].Signer = v1alpha1.Signer{Keyless: &v1alpha1.Keyless{Identity: identity, Issuer: sigstore.Issuer.URL, TrustedRoot: model.Read(t, sigstore.TrustedRoot)}}
	s.CreateWithoutEgress(server)
	s.AwaitReady(server)
	s.AwaitAnswer(s.URL("llm"), model.Answer)
	require.NotEmpty(t, server.Status.Models)
	assert.Equal(t, identity, server.Status.Models[0].Signer)
}

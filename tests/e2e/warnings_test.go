//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestAServerThatLoadsAnUnsignedFolderBesideItsModelIsWarnedOf(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, map[string]string{v1alpha1.LabelVerification: v1alpha1.VerificationRequired})
	server := s.Server("llm", s.NewModel())
	server.Spec.Models[0].Signer, _ = s.NamedSigner(s.Cluster, server.Spec.Models[0].Signer)
	model.Of(t, s.Dir+"/v4", map[string]string{model.Weights: "unsigned"}).Remove("model.sig")
	node.Main(server).Args = []string{"--weights", "/models/v4/" + model.Weights}
	s.Serve(server, "unsigned")

	require.Len(t, server.Status.Warnings, 1)
	assert.Equal(t, v1alpha1.WarningUnverifiedPath, server.Status.Warnings[0].Reason)
	s.AwaitEvent(v1alpha1.WarningUnverifiedPath, `"/models/v4/weights.bin"`)
}

func TestAServerThatDeclaresNoPortIsWarnedOf(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := s.Server("llm", nil)
	node.Main(server).Ports = nil
	probe := node.Main(server).ReadinessProbe
	s.Create(server)
	s.AwaitReady(server)
	s.Await("the proxy to miss its server", func(c *assert.CollectT) {
		_, err := node.Get(s.URL(server.Name))
		assert.ErrorContains(c, err, "502")
	})
	require.Len(t, server.Status.Warnings, 1)
	assert.Equal(t, v1alpha1.WarningGuessedPort, server.Status.Warnings[0].Reason)

	s.Edit(server, func() { node.Main(server).ReadinessProbe = nil })
	s.AwaitBlocked(server, v1alpha1.ReasonInstancesProvisioning, "its port 8080 refuses connections")

	s.Edit(server, func() { server.Spec.Port, node.Main(server).ReadinessProbe = node.Port, probe })
	s.AwaitReady(server)
	assert.Empty(t, server.Status.Warnings)
}

func TestAMisspeltSignersMessageListsTheSignersThatExist(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := s.Server("llm", s.NewModel())
	named, _ := s.NamedSigner(s.Cluster, server.Spec.Models[0].Signer)
	server.Spec.Models[0].Signer = v1alpha1.Signer{Name: "relase"}
	s.Create(server)
	s.AwaitBlocked(server, v1alpha1.ReasonSignatureInvalid, `"relase" is not trusted`, "The signers that exist are", named.Name)
}

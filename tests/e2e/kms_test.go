//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/repo"
	"github.com/modelkeel/modelkeel/internal/test/signing"
	"github.com/modelkeel/modelkeel/internal/test/source"
)

func pluginProgram(s *node.Space) string {
	path, err := filepath.Abs(*pluginPath)
	require.NoError(s, err)
	return path
}

// inPipeline runs a program with no variables but the given ones, and returns its standard output.
func inPipeline(s *node.Space, env map[string]string, program string, args ...string) string {
	s.Helper()
	cmd := exec.CommandContext(s.Context(), program, args...)
	cmd.Env = []string{"HOME=" + s.Dir}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return strings.TrimSpace(repo.Output(s, cmd))
}

func TestAKeyInVaultSignsAnArtifactThatAPodServesAndThePythonToolVerifies(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m, vault, registry := s.NewModel(), signing.NewVault(t), source.NewRegistry(s, s.IP())
	m.Remove("model.sig")
	key, uri := vault.NewKey("release", "ecdsa-p256"), registry.Push("llm:v1", m.Dir)
	credentials, env := registry.DockerConfig(source.Password), vault.Env()
	require.NoError(t, os.WriteFile(s.Dir+"/config.json", []byte(credentials), 0o600))
	env["DOCKER_CONFIG"] = s.Dir
	publicKey := inPipeline(s, env, pluginProgram(s), "public-key", "--private-key", key)
	assert.Equal(t, m.Digest, inPipeline(s, env, pluginProgram(s), "sign", uri, "--insecure", "--private-key", key, "--attach", "--signature", s.Dir+"/copy.sig"))

	server := s.Server("llm", m)
	server.Spec.Models[0].Signer.PublicKey = publicKey
	s.FetchFrom(server, uri, map[string]string{corev1.DockerConfigJsonKey: credentials})
	s.Serve(server, model.Answer)

	model.Pretrained(t) // It skips the rest if the Python tool could not be installed.
	require.NoError(t, os.WriteFile(s.Dir+"/release.pub", []byte(publicKey+"\n"), 0o600))
	assert.Contains(t, inPipeline(s, nil, source.Program(s, "python", "model_signing"),
		"verify", "key", m.Dir, "--public_key", s.Dir+"/release.pub", "--signature", s.Dir+"/copy.sig"), "Verification succeeded")
}

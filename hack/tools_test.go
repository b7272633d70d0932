package hack_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/repo"
)

func writeScripts(t *testing.T, dir string, scripts map[string]string) {
	t.Helper()
	for name, script := range scripts {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	}
}

// offlineMachine has an empty cache, and mocks in place of Go, micromamba and Docker, so that no cluster can start.
// Like the real one, this micromamba prints no error with --quiet.
func offlineMachine(t *testing.T) {
	t.Helper()
	bin := t.TempDir()
	writeScripts(t, bin, map[string]string{
		"micromamba": `case "$*" in *--quiet*) ;; *) echo "Could not resolve host" >&2 ;; esac; exit 1`,
		"go":         `echo "Could not resolve host" >&2; exit 1`,
		"docker":     `[ "$1" = info ]`,
	})
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("MODELKEEL_CACHE", t.TempDir())
}

func TestAFailedInstallShowsItsErrorBeforeAClusterStarts(t *testing.T) {
	offlineMachine(t)
	for _, command := range [][]string{{"hack/ct", "install"}, {"tests/cluster/cluster", "with", "true"}, {"tests/cluster/cluster", "up"}} {
		out, err := repo.Run(t.Context(), repo.Path(command[0]), command[1:]...)
		assert.Error(t, err, command)
		assert.Contains(t, out, "Could not resolve host", command)
		assert.NotContains(t, out, "starting a cluster", command)
	}
}

func TestNothingIsInstalledFromInsideTheCluster(t *testing.T) {
	offlineMachine(t)
	t.Setenv("MODELKEEL_TEST_NODE", "1")
	out, err := repo.Run(t.Context(), repo.Path("hack/tools"), "ct")
	assert.Error(t, err)
	assert.Contains(t, out, "run 'hack/tools ct' before the cluster starts")
}

// withMockDrivers returns a tree with the real scripts for the cluster and the preflight, and drivers that are these scripts.
func withMockDrivers(t *testing.T, kind, local string) string {
	t.Helper()
	tree := t.TempDir()
	t.Setenv("MODELKEEL_CACHE", t.TempDir())
	writeScripts(t, tree, map[string]string{"tests/cluster/kind": kind, "tests/cluster/local": local, "hack/tools": ""})
	for _, script := range []string{"tests/cluster/cluster", "hack/preflight"} {
		require.NoError(t, os.WriteFile(filepath.Join(tree, script), []byte(model.Read(t, repo.Path(script))), 0o755))
	}
	return tree
}

func TestIfKindCannotStartTheLocalDriverIsUsedAndRemembered(t *testing.T) {
	tree := withMockDrivers(t, `[ "$1" != up ] && [ "$1" != running ]`, `mkdir -p "$STATE"; echo "local $*"`)
	out, err := repo.Run(t.Context(), tree+"/tests/cluster/cluster", "up")
	require.NoError(t, err)
	assert.Contains(t, out, "kind could not start")
	out, err = repo.Run(t.Context(), tree+"/tests/cluster/cluster", "run", "true")
	require.NoError(t, err)
	assert.Contains(t, out, "local run true")
}

func TestThePreflightNamesAllThatIsMissingAtOnce(t *testing.T) {
	tree, bin := withMockDrivers(t, "exit 1", "exit 1"), t.TempDir()
	for _, program := range []string{"bash", "dirname", "uname", "git"} {
		path, err := exec.LookPath(program)
		require.NoError(t, err)
		require.NoError(t, os.Symlink(path, filepath.Join(bin, program)))
	}
	t.Setenv("PATH", bin)
	out, err := repo.Run(t.Context(), tree+"/hack/preflight")
	require.Error(t, err)
	assert.Regexp(t, `(?s)^make test needs:\n  - Go .*micromamba.*docker-registry.*promtool.*Docker engine`, out)
	assert.NotContains(t, out, "git")
}

func TestOnlyCIAndAFaultOfOursNeedThePretrainedModel(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the model is served only on Linux")
	}
	offlineMachine(t)
	t.Setenv("CI", "")
	out, err := repo.Run(t.Context(), "make", "pretrained")
	assert.NoError(t, err)
	assert.Regexp(t, "(?s)Could not resolve host.*going on without the pretrained model", out)

	t.Setenv("CI", "true")
	_, err = repo.Run(t.Context(), "make", "pretrained")
	assert.ErrorContains(t, err, "Could not resolve host")

	// All is installed and downloaded, and then the converter fails.
	bin := t.TempDir()
	writeScripts(t, bin, map[string]string{
		"micromamba": `mkdir -p "$4/bin" && cp "$(dirname "$0")/python" "$(dirname "$0")/hf" "$4/bin"`,
		"hf":         `mkdir -p "$4"`,
		"python":     `case "$*" in *to-gguf.py*) echo "no such tensor" >&2; exit 1 ;; esac`,
	})
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("CI", "")
	_, err = repo.Run(t.Context(), "make", "pretrained")
	assert.ErrorContains(t, err, "no such tensor")
}

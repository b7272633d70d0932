package hack_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/repo"
)

// offlineMachine has an empty cache, and mocks in place of micromamba, Docker and kind, so that no cluster can start.
// Like the real one, this micromamba prints no error with --quiet.
func offlineMachine(t *testing.T) {
	t.Helper()
	bin := t.TempDir()
	for name, script := range map[string]string{
		"micromamba": `case "$*" in *--quiet*) ;; *) echo "Could not resolve host" >&2 ;; esac; exit 1`,
		"docker":     `[ "$1" = info ]`,
		"kind":       "exit 1",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	}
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

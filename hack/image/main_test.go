package main

import (
	"archive/tar"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAPushGivesEachArchitectureItsOwnNonRootImage(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	mock := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer mock.Close()
	tag, err := name.NewTag(mock.Listener.Addr().String() + "/modelkeel:1")
	require.NoError(t, err)
	var dirs []string
	for _, architecture := range []string{"amd64", "arm64"} {
		dir := filepath.Join(t.TempDir(), architecture)
		require.NoError(t, os.Mkdir(dir, 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "controller"), []byte("for "+architecture), 0o755))
		dirs = append(dirs, dir)
	}
	require.NoError(t, pushIndex(tag, dirs, []string{"controller"}))

	image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: "arm64"}))
	require.NoError(t, err)
	config, err := image.ConfigFile()
	require.NoError(t, err)
	assert.Equal(t, "65532:65532", config.Config.User)
	for files := tar.NewReader(mutate.Extract(image)); ; {
		header, err := files.Next()
		require.NoError(t, err, "the entry point is not in the image")
		if "/"+header.Name == config.Config.Entrypoint[0] {
			program, err := io.ReadAll(files)
			require.NoError(t, err)
			assert.Equal(t, "for arm64", string(program))
			return
		}
	}
}

//go:build integration

package release

import (
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/modelkeel/modelkeel/internal/test/chart"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/repo"
)

// It builds for this machine alone, since each further platform compiles Kubernetes anew.
func TestWhatIsReleasedWorksOutsideTheCheckout(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	mock := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer mock.Close()
	address, out := mock.Listener.Addr().String()+"/team", t.TempDir()
	_, err := repo.Run(t.Context(), "make", "release", "REGISTRY="+address, "RELEASE="+out, "ARCHS="+runtime.GOARCH, "SYSTEMS="+runtime.GOOS, "HELM_FLAGS=--plain-http")
	require.NoError(t, err)
	loaded, err := chart.Load()
	require.NoError(t, err)

	image := address + "/modelkeel:" + loaded.AppVersion()
	manifests, err := runHelm(t, "template", "oci://"+address+"/charts/modelkeel", "--version", loaded.Metadata.Version, "--plain-http")
	require.NoError(t, err)
	assert.Contains(t, manifests, "--agent-image="+image)
	assert.NotContains(t, manifests, "localhost/")
	reference, err := name.ParseReference(image)
	require.NoError(t, err)
	_, err = remote.Image(reference, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	assert.NoError(t, err)

	model.New(t, filepath.Join(out, "model")).Remove("model.sig")
	user := exec.CommandContext(t.Context(), "sh", "-ec", `shasum -c checksums.txt; tar -xzf kubectl-modelkeel_*.tar.gz; PATH=$PWD
		kubectl-modelkeel --version; kubectl-modelkeel keygen
		kubectl-modelkeel sign model --private-key modelkeel.key; kubectl-modelkeel verify model --public-key modelkeel.pub`)
	user.Dir = out
	said, err := user.CombinedOutput()
	require.NoError(t, err, string(said))
	assert.Contains(t, string(said), "version "+loaded.AppVersion())
	assert.FileExists(t, out+"/kubectl_complete-modelkeel")

	var krew struct {
		Spec struct {
			Platforms []struct {
				Selector    metav1.LabelSelector
				URI, SHA256 string
			}
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(model.Read(t, out+"/modelkeel.yaml")), &krew))
	require.Len(t, krew.Spec.Platforms, 1)
	platform := krew.Spec.Platforms[0]
	assert.Equal(t, map[string]string{"os": runtime.GOOS, "arch": runtime.GOARCH}, platform.Selector.MatchLabels)
	assert.Contains(t, model.Read(t, out+"/checksums.txt"), platform.SHA256+"  "+filepath.Base(platform.URI))
}

func TestAPluginFromGoInstallReportsItsVersion(t *testing.T) {
	if git, err := os.Stat(repo.Path(".git")); err != nil || !git.IsDir() {
		t.Skip("Go takes the version from a clone's history")
	}
	bin := t.TempDir()
	t.Setenv("GOBIN", bin)
	_, err := repo.Run(t.Context(), "go", "install", "./cmd/kubectl-modelkeel")
	require.NoError(t, err)
	said, err := repo.Run(t.Context(), bin+"/kubectl-modelkeel", "--version")
	require.NoError(t, err)
	assert.Regexp(t, `version \d+\.\d+\.\d+`, said)
}

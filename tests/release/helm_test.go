//go:build integration

package release

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/apiserver"
	"github.com/modelkeel/modelkeel/internal/test/chart"
	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/repo"
)

// upgrade is the arguments of `helm upgrade --install`.
type upgrade struct {
	release, chart, values                                        string
	resetValues, reuseValues, resetThenReuseValues, takeOwnership bool
}

type helm interface {
	upgrade(upgrade) error
	rollback(release string) error
	uninstall(release string) error
}

// withEachHelm gives each an API server of its own, since CRDs belong to a whole cluster.
func withEachHelm(t *testing.T, test func(s *kube.Space, helm helm)) {
	t.Helper()
	for name, connect := range map[string]func(*testing.T, *apiserver.Server) helm{"helm-3-library": newLibrary, "helm-4": newProgram} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, err := apiserver.Start(t.TempDir())
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, server.Stop()) })
			c, err := kube.NewClient(server.Config)
			require.NoError(t, err)
			require.NoError(t, c.Create(t.Context(), &corev1.Namespace{ObjectMeta: kube.Named(chart.Namespace)}))
			test(&kube.Space{TB: t, Client: client.NewNamespacedClient(c, chart.Namespace), Namespace: chart.Namespace}, connect(t, server))
		})
	}
}

type library struct{ *action.Configuration }

func newLibrary(t *testing.T, server *apiserver.Server) helm {
	t.Helper()
	config, err := server.Helm()
	require.NoError(t, err)
	return library{config}
}

func (l library) upgrade(u upgrade) error {
	loaded, err := loader.Load(u.chart)
	if err != nil {
		return err
	}
	values, err := chartutil.ReadValues([]byte(u.values))
	if err != nil {
		return err
	}
	if _, err := l.Releases.History(u.release); errors.Is(err, driver.ErrReleaseNotFound) {
		install := action.NewInstall(l.Configuration)
		install.ReleaseName, install.Namespace, install.TakeOwnership = u.release, chart.Namespace, u.takeOwnership
		_, err = install.Run(loaded, values)
		return err
	}
	run := action.NewUpgrade(l.Configuration)
	run.Namespace, run.ResetValues, run.ReuseValues, run.ResetThenReuseValues = chart.Namespace, u.resetValues, u.reuseValues, u.resetThenReuseValues
	_, err = run.Run(u.release, loaded, values)
	return err
}

func (l library) rollback(release string) error {
	return action.NewRollback(l.Configuration).Run(release)
}

func (l library) uninstall(release string) error {
	_, err := action.NewUninstall(l.Configuration).Run(release)
	return err
}

type program struct {
	*testing.T
	kubeconfig string
}

func newProgram(t *testing.T, server *apiserver.Server) helm { return program{t, server.Kubeconfig} }

// runHelm runs Helm 4 with none of the user's settings.
func runHelm(t *testing.T, args ...string) (string, error) {
	t.Helper()
	dir, err := repo.Tool("helm")
	require.NoError(t, err)
	return repo.Run(t.Context(), "env", append([]string{"-i", "HOME=" + t.TempDir(), dir + "/helm"}, args...)...)
}

func (p program) run(args ...string) error {
	out, err := runHelm(p.T, append(args, "--kubeconfig", p.kubeconfig, "--namespace", chart.Namespace)...)
	assert.NotContains(p, strings.ToLower(out), "warning: ", "users would see it")
	return err
}

func (p program) upgrade(u upgrade) error {
	values := filepath.Join(p.TempDir(), "values.yaml")
	require.NoError(p, os.WriteFile(values, []byte(u.values), 0o600))
	args := []string{"upgrade", "--install", u.release, u.chart, "--values", values, "--hide-notes"}
	for flag, set := range map[string]bool{
		"--reset-values": u.resetValues, "--reuse-values": u.reuseValues, "--reset-then-reuse-values": u.resetThenReuseValues, "--take-ownership": u.takeOwnership,
	} {
		if set {
			args = append(args, flag)
		}
	}
	return p.run(args...)
}

func (p program) rollback(release string) error  { return p.run("rollback", release) }
func (p program) uninstall(release string) error { return p.run("uninstall", release) }

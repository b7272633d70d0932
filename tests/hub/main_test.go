//go:build integration

package hub

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chartutil"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/modelkeel/modelkeel/internal/test/apiserver"
	"github.com/modelkeel/modelkeel/internal/test/chart"
	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/repo"
)

const (
	controllerUser = "system:serviceaccount:modelkeel:modelkeel-hub"
	// listed is the one namespace in karmada.namespaces.
	listed = "listed"
)

// What all tests share. They do not run in parallel, since a Cluster belongs to no namespace.
var (
	scratch     string
	environment *apiserver.Server
	admin       client.WithWatch
	// withoutKarmada and withoutChart are what the controller printed before its API server had Karmada's CRDs, and before it had the chart.
	withoutKarmada, withoutChart string
)

func TestMain(m *testing.M) {
	code, err := run(m)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func run(m *testing.M) (code int, err error) {
	if scratch, err = os.MkdirTemp("", "modelkeel-hub-"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(scratch)
	ctx := context.Background()
	if _, err := repo.Run(ctx, "go", "build", "-o", scratch+"/", "./cmd/controller"); err != nil {
		return 0, err
	}
	if environment, err = apiserver.Start(scratch); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, environment.Stop()) }()
	if admin, err = kube.NewClient(environment.Config); err != nil {
		return 0, err
	}
	withoutKarmada = failureOf(ctx, environment.Kubeconfig)
	if _, err := envtest.InstallCRDs(environment.Config, envtest.CRDInstallOptions{MaxTime: kube.Patience, CRDs: []*apiextensionsv1.CustomResourceDefinition{
		standIn("work", "v1alpha2", "ResourceBinding", "resourcebindings", apiextensionsv1.NamespaceScoped),
		standIn("cluster", "v1alpha1", "Cluster", "clusters", apiextensionsv1.ClusterScoped),
		standIn("config", "v1alpha1", "ResourceInterpreterCustomization", "resourceinterpretercustomizations", apiextensionsv1.ClusterScoped),
	}}); err != nil {
		return 0, err
	}
	withoutChart = failureOf(ctx, environment.Kubeconfig)
	if err := installChart(ctx); err != nil {
		return 0, fmt.Errorf("installing the chart: %w", err)
	}
	return m.Run(), nil
}

// standIn returns a CRD that takes any content. It has no status subresource, so that a test writes an object in one request.
func standIn(group, version, kind, plural string, scope apiextensionsv1.ResourceScope) *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: kube.Named(plural + "." + group + ".karmada.io"),
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group + ".karmada.io", Scope: scope, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: version, Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}},
			}},
		},
	}
}

func installChart(ctx context.Context) error {
	for _, name := range []string{chart.Namespace, listed} {
		if err := admin.Create(ctx, &corev1.Namespace{ObjectMeta: kube.Named(name)}); err != nil {
			return err
		}
	}
	helm, err := environment.Helm()
	if err != nil {
		return err
	}
	loaded, err := chart.Load()
	if err != nil {
		return err
	}
	values, err := chartutil.ReadValues([]byte("karmada: {apiServer: true, namespaces: [" + listed + "]}"))
	if err != nil {
		return err
	}
	install := action.NewInstall(helm)
	install.ReleaseName, install.Namespace = chart.Release, chart.Namespace
	if _, err := install.Run(loaded, values); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, kube.Patience, true, func(context.Context) (bool, error) {
		_, err := admin.RESTMapper().ResourcesFor(serverResource)
		return err == nil, nil
	})
}

// kubeconfigAs writes the admin's kubeconfig, changed to act as another user, and returns its path.
func kubeconfigAs(t *testing.T, user string) string {
	t.Helper()
	config, err := clientcmd.LoadFromFile(environment.Kubeconfig)
	require.NoError(t, err)
	for _, auth := range config.AuthInfos {
		auth.Impersonate = user
	}
	file := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*config, file))
	return file
}

func clientAs(t *testing.T, user string) client.Client {
	t.Helper()
	config := rest.CopyConfig(environment.Config)
	config.Impersonate.UserName = user
	c, err := kube.NewClient(config)
	require.NoError(t, err)
	return c
}

func controllerCommand(ctx context.Context, kubeconfig string, flags ...string) *exec.Cmd {
	return exec.CommandContext(ctx, filepath.Join(scratch, "controller"),
		slices.Concat(flags, []string{"--hub", "--kubeconfig", kubeconfig, "--metrics-bind-address=0", "--health-probe-bind-address=0"})...)
}

// failureOf returns all that a controller printed, if it ended by itself with an error.
func failureOf(ctx context.Context, kubeconfig string, flags ...string) string {
	ctx, cancel := context.WithTimeout(ctx, kube.Patience)
	defer cancel()
	cmd := controllerCommand(ctx, kubeconfig, flags...)
	if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() == 1 {
		return string(out)
	}
	return "it did not fail"
}

// startController runs the controller with the chart's arguments and rights, until stop is called or the test ends.
func startController(t *testing.T) (stop func()) {
	t.Helper()
	deployment := chart.Object[appsv1.Deployment](t,
		"karmada: {hubController: {enabled: true, kubeconfigSecret: hub}, namespaces: ["+listed+"]}", "Deployment", "modelkeel-hub")
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	cmd := controllerCommand(ctx, kubeconfigAs(t, controllerUser), deployment.Spec.Template.Spec.Containers[0].Args...)
	logs := filepath.Join(t.TempDir(), "log")
	file, err := os.Create(logs)
	require.NoError(t, err)
	defer file.Close()
	cmd.Stderr, cmd.Cancel = file, func() error { return cmd.Process.Signal(os.Interrupt) } // It then gives up its lease.
	require.NoError(t, cmd.Start())
	stop = func() {
		cancel()
		_ = cmd.Wait() // It reports the cancellation.
	}
	t.Cleanup(func() {
		stop()
		text, err := os.ReadFile(logs)
		require.NoError(t, err)
		assert.NotContains(t, string(text), "forbidden")
		if t.Failed() {
			t.Logf("the controller's log:\n%s", text)
		}
	})
	return stop
}

package node

import (
	"fmt"
	"os"
	"os/exec"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/repo"
	"github.com/modelkeel/modelkeel/internal/test/source"
)

const (
	routerName = "modelkeel-router-main"
	// RouterKey is the key of the caller "app".
	RouterKey = "sk-the-key-of-the-tests"
)

// NewRouter deploys the chart's router in the test's namespace, which may claim any name, and returns its URL.
func (s *Space) NewRouter() (address string) {
	s.Helper()
	s.Create(&corev1.Secret{ObjectMeta: kube.Named("router-keys"), StringData: map[string]string{"app": RouterKey + "\n"}})
	s.ApplyRouter()
	return s.URL(routerName)
}

// ApplyRouter renders the router with further flags of Helm, and waits until its new pod is ready.
func (s *Space) ApplyRouter(flags ...string) {
	s.Helper()
	values := fmt.Sprintf(`--set-json=routers={"main": {"replicas": 1, "keysSecret": "router-keys", "namespaces": {%q: ["*"]}, "resources": {"requests": {"cpu": "10m"}}}}`, s.Namespace)
	args := append([]string{"template", "modelkeel", repo.Path("."), "--namespace", s.Namespace, "--show-only=templates/routers.yaml", values}, flags...)
	manifests := repo.Output(s, exec.CommandContext(s.Context(), source.Program(s, "helm", "helm"), args...))
	require.NoError(s, os.WriteFile(s.Dir+"/router.yaml", []byte(manifests), 0o600))
	s.Kubectl("apply", "--filename", s.Dir+"/router.yaml")
	s.Kubectl("rollout", "status", "deployment", routerName, "--timeout=3m")
}

// RouterPods returns the pods of [Space.NewRouter].
func (s *Space) RouterPods() []corev1.Pod {
	s.Helper()
	var pods corev1.PodList
	require.NoError(s, s.Client.List(s.Context(), &pods, client.HasLabels{"modelkeel.dev/router"}))
	return pods.Items
}

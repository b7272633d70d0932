//go:build e2e

package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

var pluginPath = flag.String("plugin", "", "the program kubectl-modelkeel")

// plugin returns all that the command printed, and its exit code.
func plugin(s *node.Space, args ...string) (string, int) {
	s.Helper()
	cmd := exec.CommandContext(s.Context(), *pluginPath, append(args, "--namespace", s.Namespace)...)
	out, err := cmd.CombinedOutput()
	require.NotNil(s, cmd.ProcessState, err)
	return string(out), cmd.ProcessState.ExitCode()
}

func awaitCurrent(s *node.Space, server *v1alpha1.ModelServer, revision int64) {
	s.Helper()
	s.AwaitObject(server, func(c *assert.CollectT) { assert.Equal(c, revision, server.Status.CurrentRevision) })
}

func awaitReplicas(s *node.Space, server *v1alpha1.ModelServer, ready int32) {
	s.Helper()
	s.AwaitObject(server, func(c *assert.CollectT) { assert.GreaterOrEqual(c, server.Status.ReadyReplicas, ready) })
}

func TestAConfigMapEditAndItsRollbackFailNoRequest(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	config := &corev1.ConfigMap{ObjectMeta: kube.Named("config"), Data: map[string]string{"SUFFIX": " one"}}
	s.Create(config)
	server := s.Server("llm", s.NewModel())
	server.Spec.Replicas = new(int32(2))
	node.Main(server).EnvFrom = []corev1.EnvFromSource{*kube.Parse[corev1.EnvFromSource](t, "configMapRef: {name: config}")}
	url := s.Serve(server, model.Answer+" one")
	stop := s.Traffic(url)

	s.Edit(config, func() { config.Data["SUFFIX"] = " two" })
	awaitCurrent(s, server, 2)
	s.AwaitDrained()
	s.AwaitAnswer(url, model.Answer+" two")

	out, code := plugin(s, "rollback", "llm")
	require.Zero(t, code, out)
	awaitCurrent(s, server, 3)
	s.Kubectl("scale", "msrv", "llm", "--replicas", "3")
	awaitReplicas(s, server, 3)
	s.AwaitDrained()
	s.AwaitAnswer(url, model.Answer+" one")
	s.AwaitBlocked(server, v1alpha1.ReasonRolledBack)
	stop()
}

func TestAChangeOfPortFailsNoRequest(t *testing.T) {
	t.Parallel()
	t.Run("by default", func(t *testing.T) {
		t.Parallel()
		s := node.NewSpace(t, nil)
		changePort(s, s.Server("llm", s.NewModel()), map[string]string{v1alpha1.LabelServer: "llm", v1alpha1.LabelServiceBackend: "true"})
	})
	t.Run("without the agent in front", func(t *testing.T) {
		t.Parallel()
		s := node.NewSpace(t, nil)
		changePort(s, node.WithoutProxy(s.Server("llm", s.NewModel()), false), map[string]string{v1alpha1.LabelServer: "llm"})
	})
}

func changePort(s *node.Space, server *v1alpha1.ModelServer, selector map[string]string) {
	s.Helper()
	server.Spec.Replicas, server.Spec.Service.Ports = new(int32(2)), []v1alpha1.ServicePort{{Port: 80}}
	stop := s.Traffic(s.Serve(server, model.Answer))
	service := &corev1.Service{ObjectMeta: kube.Named("llm")}

	// First only its number changes, then its name as well, then only its name.
	for i, port := range []corev1.ContainerPort{{ContainerPort: 9000}, {ContainerPort: 9001, Name: "http"}, {ContainerPort: 9001, Name: "api"}} {
		stopWatching := s.WatchEndpoints("llm")
		s.Edit(server, func() {
			main := node.Main(server)
			main.Args = append(main.Args, "--port", fmt.Sprint(port.ContainerPort))
			main.Ports[0], main.ReadinessProbe.HTTPGet.Port = port, intstr.FromInt32(port.ContainerPort)
		})
		awaitCurrent(s, server, int64(2+i))
		s.AwaitDrained()
		s.AwaitObject(service, func(c *assert.CollectT) {
			assert.Equal(c, cmp.Or(port.Name, "modelkeel"), service.Spec.Ports[0].TargetPort.String())
			assert.Equal(c, selector, service.Spec.Selector)
		})
		stopWatching()
	}
	stop()
}

func TestTakingOverADeploymentsServiceFailsNoRequest(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := s.Server("llm", s.NewModel())
	labels := map[string]string{"app": "llm"}
	server.Spec.Replicas, server.Spec.Template.Labels = new(int32(2)), labels
	old := &appsv1.Deployment{ObjectMeta: kube.Named("llm"), Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: *server.Spec.Template.DeepCopy(),
	}}
	s.Create(old, &corev1.Service{ObjectMeta: kube.Named("llm"), Spec: corev1.ServiceSpec{
		Selector: labels, Ports: []corev1.ServicePort{{Name: "web", Port: 80, TargetPort: intstr.FromInt(node.Port)}},
	}})
	url := s.URL("llm")
	s.AwaitAnswer(url, model.Answer)
	stop := s.Traffic(url)

	node.Main(server).Env = []corev1.EnvVar{{Name: "SUFFIX", Value: " anew"}}
	server.Spec.Service.Ports = []v1alpha1.ServicePort{{Port: 80}}
	server.Spec.Rollout.CollisionProtection = v1alpha1.CollisionIfNoController
	s.Create(server)
	s.AwaitReady(server)
	s.Await("only the new pods to answer", func(c *assert.CollectT) {
		for range 20 {
			answer, err := node.Get(url)
			require.NoError(c, err)
			require.Equal(c, model.Answer+" anew", answer)
		}
	})
	s.Delete(old, client.PropagationPolicy(metav1.DeletePropagationForeground))
	s.AwaitGone(old)
	stop()
}

func TestNeitherAServiceChangeNorLosingEveryRevisionRestartsAPodAndAStuckOneScales(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := s.Server("llm", s.NewModel())
	stop := s.Traffic(s.Serve(server, model.Answer))
	pod := s.Pod(server)

	s.Edit(server, func() {
		server.Spec.Service.Type, server.Spec.Addons = v1alpha1.ServiceNodePort, []v1alpha1.Addon{{Name: "pdb"}}
	})
	awaitCurrent(s, server, 2)
	s.Kubectl("delete", "msrev", "--all")
	awaitCurrent(s, server, 3)
	assert.Equal(t, pod.UID, s.Pod(server).UID)

	s.Edit(server, func() { server.Spec.Models[0].Path = "/models/absent" })
	s.AwaitBlocked(server, v1alpha1.ReasonModelNotFound)
	s.Kubectl("scale", "msrv", "llm", "--replicas", "4")
	awaitReplicas(s, server, 2)
	stop()
}

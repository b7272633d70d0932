//go:build e2e

package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
)

// injectClassicSidecar does to a pod what Istio's injector does. It adds the proxy as a regular container, and
// points every HTTP, TCP and gRPC probe at it, also those of init containers. This proxy passes every probe.
func injectClassicSidecar(pod *corev1.PodSpec) {
	const statusPort = 15020
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, probe := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe, c.LivenessProbe} {
			if probe != nil && probe.Exec == nil {
				probe.ProbeHandler = corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/app-health/" + c.Name, Port: intstr.FromInt(statusPort)}}
			}
		}
	}
	pod.Containers = append(pod.Containers, corev1.Container{
		Name: "istio-proxy", Image: pod.Containers[0].Image, Args: []string{"--port", "15020"},
	})
}

func TestAPodStartsThoughAMeshRewritesItsProbesAndOnlyOnceItsModelVerifies(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	m.Flip(model.Weights)
	server := s.Server("llm", m)
	s.Create(server)
	injected := &corev1.Pod{ObjectMeta: kube.Named("injected"), Spec: s.Pod(server).Spec}
	injectClassicSidecar(&injected.Spec)
	s.Create(injected)

	s.AwaitObject(injected, func(c *assert.CollectT) { assert.NotEmpty(c, injected.Status.PodIP) })
	awaitVerdict(s, injected, failing)
	s.AwaitObject(injected, func(c *assert.CollectT) { assert.Equal(c, corev1.PodPending, injected.Status.Phase) })

	m.Flip(model.Weights)
	s.AwaitObject(injected, func(c *assert.CollectT) { assert.True(c, kube.IsReady(injected)) })
	s.AwaitAnswer("http://"+injected.Status.PodIP+":8000", model.Answer)
}

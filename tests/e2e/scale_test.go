//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestKubectlAndAnHPAScaleAServerWithOrWithoutAnActivator(t *testing.T) {
	t.Parallel()
	for name, activator := range map[string]bool{"by default": false, "with an activator": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := node.NewSpace(t, nil)
			server := s.Server("llm", nil)
			server.Spec.Replicas, server.Spec.Proxy.Activator.Enabled = new(int32(0)), activator
			node.Main(server).Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1m")}
			s.Create(server)
			s.AwaitCondition(server, v1alpha1.ConditionReady, "True", v1alpha1.ReasonScaledToZero)
			selected := func() []string {
				return strings.Fields(s.Kubectl("get", "pods", "--selector", server.Status.Selector, "--output=name"))
			}
			assert.Equal(t, activator, len(s.Pods(server)) == 1)
			assert.Empty(t, selected(), "the activator is no replica")

			// With a precondition, kubectl reads the scale subresource and writes it back, as an HPA does.
			s.Kubectl("scale", "modelserver/llm", "--current-replicas=0", "--replicas=1")
			s.Kubectl("scale", "modelserver/llm", "--replicas=1")
			hpa := kube.Parse[autoscalingv2.HorizontalPodAutoscaler](t, `{metadata: {name: llm}, spec: {minReplicas: 2, maxReplicas: 3,
  scaleTargetRef: {apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, name: llm}}}`)
			s.Create(hpa)
			awaitReplicas(s, server, 2)
			assert.Len(t, selected(), 2)
			// The HPA has accepted the selector if it goes on to ask for metrics, which this cluster does not have.
			s.AwaitEvent("FailedGetResourceMetric", "pods.metrics.k8s.io")
		})
	}
}

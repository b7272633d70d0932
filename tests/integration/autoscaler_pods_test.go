//go:build integration

package integration

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// loadedDeployment creates a Deployment with one ready pod that has the labels and reports the load.
func loadedDeployment(s *kube.Space, name string, labels map[string]string, load string) {
	s.Helper()
	container, _ := loadedContainer(s, load)
	podLabels := map[string]string{"of": name}
	maps.Copy(podLabels, labels)
	s.Create(&appsv1.Deployment{ObjectMeta: kube.Named(name), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: podLabels}, Spec: corev1.PodSpec{Containers: []corev1.Container{container}}},
	}})
	var pods corev1.PodList
	s.Await("its pod", func(c *assert.CollectT) {
		require.NoError(c, s.Client.List(s.Context(), &pods, client.MatchingLabels{"of": name}))
		assert.Len(c, pods.Items, 1)
	})
	readyOnLoopback(s, &pods.Items[0])
}

func TestOnlyTheTargetsOwnPodsCountAsLoad(t *testing.T) {
	app := map[string]string{"app": "llm"}
	// Each creates the target "llm" with a load of 15, and returns the labels that it selects.
	for target, create := range map[string]func(*kube.Space) map[string]string{
		"kind: Deployment, apiVersion: apps/v1": func(s *kube.Space) map[string]string {
			loadedDeployment(s, "llm", app, "15")
			return app
		},
		"kind: StatefulSet, apiVersion: apps/v1": func(s *kube.Space) map[string]string {
			workload := newWorkload(s, "llm", 1)
			s.Create(workload)
			loadedPod(s, "own", "15")
			setController(s, &corev1.Pod{ObjectMeta: kube.Named("own")}, workload)
			return app
		},
		"kind: ReplicationController, apiVersion: v1": func(s *kube.Space) map[string]string {
			workload := kube.Parse[corev1.ReplicationController](s,
				"{metadata: {name: llm}, spec: {template: {metadata: {labels: {app: llm}}, spec: {containers: [{name: a, image: a}]}}}}")
			s.Create(workload)
			loadedPod(s, "own", "15")
			setController(s, &corev1.Pod{ObjectMeta: kube.Named("own")}, workload)
			return app
		},
		"kind: ModelServer, apiVersion: modelkeel.dev/v1alpha1": func(s *kube.Space) map[string]string {
			server := newServer(s)
			*mainContainer(server), _ = loadedContainer(s, "15")
			s.Create(server)
			readyOnLoopback(s, s.Pod(server))
			return map[string]string{v1alpha1.LabelServer: "llm"}
		},
	} {
		t.Run(target, func(t *testing.T) {
			s := newSpace(t)
			loadedDeployment(s, "llm-other", create(s), "40")
			loadedPod(s, "ownerless", "20")
			a := newAutoscaler(s, "scaleTargetRef: {name: llm, "+target+"}, "+loadField+", policy: {type: Buffer, buffer: {bufferSize: 0}}")
			s.Create(a)
			s.AwaitAutoscaler(a, "Degraded=False NoPolicyFailed")
			awaitRounds(s, 3)
			require.NoError(t, s.Refresh(a))
			assert.EqualValues(t, 2, a.Status.DesiredReplicas)
		})
	}
}

func TestThereIsNoWarningWhileTheFirstPodAfterZeroIsOnItsWay(t *testing.T) {
	wake := func(t *testing.T) (*kube.Space, *v1alpha1.Autoscaler, *corev1.Pod) {
		t.Helper()
		s := newSpace(t)
		server := newServer(s)
		server.Spec.Replicas = new(int32(0))
		*mainContainer(server), _ = loadedContainer(s, "0")
		s.Create(server)
		s.AwaitCondition(server, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonScaledToZero)
		a := newAutoscaler(s, "scaleTargetRef: {apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, name: llm}, minReplicas: 0, "+loadField+`,
  policy: {type: Chain, chain: [{type: Schedule, schedule: {between: {start: "2020-01-01T00:00:00Z"}, policy: {type: Buffer, buffer: {bufferSize: 1}}}},
    {type: Buffer, buffer: {bufferSize: 0}}]}`)
		s.Create(a)
		pod := s.Pod(server)
		awaitRounds(s, 4)
		var events corev1.EventList
		require.NoError(t, s.Client.List(t.Context(), &events, client.MatchingFields{"involvedObject.kind": v1alpha1.KindAutoscaler, "type": corev1.EventTypeWarning}))
		require.Empty(t, events.Items)
		s.AwaitAutoscaler(a, "Degraded=False NoPolicyFailed")
		s.AwaitPolicies(a, 1, "0=Applied", "1=NotReached")
		return s, a, pod
	}
	t.Run("but there is one if it is lost later", func(t *testing.T) {
		s, a, pod := wake(t)
		readyOnLoopback(s, pod)
		awaitRounds(s, 3)
		require.NoError(t, setPodStatus(t.Context(), pod, running(false)))
		s.AwaitAutoscaler(a, "Degraded=True PolicyFailed", "no pod is ready")
	})
	t.Run("but there is one if it cannot start", func(t *testing.T) {
		s, a, pod := wake(t)
		require.NoError(t, setPodStatus(t.Context(), pod, noImage))
		s.AwaitAutoscaler(a, "Degraded=True PolicyFailed", "no pod is ready")
	})
}

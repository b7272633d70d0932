//go:build integration

package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// newWorkload returns a StatefulSet. Nothing here makes pods for one, so a test has only those that it adds.
func newWorkload(s *kube.Space, name string, replicas int32) *appsv1.StatefulSet {
	return kube.Parse[appsv1.StatefulSet](s, fmt.Sprintf(`{metadata: {name: %[1]s, labels: {team: a}}, spec: {replicas: %[2]d, selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: a, image: a}]}}}}`, name, replicas))
}

// newAutoscaler returns a quick one for the workload "llm", with the fields that are given in YAML.
func newAutoscaler(s *kube.Space, fields string) *v1alpha1.Autoscaler {
	s.Helper()
	for key, value := range map[string]string{
		"scaleTargetRef": "{apiVersion: apps/v1, kind: StatefulSet, name: llm}", "maxReplicas": "10", "interval": "1s", "scaleDownDelay": "0s",
	} {
		if !strings.Contains(fields, key+":") {
			fields += ", " + key + ": " + value
		}
	}
	return kube.Parse[v1alpha1.Autoscaler](s, "{metadata: {name: llm}, spec: {"+fields+"}}")
}

// autoscale creates the workload "llm" and its Autoscaler. The workload adopts the pods that exist, as its controller would have it do.
func autoscale(s *kube.Space, replicas int32, fields string) (*appsv1.StatefulSet, *v1alpha1.Autoscaler) {
	s.Helper()
	workload, a := newWorkload(s, "llm", replicas), newAutoscaler(s, fields)
	s.Create(workload)
	var pods corev1.PodList
	require.NoError(s, s.Client.List(s.Context(), &pods))
	for i := range pods.Items {
		setController(s, &pods.Items[i], workload)
	}
	s.Create(a)
	return workload, a
}

func setController(s *kube.Space, object, owner client.Object) {
	s.Helper()
	s.Edit(object, func() { require.NoError(s, controllerutil.SetControllerReference(owner, object, s.Client.Scheme())) })
}

func fixedAt(replicas int) string {
	return fmt.Sprintf("{type: Fixed, fixed: {replicas: %d}}", replicas)
}

func assertCount(s *kube.Space, workload *appsv1.StatefulSet, want int32) {
	s.Helper()
	require.NoError(s, s.Refresh(workload))
	assert.Equal(s, want, *workload.Spec.Replicas)
}

// awaitRounds waits until the controller has begun so many more rounds in the namespace.
func awaitRounds(s *kube.Space, rounds int32) {
	s.Helper()
	var begun atomic.Int32
	operator.setHook(s, func(r *http.Request) int {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/scale") {
			begun.Add(1)
		}
		return 0
	})
	s.Await("rounds", func(c *assert.CollectT) { assert.GreaterOrEqual(c, begun.Load(), rounds) })
}

// fleetRequest is the part of a FleetAutoscaleReview that tests read.
type fleetRequest struct {
	UID, Name, Namespace string
	Labels               map[string]string
	Status               struct{ Replicas, AllocatedReplicas int32 }
}

// What a mock scaler may do in place of answering with a count.
const (
	scalerFails = -1
	scalerHangs = -2
)

// mockScaler returns the URL of a webhook that answers with what decide returns.
func mockScaler(s *kube.Space, decide func(fleetRequest) int32) string {
	path := "/allowed/" + s.Namespace
	webhooks.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Request fleetRequest }
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return // The controller has given up on the call.
		}
		switch replicas := decide(review.Request); replicas {
		case scalerFails:
			http.Error(w, "the scaler's secret", http.StatusInternalServerError)
		case scalerHangs:
			<-r.Context().Done()
		default:
			fmt.Fprintf(w, `{"response": {"uid": %q, "scale": true, "replicas": %d}}`, review.Request.UID, replicas)
		}
	})
	return webhooksURL + path
}

// steeredScaler is a mockScaler that does as it was last told.
func steeredScaler(s *kube.Space, first int32) (url string, tell func(int32)) {
	var answer atomic.Int32
	answer.Store(first)
	return mockScaler(s, func(fleetRequest) int32 { return answer.Load() }), answer.Store
}

// loadField reads the metric of [loadedPod].
const loadField = "load: {metrics: [requests], capacityPerReplica: 10}"

// loadedPod adds a ready pod for [autoscale] to adopt. Its metrics are on loopback, and report sets their one value.
func loadedPod(s *kube.Space, name, first string) (report func(value string)) {
	s.Helper()
	container, report := loadedContainer(s, first)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": "llm"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{container}},
	}
	s.Create(pod)
	readyOnLoopback(s, pod)
	return report
}

// loadedContainer returns a container whose port is that of a mock on loopback, which serves the metric.
func loadedContainer(s *kube.Space, first string) (_ corev1.Container, report func(value string)) {
	var value atomic.Value
	value.Store(first)
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if now := value.Load(); now == "redirect" {
			http.Redirect(w, r, "/metrics/", http.StatusTemporaryRedirect)
		} else {
			fmt.Fprintln(w, "requests", now)
		}
	}))
	s.Cleanup(mock.Close)
	ports := []corev1.ContainerPort{{ContainerPort: int32(mock.Listener.Addr().(*net.TCPAddr).Port)}}
	return corev1.Container{Name: "a", Image: stuckImage, Ports: ports}, func(text string) { value.Store(text) }
}

func readyOnLoopback(s *kube.Space, pod *corev1.Pod) {
	s.Helper()
	status := running(true)
	status.PodIP, status.PodIPs = "127.0.0.1", []corev1.PodIP{{IP: "127.0.0.1"}}
	require.NoError(s, setPodStatus(s.Context(), pod, status))
	// The scraping ends before the mock's port is free for another.
	s.Cleanup(func() { _ = setPodStatus(context.WithoutCancel(s.Context()), pod, running(false)) })
}

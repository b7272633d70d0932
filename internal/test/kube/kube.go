// Package kube is how integration tests, end-to-end tests and benchmarks talk to their cluster.
package kube

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// Patience is how long a test waits for a condition. It is no measure of speed.
const Patience = 150 * time.Second

// ControllerUser is the service account of the chart as the tests install it.
const ControllerUser = "system:serviceaccount:modelkeel:modelkeel"

// objectTick is longer than tick, since reading ModelServers at that pace would take a fifth of a core from the tests' own pods.
const tick, objectTick = 100 * time.Millisecond, 250 * time.Millisecond

// NewClient returns an uncached client that knows our kinds, and refuses unknown fields as kubectl does.
func NewClient(config *rest.Config) (client.WithWatch, error) {
	log.SetLogger(logr.Discard())
	kinds := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.QPS = -1
	return client.NewWithWatch(config, client.Options{Scheme: kinds, FieldValidation: metav1.FieldValidationStrict})
}

// Space is one test's namespace.
type Space struct {
	testing.TB
	Client    client.Client
	Namespace string
}

// NewSpace makes a namespace that goes with the test. If the test fails, its state is logged.
func NewSpace(tb testing.TB, c client.Client, labels map[string]string) *Space {
	tb.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-", Labels: labels}}
	require.NoError(tb, c.Create(tb.Context(), namespace))
	s := &Space{TB: tb, Client: client.NewNamespacedClient(c, namespace.Name), Namespace: namespace.Name}
	tb.Cleanup(func() {
		ctx := context.WithoutCancel(tb.Context())
		if tb.Failed() {
			s.dump(ctx)
		}
		assert.NoError(tb, s.Client.DeleteAllOf(ctx, &v1alpha1.Autoscaler{}))
		assert.NoError(tb, s.Client.DeleteAllOf(ctx, &v1alpha1.ModelServer{}))
		assert.NoError(tb, c.Delete(ctx, namespace))
	})
	s.Await("the default service account", func(c *assert.CollectT) {
		assert.NoError(c, s.Client.Get(tb.Context(), client.ObjectKey{Name: "default"}, &corev1.ServiceAccount{}))
	})
	return s
}

func (s *Space) dump(ctx context.Context) {
	var servers v1alpha1.ModelServerList
	var pods corev1.PodList
	var events corev1.EventList
	if err := errors.Join(s.Client.List(ctx, &servers), s.Client.List(ctx, &pods), s.Client.List(ctx, &events)); err != nil {
		s.Log(err)
	}
	var out strings.Builder
	for _, server := range servers.Items {
		status, _ := yaml.Marshal(server.Status)
		fmt.Fprintf(&out, "ModelServer %s:\n%s", server.Name, status)
	}
	for _, pod := range pods.Items {
		fmt.Fprintf(&out, "Pod %s: %s, ready %v\n", pod.Name, pod.Status.Phase, IsReady(&pod))
	}
	for _, event := range events.Items {
		if event.Reason != "MissingClusterDNS" {
			fmt.Fprintf(&out, "Event %s %s: %.300s\n", event.InvolvedObject.Name, event.Reason, event.Message)
		}
	}
	s.Logf("%.20000s", out.String())
}

// Await waits until check passes.
func (s *Space) Await(what string, check func(c *assert.CollectT)) {
	s.Helper()
	require.EventuallyWithT(s, check, Patience, tick, "waiting for %s", what)
}

// Create creates objects.
func (s *Space) Create(objects ...client.Object) {
	s.Helper()
	for _, object := range objects {
		require.NoError(s, s.Client.Create(s.Context(), object))
	}
}

// Delete deletes an object.
func (s *Space) Delete(object client.Object, opts ...client.DeleteOption) {
	s.Helper()
	require.NoError(s, s.Client.Delete(s.Context(), object, opts...))
}

// Refresh reads an object again. Nothing stays of what it held.
func (s *Space) Refresh(object client.Object) error {
	key := client.ObjectKeyFromObject(object)
	reflect.ValueOf(object).Elem().SetZero()
	object.SetName(key.Name)
	return s.Client.Get(s.Context(), key, object)
}

// TryEdit changes an object as `kubectl edit` would.
func (s *Space) TryEdit(object client.Object, change func()) error {
	return retry.RetryOnConflict(wait.Backoff{Steps: 50, Duration: 10 * time.Millisecond}, func() error {
		if err := s.Refresh(object); err != nil {
			return err
		}
		change()
		return s.Client.Update(s.Context(), object)
	})
}

// Edit is TryEdit that must succeed.
func (s *Space) Edit(object client.Object, change func()) {
	s.Helper()
	require.NoError(s, s.TryEdit(object, change))
}

// Scale sets the server's count in one request.
func (s *Space) Scale(server *v1alpha1.ModelServer, replicas int32) {
	s.Helper()
	patch := fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, replicas)
	require.NoError(s, s.Client.Patch(s.Context(), server, client.RawPatch(types.MergePatchType, patch)))
}

// AwaitObject waits until the object exists and check passes; it leaves the object as it was then.
func (s *Space) AwaitObject(object client.Object, check func(c *assert.CollectT)) {
	s.Helper()
	require.EventuallyWithT(s, func(c *assert.CollectT) {
		require.NoError(c, s.Refresh(object))
		check(c)
	}, Patience, objectTick, "waiting for %T %s", object, object.GetName())
}

// AwaitGone waits until the object does not exist.
func (s *Space) AwaitGone(object client.Object) {
	s.Helper()
	s.Await(fmt.Sprintf("%T %s to go", object, object.GetName()), func(c *assert.CollectT) {
		assert.True(c, apierrors.IsNotFound(s.Refresh(object)))
	})
}

// AwaitCondition waits for a condition of the server's present generation, whose message has each of the parts.
func (s *Space) AwaitCondition(server *v1alpha1.ModelServer, kind string, status metav1.ConditionStatus, reason string, parts ...string) {
	s.Helper()
	s.AwaitObject(server, func(c *assert.CollectT) {
		condition := Condition(server, kind)
		require.Equal(c, server.Generation, condition.ObservedGeneration, "generation of %s", kind)
		require.Equal(c, kind+"="+string(status)+" "+reason, kind+"="+string(condition.Status)+" "+condition.Reason, condition.Message)
		for _, part := range parts {
			assert.Contains(c, condition.Message, part)
		}
	})
}

// AwaitReady waits until the server is rolled out.
func (s *Space) AwaitReady(server *v1alpha1.ModelServer) {
	s.Helper()
	s.AwaitCondition(server, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonRolledOut)
}

// AwaitBlocked waits until the server is not ready for the reason.
func (s *Space) AwaitBlocked(server *v1alpha1.ModelServer, reason string, parts ...string) {
	s.Helper()
	s.AwaitCondition(server, v1alpha1.ConditionReady, metav1.ConditionFalse, reason, parts...)
}

// AwaitEvent waits for an Event whose message has the part.
func (s *Space) AwaitEvent(reason, part string) {
	s.Helper()
	s.Await("the Event "+reason, func(c *assert.CollectT) {
		var events corev1.EventList
		require.NoError(c, s.Client.List(s.Context(), &events, client.MatchingFields{"reason": reason}))
		assert.True(c, slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, part) }))
	})
}

// Pods returns the server's pods that are not being deleted.
func (s *Space) Pods(server *v1alpha1.ModelServer) []corev1.Pod {
	s.Helper()
	var pods corev1.PodList
	assert.NoError(s, s.Client.List(s.Context(), &pods, client.MatchingLabels{v1alpha1.LabelServer: server.Name}))
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// PodNames returns the names of [Space.Pods].
func (s *Space) PodNames(server *v1alpha1.ModelServer) []string {
	s.Helper()
	var names []string
	for _, pod := range s.Pods(server) {
		names = append(names, pod.Name)
	}
	return names
}

// Pod waits until the server has exactly one pod, and returns it.
func (s *Space) Pod(server *v1alpha1.ModelServer) *corev1.Pod {
	s.Helper()
	var pods []corev1.Pod
	s.Await("one pod", func(c *assert.CollectT) {
		pods = s.Pods(server)
		assert.Len(c, pods, 1)
	})
	return &pods[0]
}

// Condition returns one of the server's conditions, or the zero value.
func Condition(server *v1alpha1.ModelServer, kind string) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(server.Status.Conditions, kind), metav1.Condition{})
}

// IsReady reports the pod's Ready condition.
func IsReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Named returns metadata that holds only a name.
func Named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

// Parse decodes YAML strictly.
func Parse[T any](tb testing.TB, text string) *T {
	tb.Helper()
	object := new(T)
	require.NoError(tb, yaml.UnmarshalStrict([]byte(text), object))
	return object
}

// FromAnyVersion is for a watch on the namespace. With an old etcd, one from the newest version fails for a kind that is quiet.
func (s *Space) FromAnyVersion() client.ListOption {
	return &client.ListOptions{Namespace: s.Namespace, Raw: &metav1.ListOptions{ResourceVersion: "0"}}
}

// Record collects the server's Ready and Stalled conditions at every change, until the
// function that it returns is called. Each entry reads like "Ready=False Unschedulable".
func (s *Space) Record(cluster client.WithWatch, server *v1alpha1.ModelServer) (stop func() []string) {
	s.Helper()
	changes, err := cluster.Watch(s.Context(), &v1alpha1.ModelServerList{}, client.InNamespace(s.Namespace),
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: server.ResourceVersion}})
	require.NoError(s, err)
	var seen []string
	var watching sync.WaitGroup
	watching.Go(func() {
		for change := range changes.ResultChan() {
			if now, ok := change.Object.(*v1alpha1.ModelServer); ok {
				ready := Condition(now, v1alpha1.ConditionReady)
				entry := fmt.Sprintf("Ready=%s %s", ready.Status, ready.Reason)
				if Condition(now, v1alpha1.ConditionStalled).Status == metav1.ConditionTrue {
					entry += " Stalled"
				}
				seen = slices.Compact(append(seen, entry))
			}
		}
	})
	return func() []string {
		changes.Stop()
		watching.Wait()
		return seen
	}
}

// Reasons returns the reason of each blocker.
func Reasons(server *v1alpha1.ModelServer) (reasons []string) {
	for _, b := range server.Status.Blockers {
		reasons = append(reasons, b.Reason)
	}
	return reasons
}

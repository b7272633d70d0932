//go:build e2e

package bench

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// A fleet is a kind of workload at zero replicas.
type fleet struct {
	// create makes one member.
	create func(s *node.Space, like *v1alpha1.ModelServer) error
	list   client.ObjectList
	ready  func(client.Object) bool
}

var (
	servers = fleet{
		create: func(s *node.Space, like *v1alpha1.ModelServer) error { return s.Client.Create(s.Context(), like) },
		list:   &v1alpha1.ModelServerList{},
		ready: func(o client.Object) bool {
			return kube.Condition(o.(*v1alpha1.ModelServer), v1alpha1.ConditionReady).Status == metav1.ConditionTrue
		},
	}
	deployments = fleet{
		create: createPlain,
		list:   &appsv1.DeploymentList{},
		ready: func(o client.Object) bool {
			d := o.(*appsv1.Deployment)
			return d.Status.ObservedGeneration == d.Generation
		},
	}
)

// createPlain makes the Deployment and the Service that a team would have in the server's place.
func createPlain(s *node.Space, like *v1alpha1.ModelServer) error {
	labels, template := map[string]string{"app": like.Name}, like.Spec.Template
	template.Labels = labels
	return errors.Join(
		s.Client.Create(s.Context(), &appsv1.Deployment{ObjectMeta: kube.Named(like.Name), Spec: appsv1.DeploymentSpec{
			Replicas: like.Spec.Replicas, Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: template,
		}}),
		s.Client.Create(s.Context(), &corev1.Service{ObjectMeta: kube.Named(like.Name), Spec: corev1.ServiceSpec{
			Selector: labels, Ports: []corev1.ServicePort{{Port: node.Port}},
		}}),
	)
}

// bareWrites is the least that any controller could cost. With none running, the clients make the plain objects and
// copies of a server and a revision that one has written. There is no read, no watch, no owner, no apply and no Event.
func bareWrites(s *node.Space, name string) fleet {
	s.Helper()
	server, revision := &v1alpha1.ModelServer{ObjectMeta: kube.Named(name)}, &v1alpha1.ModelServerRevision{ObjectMeta: kube.Named(name + "-1")}
	require.NoError(s, errors.Join(s.Refresh(server), s.Refresh(revision)))
	bare, controller := deployments, s.AsController()
	bare.create = func(s *node.Space, like *v1alpha1.ModelServer) error {
		copied := &v1alpha1.ModelServerRevision{ObjectMeta: kube.Named(like.Name + "-1"), Spec: revision.DeepCopy().Spec}
		if err := errors.Join(createPlain(s, like), s.Client.Create(s.Context(), like), controller.Create(s.Context(), copied)); err != nil {
			return err
		}
		copied.ManagedFields, copied.Status = nil, revision.DeepCopy().Status
		like.ManagedFields, like.Status = nil, server.DeepCopy().Status
		return errors.Join(controller.Status().Update(s.Context(), copied), controller.Status().Update(s.Context(), like))
	}
	return bare
}

// launch creates the members, eight at a time, and returns the milliseconds until all are ready, for each.
func (f fleet) launch(s *node.Space, size int) float64 {
	s.Helper()
	changes, err := s.Cluster.Watch(s.Context(), f.list, s.FromAnyVersion())
	require.NoError(s, err)
	defer changes.Stop()
	defer time.AfterFunc(10*time.Minute, changes.Stop).Stop()

	start := time.Now()
	var clients errgroup.Group
	for first := range 8 {
		clients.Go(func() error {
			for i := first; i < size; i += 8 {
				server := s.Server(fmt.Sprint("llm-", i), nil)
				server.Spec.Replicas = new(int32(0))
				if err := f.create(s, server); err != nil {
					return err
				}
			}
			return nil
		})
	}
	for ready := map[string]bool{}; len(ready) < size; {
		change := <-changes.ResultChan()
		object, ok := change.Object.(client.Object)
		require.True(s, ok, "the watch ended with %d ready: %v", len(ready), change)
		if f.ready(object) {
			ready[object.GetName()] = true
		}
	}
	require.NoError(s, clients.Wait())
	return float64(time.Since(start).Milliseconds()) / float64(size)
}

// empty deletes all members, so that the next fleet has the same start: a Service costs Kubernetes more the more there are.
func empty(s *node.Space) {
	s.Helper()
	for _, kind := range []client.Object{
		&v1alpha1.ModelServer{}, &v1alpha1.ModelServerRevision{}, &appsv1.Deployment{}, &appsv1.ReplicaSet{}, &corev1.Service{},
	} {
		require.NoError(s, s.Client.DeleteAllOf(s.Context(), kind))
	}
	awaitQuiet(s)
}

// BenchmarkFleet creates 100 and then 1,000 ModelServers, each time after as many plain Deployments and Services.
func BenchmarkFleet(b *testing.B) {
	s := node.NewSpace(b, nil)
	controller := s.Leader()
	cpu := func() float64 { return metricAt(b, controller.Status.PodIP+":8080", "process_cpu_seconds_total") }
	servers.launch(s, 10) // The API server compiles a schema at its first use.
	bare := bareWrites(s, "llm-0")
	type result struct{ plain, ours, cpu float64 }
	measure := func(size int) (each result) {
		empty(s)
		each.plain = deployments.launch(s, size)
		awaitQuiet(s)
		empty(s)
		before := cpu()
		each.ours = servers.launch(s, size)
		awaitQuiet(s)
		each.cpu = (cpu() - before) * 1000 / float64(size)
		// Not a reported metric, which a missed target would hide.
		b.Logf("%d: for each, %.1f ms against %.1f ms plain (%.2f times), and %.1f ms of the controller's CPU", size, each.ours, each.plain, each.ours/each.plain, each.cpu)
		return each
	}
	few, many := measure(100), measure(1000)
	before := writes(s)
	<-time.After(time.Minute)
	assert.Equal(b, before, writes(s), "writes at rest")
	peak, _ := peakMiB(s.ControllerPID(controller))
	b.Logf("the controller's peak is %.0f MiB", peak)
	assert.Zero(b, s.Leader().Status.ContainerStatuses[0].RestartCount)

	empty(s)
	resume := s.StopController()
	floor := bare.launch(s, 1000)
	b.Logf("1000: for each, %.1f ms for the bare writes (%.2f times plain)", floor, floor/many.plain)
	awaitQuiet(s)
	empty(s) // Or the next benchmark would run beside the deletion.
	resume()
	s.Leader()

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(many.ours/many.plain, "1000/plain")
	assert.LessOrEqual(b, many.ours/many.plain, 1.5, "time against plain")
	assert.LessOrEqual(b, many.cpu, few.cpu, "the controller's cost for each server")
	assert.Less(b, peak, 200.0)
}

// awaitQuiet waits until the whole cluster has written no more than its leases for two seconds.
func awaitQuiet(s *node.Space) {
	s.Helper()
	version := func() int {
		var list corev1.NamespaceList
		require.NoError(s, s.Cluster.List(s.Context(), &list, client.Limit(1)))
		number, err := strconv.Atoi(list.ResourceVersion)
		require.NoError(s, err)
		return number
	}
	last := version()
	require.Eventually(s, func() bool {
		before := last
		last = version()
		return last-before < 5
	}, 10*time.Minute, 2*time.Second)
}

var writeCount = regexp.MustCompile(`(?m)^apiserver_request_total\{.*,resource="(\w+)".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)$`)

// writes is the API server's count of anybody's writes, by resource, less the heartbeats of leaders and nodes.
func writes(s *node.Space) map[string]float64 {
	s.Helper()
	counts := map[string]float64{}
	for _, match := range writeCount.FindAllStringSubmatch(s.Kubectl("get", "--raw", "/metrics"), -1) {
		count, err := strconv.ParseFloat(match[2], 64)
		require.NoError(s, err)
		counts[match[1]] += count
	}
	require.Positive(s, counts["modelservers"])
	delete(counts, "leases")
	delete(counts, "nodes")
	return counts
}

//go:build e2e

package bench

import (
	"context"
	"errors"
	"fmt"
	"strconv"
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

// fleetPatience bounds each wait. It is long enough for 10,000 servers.
const fleetPatience = 45 * time.Minute

// A fleet is a way to create many servers, each at zero replicas.
type fleet struct {
	create func(s *node.Space, server *v1alpha1.ModelServer) error
	// list is the kind to watch, and ready says when one of that kind is done.
	list  client.ObjectList
	ready func(client.Object) bool
}

// servers leaves all the work to the controller.
var servers = fleet{
	create: func(s *node.Space, server *v1alpha1.ModelServer) error { return s.Client.Create(s.Context(), server) },
	list:   &v1alpha1.ModelServerList{},
	ready: func(o client.Object) bool {
		return kube.Condition(o.(*v1alpha1.ModelServer), v1alpha1.ConditionReady).Status == metav1.ConditionTrue
	},
}

// bareWrites is the least that any controller could cost. With none running, the clients make a Deployment, a Service, and copies
// of the named server and of its revision, each with its status. There is no read, no watch, no owner, no apply and no Event.
func bareWrites(s *node.Space, name string) fleet {
	s.Helper()
	sample, revision := &v1alpha1.ModelServer{ObjectMeta: kube.Named(name)}, &v1alpha1.ModelServerRevision{ObjectMeta: kube.Named(name + "-1")}
	require.NoError(s, errors.Join(s.Refresh(sample), s.Refresh(revision)))
	controller := s.AsController()
	return fleet{
		create: func(s *node.Space, server *v1alpha1.ModelServer) error {
			copied := &v1alpha1.ModelServerRevision{ObjectMeta: kube.Named(server.Name + "-1"), Spec: revision.DeepCopy().Spec}
			if err := errors.Join(createPlain(s, server), s.Client.Create(s.Context(), server), controller.Create(s.Context(), copied)); err != nil {
				return err
			}
			copied.ManagedFields, copied.Status = nil, revision.DeepCopy().Status
			server.ManagedFields, server.Status = nil, sample.DeepCopy().Status
			return errors.Join(controller.Status().Update(s.Context(), copied), controller.Status().Update(s.Context(), server))
		},
		list: &appsv1.DeploymentList{},
		ready: func(o client.Object) bool {
			d := o.(*appsv1.Deployment)
			return d.Status.ObservedGeneration == d.Generation
		},
	}
}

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

func serverName(number int) string { return fmt.Sprint("llm-", number) }

// launch creates the members with the numbers from first up to end, eight at a time, and returns the time until all are ready.
func (f fleet) launch(s *node.Space, first, end int) time.Duration {
	s.Helper()
	start := time.Now()
	clients, ctx := errgroup.WithContext(s.Context())
	for offset := range 8 {
		clients.Go(func() error {
			for i := first + offset; i < end; i += 8 {
				server := s.Server(serverName(i), nil)
				server.Spec.Replicas = new(int32(0))
				if err := f.create(s, server); err != nil {
					return err
				}
			}
			return nil
		})
	}
	// The API server may end a watch, and a new one begins with all objects that exist.
	for ready := map[string]bool{}; len(ready) < end; {
		require.Less(s, time.Since(start), fleetPatience, "%d are ready", len(ready))
		require.NoError(s, context.Cause(ctx))
		changes, err := s.Cluster.Watch(ctx, f.list, s.FromAnyVersion())
		require.NoError(s, err)
		timeout := time.AfterFunc(fleetPatience, changes.Stop)
		for change := range changes.ResultChan() {
			if object, ok := change.Object.(client.Object); ok && f.ready(object) {
				ready[object.GetName()] = true
				if len(ready) == end {
					break
				}
			}
		}
		timeout.Stop()
		changes.Stop()
	}
	require.NoError(s, clients.Wait())
	return time.Since(start)
}

// empty deletes all members, so that the next fleet has the same start: a Service costs Kubernetes more the more there are.
func empty(s *node.Space) {
	s.Helper()
	deleteAll(s, &v1alpha1.ModelServer{}, &v1alpha1.ModelServerRevision{}, &appsv1.Deployment{}, &appsv1.ReplicaSet{}, &corev1.Service{})
	awaitQuiet(s)
}

// deleteAll tries again, since deleting thousands takes longer than one request may.
func deleteAll(s *node.Space, kinds ...client.Object) {
	s.Helper()
	for _, kind := range kinds {
		require.EventuallyWithT(s, func(c *assert.CollectT) { assert.NoError(c, s.Client.DeleteAllOf(s.Context(), kind)) }, fleetPatience, time.Second)
	}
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
	}, fleetPatience, 2*time.Second)
}

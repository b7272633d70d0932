//go:build e2e

package karmada

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// BenchmarkCauseToHub tampers with member2's model, and times the cause on its way to the member's status and to the hub's.
func BenchmarkCauseToHub(b *testing.B) {
	const trials = 11
	s := newTeam(b)
	s.server.Spec.ContinuousValidation.Recovery = v1alpha1.RecoveryResume // Replacements would back off from trial to trial.
	s.serve()
	var toMember, toHub []time.Duration
	for range trials {
		inMember, onHub := whenTampered(s.two.Space, member2), whenTampered(s.Space, hub)
		start := time.Now()
		s.two.flipWeights()
		toMember, toHub = append(toMember, (<-inMember).Sub(start)), append(toHub, (<-onHub).Sub(start))
		s.two.flipWeights()
		s.AwaitReady(s.server)
	}
	slices.Sort(toMember)
	slices.Sort(toHub)
	b.Logf("to the hub's status: median %v, worst %v; to the member's: median %v, worst %v (%.2f times, at the median)",
		toHub[trials/2], toHub[trials-1], toMember[trials/2], toMember[trials-1], toHub[trials/2].Seconds()/toMember[trials/2].Seconds())
	b.ReportMetric(0, "ns/op")
	assert.LessOrEqual(b, toHub[trials-1], 3*time.Second)
}

// whenTampered sends the time at which a watch shows the server as tampered, or at which the wait for that ran out.
func whenTampered(s *kube.Space, c cluster) <-chan time.Time {
	s.Helper()
	changes, err := c.Watch(s.Context(), &v1alpha1.ModelServerList{}, s.FromAnyVersion())
	require.NoError(s, err)
	seen, timeout := make(chan time.Time, 1), time.AfterFunc(kube.Patience, changes.Stop)
	go func() {
		defer timeout.Stop()
		defer changes.Stop()
		for change := range changes.ResultChan() {
			if change.Type == watch.Modified && slices.Contains(kube.Reasons(change.Object.(*v1alpha1.ModelServer)), v1alpha1.ReasonModelTampered) {
				break
			}
		}
		seen <- time.Now()
	}()
	return seen
}

// BenchmarkWritesAtRest counts a minute's writes to all three API servers, with one server that serves and one that is blocked.
func BenchmarkWritesAtRest(b *testing.B) {
	serving, blocked := newTeam(b), newTeam(b)
	serving.Create(serving.needToken())
	serving.serve()
	blocked.needToken()
	blocked.Create(blocked.policy(), blocked.server)
	blocked.AwaitCondition(blocked.server, v1alpha1.ConditionStalled, "True", v1alpha1.ReasonSourceNotFound)
	blocked.two.AwaitCondition(blocked.two.copy(), v1alpha1.ConditionStalled, "True", v1alpha1.ReasonSourceNotFound)
	for _, c := range []cluster{hub, member1, member2} { // The namespaces of earlier tests must be gone.
		serving.Await("no namespace to be terminating", func(t *assert.CollectT) {
			var namespaces corev1.NamespaceList
			require.NoError(t, c.List(b.Context(), &namespaces))
			assert.False(t, slices.ContainsFunc(namespaces.Items, func(n corev1.Namespace) bool { return n.DeletionTimestamp != nil }))
		})
	}
	<-time.After(10 * time.Second) // For the last status to reach the hub.

	count := func() map[string]float64 {
		all := map[string]float64{}
		for _, c := range []cluster{hub, member1, member2} {
			metrics, err := c.run(b.Context(), "kubectl", "get", "--raw", "/metrics")
			require.NoError(b, err)
			counts := kube.WriteCounts(b, metrics)
			require.Positive(b, counts["modelservers/status"])
			// Kubernetes and Karmada write these whether or not there is a server.
			for _, heartbeat := range []string{"leases/", "nodes/status", "serviceaccounts/token", "clusters/status", "subjectaccessreviews/"} {
				delete(counts, heartbeat)
			}
			// An API server's count of Events has those of earlier tests too, which are sent in their own time.
			counts["events/"] = kube.EventCount(b, c, serving.Namespace) + kube.EventCount(b, c, blocked.Namespace)
			for resource, writes := range counts {
				all[c.name+" "+resource] = writes
			}
		}
		return all
	}
	before := count()
	<-time.After(time.Minute)
	written := count()
	maps.DeleteFunc(written, func(resource string, total float64) bool { return total == before[resource] })
	b.Logf("resources written to in a minute at rest: %v", slices.Sorted(maps.Keys(written)))
	b.ReportMetric(0, "ns/op")
	assert.Empty(b, written)
}

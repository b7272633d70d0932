//go:build e2e

package bench

import (
	"context"
	"flag"
	"fmt"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

var (
	fleetSize  = flag.Int("fleet.size", 1000, "how many servers BenchmarkFleet creates")
	largeFleet = flag.Int("fleet.large", 0, "how many servers BenchmarkLargeFleet creates; with 0 it is skipped")
)

// BenchmarkFleet creates a tenth of the fleet and then the whole, restarts the controller twice, and ends with the bare writes.
func BenchmarkFleet(b *testing.B) {
	var checkTargets func()
	b.Cleanup(func() { // It runs after the namespace's cleanup, which would bury the figures under its log if a target is missed.
		if checkTargets != nil {
			checkTargets()
		}
	})
	s, size := node.NewSpace(b, nil), *fleetSize
	awaitEarlierBenchmarks(s)
	servers.launch(s, 0, 10) // The API server compiles a schema at its first use.
	bare := bareWrites(s, serverName(0))
	few, many := measureLaunch(s, size/10), measureLaunch(s, size)

	atRest := writesDuring(s, func() { <-time.After(time.Minute) })
	peak := controllerPeak(s)
	assert.Zero(b, s.Leader().Status.ContainerStatuses[0].RestartCount)
	afterRestart := writesDuring(s, func() { restartController(s, size) })
	restartRequests := controllerMetric(s, requestsMetric)
	peak = max(peak, controllerPeak(s))
	edits := timeEditsAfterRestart(s, size)

	empty(s)
	resume := s.StopController()
	floor := bare.launch(s, 0, size)
	empty(s) // Or the next benchmark would run beside the deletion.
	resume()
	s.Leader()

	ratio := many.took.Seconds() / floor.Seconds()
	b.Logf("%d servers: Ready in %.1f s, against %.1f s for the bare writes (%.2f times)", size, many.took.Seconds(), floor.Seconds(), ratio)
	b.Logf("for each server: %.2f requests and %.3f MB allocated, against %.2f and %.3f with %d", many.requests, many.megabytes, few.requests, few.megabytes, size/10)
	b.Logf("writes at rest: %v; after a restart: %v, among %.0f requests", atRest, afterRestart, restartRequests)
	b.Logf("the last of the edits was handled %.2f s after the new leader's start", edits.Seconds())
	b.Logf("the controller's peak is %.0f MiB", peak)
	b.ReportMetric(0, "ns/op")
	checkTargets = func() {
		assert.LessOrEqual(b, ratio, 1.25, "time against the bare writes")
		assert.LessOrEqual(b, many.requests, 1.02*few.requests, "requests for each server")
		assert.LessOrEqual(b, many.megabytes, few.megabytes, "allocations for each server")
		assert.Empty(b, atRest, "writes at rest")
		assert.Empty(b, afterRestart, "writes after a restart")
		assert.LessOrEqual(b, edits, 2*time.Second, "edits after a restart")
		assert.Less(b, peak, 200.0, "memory")
	}
}

// BenchmarkLargeFleet measures only memory: with a tenth of the fleet, with the whole, and after a restart.
func BenchmarkLargeFleet(b *testing.B) {
	size := *largeFleet
	if size == 0 {
		b.Skip("it takes long, so it runs only with BENCH_FLAGS=-fleet.large=10000")
	}
	s := node.NewSpace(b, nil)
	// Under the chart's limit, the garbage collector would work harder to stay below it, and hide the need.
	s.Cleanup(setMemoryLimit(s, "4Gi"))
	servers.launch(s, 0, size/10)
	tenth := controllerPeak(s)
	servers.launch(s, size/10, size)
	awaitQuiet(s)
	whole := controllerPeak(s)
	assert.Zero(b, s.Leader().Status.ContainerStatuses[0].RestartCount)
	restartController(s, size)
	restarted := controllerPeak(s)
	// Printed at once, since the deletion takes minutes more.
	fmt.Printf("the controller's peak is %.0f MiB with %d servers, %.0f MiB with %d, and %.0f MiB after a restart\n", tenth, size/10, whole, size, restarted)
	b.ReportMetric(0, "ns/op")
	assert.LessOrEqual(b, max(whole, restarted), 10*min(tenth, 200))
	deleteAll(s, &v1alpha1.ModelServer{})
}

// launchCost is what a fleet cost. The controller's requests and allocations are for each server.
type launchCost struct {
	took                time.Duration
	requests, megabytes float64
}

const (
	requestsMetric   = `rest_client_requests_total`
	allocatedMetric  = `go_memstats_alloc_bytes_total`
	reconcilesMetric = `controller_runtime_reconcile_total\{controller="modelserver",`
)

func measureLaunch(s *node.Space, size int) launchCost {
	s.Helper()
	empty(s)
	requests, allocated := controllerMetric(s, requestsMetric), controllerMetric(s, allocatedMetric)
	took := servers.launch(s, 0, size)
	awaitQuiet(s)
	return launchCost{
		took:      took,
		megabytes: (controllerMetric(s, allocatedMetric) - allocated) / 1e6 / float64(size),
		requests:  (controllerMetric(s, requestsMetric) - requests) / float64(size),
	}
}

func controllerPeak(s *node.Space) float64 {
	s.Helper()
	return peakSoFar(s, s.ControllerPID(s.Leader()))
}

// controllerMetric adds up the leader's series that begin with the pattern.
func controllerMetric(s *node.Space, pattern string) (sum float64) {
	s.Helper()
	s.Await("the metric "+pattern, func(c *assert.CollectT) {
		page, err := node.Get("http://" + s.Leader().Status.PodIP + ":8080/metrics")
		require.NoError(c, err)
		series := regexp.MustCompile(`(?m)^`+pattern+`.* (\S+)$`).FindAllStringSubmatch(page, -1)
		require.NotEmpty(c, series)
		for _, match := range series {
			value, _ := strconv.ParseFloat(match[1], 64)
			sum += value
		}
	})
	return sum
}

func controllerLease(s *node.Space) coordinationv1.LeaseSpec {
	var lease coordinationv1.Lease
	assert.NoError(s, s.Cluster.Get(s.Context(), client.ObjectKey{Namespace: "modelkeel", Name: "modelkeel"}, &lease))
	return lease.Spec
}

// awaitNewLeader returns when the controller's lease was taken over, as soon as that has happened.
func awaitNewLeader(s *node.Space, old coordinationv1.LeaseSpec) (start time.Time) {
	s.Helper()
	require.Eventually(s, func() bool {
		lease := controllerLease(s)
		start = lease.AcquireTime.Time
		return ptr.Deref(lease.HolderIdentity, "") != "" && *lease.HolderIdentity != *old.HolderIdentity
	}, kube.Patience, 20*time.Millisecond)
	return start
}

// restartController ends the process, which the kubelet starts again in the same pod, and waits until every server is reconciled.
func restartController(s *node.Space, size int) {
	s.Helper()
	old := controllerLease(s)
	require.NoError(s, syscall.Kill(s.ControllerPID(s.Leader()), syscall.SIGTERM))
	awaitNewLeader(s, old)
	require.Eventually(s, func() bool {
		return controllerMetric(s, reconcilesMetric) >= float64(size) && controllerMetric(s, `controller_runtime_active_workers`) == 0
	}, fleetPatience, time.Second)
	awaitQuiet(s)
}

// timeEditsAfterRestart edits one server while no controller runs, and four the moment that a new one leads.
// It returns the time from then until the status of each describes the edit.
func timeEditsAfterRestart(s *node.Space, size int) time.Duration {
	s.Helper()
	var edited []*v1alpha1.ModelServer
	edit := func(number int) {
		server := &v1alpha1.ModelServer{ObjectMeta: kube.Named(serverName(number))}
		require.NoError(s, s.Client.Patch(s.Context(), server, client.RawPatch(types.MergePatchType, []byte(`{"spec": {"service": {"labels": {"edited": "true"}}}}`))))
		edited = append(edited, server)
	}
	old, resume := controllerLease(s), s.StopController()
	edit(0)
	resume()
	start := awaitNewLeader(s, old)
	for quarter := 1; quarter <= 4; quarter++ {
		edit(size*quarter/4 - 1)
	}
	for _, server := range edited {
		require.Eventually(s, func() bool {
			return s.Refresh(server) == nil && server.Status.ObservedGeneration == server.Generation
		}, kube.Patience, 20*time.Millisecond)
	}
	return time.Since(start)
}

// setMemoryLimit replaces the controller's pod with one that has the limit. The function that it returns undoes that.
func setMemoryLimit(s *node.Space, limit string) (undo func()) {
	s.Helper()
	set := func(limit string) {
		controller := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "modelkeel", Name: "modelkeel"}}
		patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/template/spec/containers/0/resources/limits/memory", "value": %q}]`, limit)
		require.NoError(s, s.Cluster.Patch(context.WithoutCancel(s.Context()), controller, client.RawPatch(types.JSONPatchType, patch), client.FieldOwner("helm")))
	}
	original, old := s.Leader().Spec.Containers[0].Resources.Limits.Memory().String(), controllerLease(s)
	set(limit)
	awaitNewLeader(s, old)
	return func() { set(original) }
}

// writesDuring returns the API server's count of anybody's writes while do runs, by resource. It leaves out heartbeats,
// and the statuses and tokens that Kubernetes writes when the controller's own pod restarts. Events count only in the fleet's namespace.
func writesDuring(s *node.Space, do func()) map[string]float64 {
	s.Helper()
	count := func() map[string]float64 {
		counts := kube.WriteCounts(s, s.Kubectl("get", "--raw", "/metrics"))
		require.Positive(s, counts["modelservers/status"])
		for _, ignored := range []string{"leases/", "nodes/status", "pods/status", "replicasets/status", "deployments/status", "serviceaccounts/token", "events/"} {
			delete(counts, ignored)
		}
		counts["events"] = kube.EventCount(s, s.Client, s.Namespace)
		return counts
	}
	before := count()
	do()
	writes := map[string]float64{}
	for resource, total := range count() {
		if total > before[resource] {
			writes[resource] = total - before[resource]
		}
	}
	return writes
}

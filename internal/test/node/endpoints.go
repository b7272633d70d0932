package node

import (
	"maps"
	"slices"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// WatchEndpoints follows every write to the EndpointSlices of a Service that has one port, and pods behind it.
// The function that it returns ends that, and fails the test if a write left no ready pod.
// Requests seldom show such a moment, since kube-proxy must sync during it.
func (s *Space) WatchEndpoints(service string) (stop func()) {
	s.Helper()
	var list discoveryv1.EndpointSliceList
	in, ofService := client.InNamespace(s.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: service}
	require.NoError(s, s.Cluster.List(s.Context(), &list, in, ofService))
	ready := map[string]bool{}
	for _, slice := range list.Items {
		ready[slice.Name] = hasReadyEndpoint(&slice)
	}
	writes, err := s.Cluster.Watch(s.Context(), &list, in, ofService, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})
	require.NoError(s, err)

	var seen, gaps int
	var done sync.WaitGroup
	done.Go(func() {
		for write := range writes.ResultChan() {
			if slice, ok := write.Object.(*discoveryv1.EndpointSlice); ok {
				seen++
				ready[slice.Name] = write.Type != watch.Deleted && hasReadyEndpoint(slice)
				if !slices.Contains(slices.Collect(maps.Values(ready)), true) {
					gaps++
				}
			}
		}
	})
	return func() {
		s.Helper()
		writes.Stop()
		done.Wait()
		assert.NotZero(s, seen, "writes to the EndpointSlices")
		assert.Zero(s, gaps, "writes after which the Service had no ready endpoint, of %d", seen)
	}
}

func hasReadyEndpoint(slice *discoveryv1.EndpointSlice) bool {
	return len(slice.Ports) > 0 && slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return *e.Conditions.Ready })
}

package node

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

type (
	member struct{ Address string }
	roster struct {
		Version int64
		Members []member
	}
)

// AwaitPeers waits until the server has so many ready stable pods, and all balance their requests together. It returns them with the coordinator first.
func (s *Space) AwaitPeers(server *v1alpha1.ModelServer, count int) (pods []corev1.Pod) {
	s.Helper()
	s.Await(fmt.Sprint(count, " pods that are peers"), func(c *assert.CollectT) {
		pods = s.PodsWithRole(server, v1alpha1.RoleStable)
		require.Len(c, pods, count)
		for _, pod := range pods {
			require.True(c, kube.IsReady(&pod), pod.Name)
			page, err := Get("http://" + pod.Status.PodIP + ":9913/metrics")
			require.NoError(c, err)
			require.Contains(c, page, fmt.Sprintf("\nmodelkeel_agent_peers %d\n", count), pod.Name)
		}
	})
	var newest roster
	for _, pod := range pods {
		var settings struct{ Roster roster }
		if json.Unmarshal([]byte(pod.Annotations[v1alpha1.AnnotationProxySettings]), &settings) == nil && settings.Roster.Version > newest.Version {
			newest = settings.Roster
		}
	}
	place := func(pod corev1.Pod) int {
		return slices.IndexFunc(newest.Members, func(m member) bool { return strings.HasPrefix(m.Address, pod.Status.PodIP+":") })
	}
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return place(a) - place(b) })
	return pods
}

//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// It is not parallel, since it restarts the controller.
func TestAfterARestartEditedServersAreHandledBeforeTheOthers(t *testing.T) {
	const backlog, workersPerNamespace = 60, 8
	s, other := kube.NewSpace(t, admin, nil), kube.NewSpace(t, admin, nil)
	var servers []*v1alpha1.ModelServer
	for i := range backlog {
		server := newServer(s)
		server.Name, server.Spec.Replicas = fmt.Sprint("llm-", i), new(int32(0))
		s.Create(server)
		servers = append(servers, server)
	}
	for _, server := range servers {
		s.AwaitCondition(server, v1alpha1.ConditionReady, "True", v1alpha1.ReasonScaledToZero)
	}
	var edited []string
	edit := func(server *v1alpha1.ModelServer) {
		setImage(s, server, "v2")
		edited = append(edited, server.Name)
	}

	// The hook notes the order in which the servers are first asked about, and stalls the workers until it is released.
	var mu sync.Mutex
	var order []string
	handled := func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(order)
	}
	serverName, release := regexp.MustCompile(`llm-\d+`), make(chan struct{})
	require.NoError(t, operator.whileDown(func() {
		require.NoError(t, s.Client.DeleteAllOf(t.Context(), &corev1.Service{})) // So that every server needs a request.
		edit(servers[30])
		edit(servers[59])
		operator.setHook(s, func(r *http.Request) int {
			mu.Lock()
			if name := serverName.FindString(r.URL.Path); name != "" && !slices.Contains(order, name) {
				order = append(order, name)
			}
			mu.Unlock()
			select {
			case <-release:
			case <-r.Context().Done():
			}
			return 0
		})
	}))
	s.Await("the namespace's workers to stall", func(c *assert.CollectT) { assert.Len(c, handled(), workersPerNamespace) })
	assert.Subset(t, handled(), edited, "edits that were made while the controller was down")

	for i := backlog - 1; len(edited) < 6; i -= 3 {
		if !slices.Contains(edited, servers[i].Name) && !slices.Contains(handled(), servers[i].Name) {
			edit(servers[i])
		}
	}
	serve(other, newServer(other)) // One watch brings both, so the controller has now seen the edits.
	close(release)
	s.Await("all servers", func(c *assert.CollectT) { assert.Len(c, handled(), backlog) })
	// Workers that run side by side may overtake one another.
	assert.Subset(t, handled()[:3*workersPerNamespace], edited)
}

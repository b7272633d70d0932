//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestEachModelOfAPodHasItsOwnEventsAndTheyEndWithTheServer(t *testing.T) {
	s := newSpace(t)
	server, pod, say := serveWithAgent(s)
	first, second := "sha256:"+strings.Repeat("1", 64), "sha256:"+strings.Repeat("2", 64)
	say(fmt.Sprintf(`"ready": true, "models": [{"path": "/models", "digest": %q, "signer": "CN=%%s \"a\"\n"}, {"path": "/lora", "digest": %q}]`, first, second))
	require.NoError(t, setPodStatus(t.Context(), pod, withAgent(running(true), true)))

	s.AwaitEvent("ModelServing", first+`, signed by "CN=%s \"a\"", at "/models"`)
	s.AwaitEvent("ModelServing", second)
	recorded := revision(1)
	s.AwaitObject(recorded, func(c *assert.CollectT) { assert.Len(c, recorded.Status.Models, 2) })
	assert.Nil(t, recorded.Status.RecordedSince)
	assertAtRest(s, server)

	s.Delete(server)
	s.AwaitEvent("ModelRetired", first)
	s.AwaitEvent("ModelRetired", second)
}

func TestUnverifiedTimeIsRecordedThoughItsPodIsDeletedWhileNoStatusCanBeWritten(t *testing.T) {
	s := newSpace(t)
	server, pod, say := serveWithAgent(s, func(server *v1alpha1.ModelServer) {
		server.Spec.Proxy.Enabled, server.Spec.ContinuousValidation.CutConnections = new(false), new(false)
	})
	say(`"ready": true, ` + verified("1"))
	require.NoError(t, setPodStatus(t.Context(), pod, withAgent(running(true), true)))
	s.AwaitReady(server)

	operator.setHook(s, func(r *http.Request) int {
		return map[bool]int{true: http.StatusConflict}[strings.HasSuffix(r.URL.Path, "/modelservers/llm/status")]
	})
	failedAt := time.Now().Unix()
	say(fmt.Sprintf(`"spoiled": true, "failedAt": %d, %s`, failedAt, verified("1")))
	revoked := withAgent(running(false), false)
	revoked.ContainerStatuses = []corev1.ContainerStatus{{Name: "server", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	require.NoError(t, setPodStatus(t.Context(), pod, revoked))
	s.AwaitGone(pod.DeepCopy())
	operator.setHook(s, nil)

	s.AwaitObject(server, func(c *assert.CollectT) {
		require.Len(c, server.Status.Record, 2)
		entry := server.Status.Record[1]
		assert.True(c, entry.Unverified)
		assert.Equal(c, failedAt, entry.From.Unix())
		assert.NotNil(c, entry.Until)
	})
	s.AwaitEvent("ServingUnverified", `"/models"`)
	assertAtRest(s, server)
}

func TestWhatAReleasedControllerStoredBecomesTheRecord(t *testing.T) {
	s := newSpace(t)
	server, pod, say := serveWithAgent(s)
	say(`"ready": true, ` + verified("2"))
	require.NoError(t, setPodStatus(t.Context(), pod, withAgent(running(true), true)))
	s.AwaitReady(server)
	assertAtRest(s, server)

	released, stored := as(s, kube.ControllerUser).Client.Status(), revision(1)
	require.NoError(t, s.Refresh(stored))
	first, second := "sha256:"+strings.Repeat("1", 64), "sha256:"+strings.Repeat("2", 64)
	stored.Status.Models = kube.Parse[v1alpha1.ModelServerRevisionStatus](t, fmt.Sprintf(`{"models": [
		{"path": "/models", "digest": %q, "signer": "release", "servedFrom": "2026-03-01T00:00:00Z", "servedUntil": "2026-03-02T00:00:00Z"},
		{"path": "/models", "digest": %q, "servedFrom": "2026-03-02T00:00:00Z"}]}`, first, second)).Models
	require.NoError(t, released.Update(t.Context(), stored))
	assertAtRest(s, server)
	require.NoError(t, s.Refresh(server))
	server.Status.Record, server.Status.RecordedSince = nil, nil
	require.NoError(t, released.Update(t.Context(), server))

	s.AwaitObject(server, func(c *assert.CollectT) {
		entries, err := json.Marshal(server.Status.Record)
		require.NoError(c, err)
		assert.JSONEq(c, fmt.Sprintf(`[
			{"path": "/models", "digest": %q, "signer": "release", "from": "2026-03-01T00:00:00Z", "until": "2026-03-02T00:00:00Z"},
			{"path": "/models", "digest": %q, "from": "2026-03-02T00:00:00Z"}]`, first, second), string(entries))
	})
	assertAtRest(s, server)
}

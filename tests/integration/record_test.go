//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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

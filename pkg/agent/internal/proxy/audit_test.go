package proxy_test

import (
	"fmt"
	"net"
	"net/http"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// forges claims a digest wherever a reply has room for one.
func forges(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Modelkeel-Digest", "forged")
	w.WriteHeader(http.StatusEarlyHints)
	w.Header().Set("Connection", "Modelkeel-Digest")
	w.Header().Set("Trailer", "Modelkeel-Digest")
	fmt.Fprint(w, "fine")
}

// digestsOfReply returns each mention of the header in a whole reply.
func (r *rig) digestsOfReply() []string {
	reply := readUntil(r.send("GET / HTTP/1.1\r\nHost: llm\r\nModelkeel-Digest: forged\r\nConnection: close\r\n\r\n"), "the connection's end")
	require.Contains(r, reply, "fine")
	return regexp.MustCompile(`Modelkeel-Digest[^\r]*`).FindAllString(reply, -1)
}

func TestTheDigestHeaderIsFromThePodThatAnswered(t *testing.T) {
	on := agentapi.Proxy{DigestHeader: true}
	stable, canary, off := newRig(t, on, forges), newRig(t, on, forges), newRig(t, agentapi.Proxy{}, forges)
	activator := newRig(t, agentapi.Proxy{Activator: &agentapi.Activator{Timeout: time.Hour, MaxWaiting: 1}}, nil)
	stable.digests.Store(&[]string{"sha256:1", "sha256:0"})
	canary.digests.Store(&[]string{"sha256:2"})
	off.digests.Store(&[]string{"sha256:3"})
	activator.Configure(agentapi.Settings{ForwardTo: stable.address})

	assert.Empty(t, off.digestsOfReply())
	assert.Equal(t, []string{"Modelkeel-Digest: sha256:1, sha256:0"}, stable.digestsOfReply())
	assert.Equal(t, []string{"Modelkeel-Digest: sha256:1, sha256:0"}, activator.digestsOfReply())
	stable.Configure(agentapi.Settings{ForwardTo: canary.address, Weight: 100})
	assert.Equal(t, []string{"Modelkeel-Digest: sha256:2"}, stable.digestsOfReply())
	assert.Empty(t, off.log, "the access log is off too")
}

func TestTheAccessLogHasOneLineForARequestAndNothingPrivate(t *testing.T) {
	end := make(chan struct{})
	on := agentapi.Proxy{AccessLog: true}
	stable, canary := newRig(t, on, says("stable")), newRig(t, on, streamUntil(end))
	stable.Configure(agentapi.Settings{ForwardTo: canary.address, Weight: 100})
	canary.digests.Store(&[]string{"sha256:1"})
	conn := stable.send("GET /stream?key=private HTTP/1.1\r\nHost: private\r\nAuthorization: private\r\nX-Request-Id: a\"b\r\nConnection: close\r\n\r\n")
	readUntil(conn, "first")
	canary.digests.Store(&[]string{"sha256:2"})
	close(end)
	readUntil(conn, "the connection's end")
	assert.Regexp(t, `^{"time":"[^"]+","level":"INFO","msg":"request","requestId":"a\\"b","method":"GET","path":"/stream",`+
		`"status":200,"outcome":"2xx","durationSeconds":[\d.e-]+,"digests":\["sha256:1","sha256:2"\]}\n$`, <-canary.log)
	assert.Empty(t, stable.log)

	relayed := canary.send("private\r\n\r\n")
	require.NoError(t, relayed.(*net.TCPConn).CloseWrite())
	assert.Regexp(t, `"msg":"connection","outcome":"relayed","durationSeconds":[\d.e-]+,"digests":\["sha256:2"\]}`, <-canary.log)
}

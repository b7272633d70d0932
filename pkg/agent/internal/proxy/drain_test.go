package proxy_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

func (r *rig) drain(ctx context.Context, podIsStopping bool) <-chan struct{} {
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		r.Drain(ctx, func() bool { return podIsStopping })
	}()
	return drained
}

func (r *rig) tellsClientsToReconnect() bool {
	conn := r.send("GET /health HTTP/1.1\r\nHost: llm\r\n\r\n")
	defer conn.Close()
	return strings.Contains(readUntil(conn, "\r\n\r\n"), "Connection: close")
}

func TestADrainEndsAfterTheLastRequest(t *testing.T) {
	t.Parallel()
	end := make(chan struct{})
	r := newRig(t, agentapi.Proxy{DrainTimeout: time.Hour}, streamUntil(end))
	stream := r.send(getStream)
	readUntil(stream, "first")
	drained := r.drain(t.Context(), true)
	r.await("the drain to begin", r.tellsClientsToReconnect)
	select {
	case <-drained:
		t.Fatal("the drain did not wait for the stream")
	case <-time.After(agentapi.StopDelay + time.Second):
	}
	close(end)
	assert.Contains(t, readUntil(stream, "0\r\n\r\n"), "last")
	select {
	case <-drained:
		t.Fatal("the drain did not wait for the client's next request")
	case <-time.After(100 * time.Millisecond):
	}
	_, err := io.WriteString(stream, "GET / HTTP/1.1\r\nHost: llm\r\n\r\n")
	assert.NoError(t, err)
	assert.Contains(t, readUntil(stream, "\r\n\r\n"), "200 OK", "the stream's header could not tell its client to reconnect")
	<-drained
	assert.Contains(t, r.post(t.Context(), "/", ""), "connection refused")
}

func TestADrainDoesNotWaitPastItsTimeoutOrForAPodThatCannotServe(t *testing.T) {
	for name, config := range map[string]agentapi.Proxy{
		"timeout": {DrainTimeout: 100 * time.Millisecond}, "hung": {DrainTimeout: time.Hour, HangTimeout: 100 * time.Millisecond}, "revoked": {DrainTimeout: time.Hour},
	} {
		r := newRig(t, config, streamUntil(nil))
		readUntil(r.send(getStream), "first")
		r.SetOpen(name != "revoked")
		select {
		case <-r.drain(t.Context(), true):
		case <-time.After(patience):
			t.Error(name)
		}
	}
}

func TestADrainTakesNewConnectionsForItsStopDelay(t *testing.T) {
	t.Parallel()
	r := newRig(t, agentapi.Proxy{DrainTimeout: time.Hour, StopDelay: time.Hour}, says("fine"))
	select {
	case <-r.drain(t.Context(), true):
		t.Fatal("the drain has ended")
	case <-time.After(agentapi.StopDelay + time.Second):
	}
	assert.Equal(t, "200 fine", r.post(t.Context(), "/", ""))
}

func TestAStrayCallOfTheHookHasNoLastingEffect(t *testing.T) {
	r := newRig(t, agentapi.Proxy{DrainTimeout: time.Hour}, says("fine"))
	ctx, hangUp := context.WithCancel(t.Context())
	drained := r.drain(ctx, false)
	r.await("the drain to begin", r.tellsClientsToReconnect)
	hangUp()
	<-drained
	assert.False(t, r.tellsClientsToReconnect())
	assert.Equal(t, "200 fine", r.post(t.Context(), "/", ""))
}

func TestAnIdleClientOfHTTP2IsSentAwayAfterADrain(t *testing.T) {
	r := newRig(t, agentapi.Proxy{DrainTimeout: time.Millisecond}, nil)
	conn := r.send(http2.ClientPreface)
	frames := http2.NewFramer(conn, conn)
	require.NoError(t, frames.WriteSettings())
	frame, err := frames.ReadFrame()
	require.NoError(t, err)
	<-r.drain(t.Context(), true)
	for frame.Header().Type != http2.FrameGoAway {
		frame, err = frames.ReadFrame()
		require.NoError(t, err)
	}
}

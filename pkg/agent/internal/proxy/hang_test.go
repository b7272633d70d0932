package proxy_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

const hangTimeout = time.Second

func TestSilenceIsAHangUntilAByteComes(t *testing.T) {
	t.Parallel()
	end := make(chan struct{})
	r := newRig(t, agentapi.Proxy{HangTimeout: hangTimeout}, streamUntil(end))
	readUntil(r.send(getStream), "first")
	r.await("the hang, though health checks are answered", func() bool { return r.post(t.Context(), "/health", "") == "200" && r.Hung() })
	close(end)
	r.await("the recovery", func() bool { return !r.Hung() })
}

func TestTheClockOfAHangGoesOnWhenClientsGiveUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, agentapi.Proxy{HangTimeout: hangTimeout}, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	giveUp := func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), hangTimeout/5)
		defer cancel()
		r.post(ctx, "/", "")
		r.awaitInFlight(0)
		return r.Hung()
	}
	giveUp()
	assert.Never(t, r.Hung, hangTimeout*3/2, 10*time.Millisecond, "nobody waits")
	r.await("the hang", giveUp)
}

func TestASlowStreamASlowUploadAndASlowReaderAreNoHang(t *testing.T) {
	t.Parallel()
	var rigs []*rig
	for request, server := range map[string]http.HandlerFunc{
		"POST / HTTP/1.1\r\nHost: llm\r\nContent-Length: 10\r\n\r\nhalf": says(""),
		"GET /reader HTTP/1.1\r\nHost: llm\r\n\r\n":                      func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, zeros{}) },
		getStream: func(w http.ResponseWriter, r *http.Request) {
			for tick := time.Tick(hangTimeout / 10); r.Context().Err() == nil; <-tick {
				fmt.Fprint(w, "token")
				_ = http.NewResponseController(w).Flush()
			}
		},
	} {
		r := newRig(t, agentapi.Proxy{HangTimeout: hangTimeout}, server)
		r.send(request)
		r.awaitInFlight(1)
		rigs = append(rigs, r)
	}
	assert.Never(t, func() bool { return slices.ContainsFunc(rigs, (*rig).Hung) }, 2*hangTimeout, 10*time.Millisecond)
}

// repeating streams an event ten times in each timeout.
func repeating(event string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for tick := time.Tick(hangTimeout / 10); r.Context().Err() == nil; <-tick {
			fmt.Fprint(w, event)
			_ = http.NewResponseController(w).Flush()
		}
	}
}

// stuckEngine answers what a server's HTTP layer can, and leaves every other request waiting.
func stuckEngine(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	switch {
	case r.URL.Path == "/v1/models":
		_, _ = io.CopyN(w, zeros{}, 100_000)
	case r.URL.Path == "/tokenize":
	case r.URL.Path == "/working":
		repeating("data: token\n\n")(w, r)
	case string(body) == "wrong key":
		http.Error(w, "no", http.StatusUnauthorized)
	case string(body) == "overloaded":
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: {}\n\ndata: {\"error\": 1}\n\n")
	case string(body) == "comments":
		repeating(":\n\n")(w, r)
	default:
		<-r.Context().Done()
	}
}

func TestNothingThatTheHTTPLayerAnswersHidesAHang(t *testing.T) {
	t.Parallel()
	for name, other := range map[string][2]string{
		"a poll": {"/v1/models", ""}, "a call of /tokenize": {"/tokenize", "{}"}, "a 401": {"/", "wrong key"}, "an error in a stream": {"/", "overloaded"},
	} {
		for _, patient := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ", patient ", patient), func(t *testing.T) {
				t.Parallel()
				r := newRig(t, agentapi.Proxy{HangTimeout: hangTimeout}, stuckEngine)
				if patient {
					r.postLater("comments")
				}
				r.await("the hang", func() bool {
					if !patient {
						ctx, cancel := context.WithTimeout(t.Context(), hangTimeout/5)
						defer cancel()
						r.post(ctx, "/", "{}")
					}
					r.post(t.Context(), other[0], other[1])
					return r.Hung()
				})
				r.post(t.Context(), other[0], other[1])
				assert.True(t, r.Hung())
			})
		}
	}
}

func TestARequestThatIsQueuedBehindWorkOnAnotherPathIsNoHang(t *testing.T) {
	t.Parallel()
	r := newRig(t, agentapi.Proxy{HangTimeout: hangTimeout}, stuckEngine)
	work := r.send("POST /working HTTP/1.1\r\nHost: llm\r\nContent-Length: 2\r\n\r\n{}")
	readUntil(work, "token")
	r.postLater("{}")
	assert.Never(t, r.Hung, 2*hangTimeout, 10*time.Millisecond)
	assert.NoError(t, work.Close())
	r.await("the hang", r.Hung)
}

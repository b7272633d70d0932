//go:build e2e

package bench

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/internal/test/engine"
	"github.com/modelkeel/modelkeel/internal/test/workload"
)

const (
	chatPath = "/v1/chat/completions"
	// keyHeader carries a request's best hash key. Every way gets it, and only HAProxy's hashing reads it.
	keyHeader = "X-Hash-Key"
)

// sample is what a client saw of one request.
type sample struct {
	engine.Report
	sent       time.Time
	firstToken time.Duration
}

// newGateway returns a client with a pool of keep-alive connections.
func newGateway() *http.Client {
	return &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}, Timeout: time.Minute}
}

// play sends the clients' requests until they run out or sending is done, and waits for the replies that have been asked for.
func play(sending context.Context, tb testing.TB, url string, clients []workload.Client) (samples []sample) {
	tb.Helper()
	gateway := newGateway()
	defer gateway.CloseIdleConnections()
	var mutex sync.Mutex
	var running sync.WaitGroup
	for _, client := range clients {
		running.Go(func() {
			via := gateway
			if client.OwnConnection {
				via = newGateway()
				defer via.CloseIdleConnections()
			}
			pause := client.Start
			for _, request := range client.Requests {
				select {
				case <-time.After(pause + request.Think):
					pause = 0
				case <-sending.Done():
					return
				}
				got, err := streamChat(tb.Context(), via, url, request)
				if !assert.NoError(tb, err) {
					return
				}
				mutex.Lock()
				samples = append(samples, got)
				mutex.Unlock()
			}
		})
	}
	running.Wait()
	return samples
}

func streamChat(ctx context.Context, via *http.Client, url string, chat workload.Request) (sample, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+chatPath, bytes.NewReader(chat.Body()))
	if err != nil {
		return sample{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(keyHeader, chat.Key)
	got := sample{sent: time.Now()}
	response, err := via.Do(request)
	if err != nil {
		return got, err
	}
	defer response.Body.Close()
	events := bufio.NewReader(response.Body)
	first, err := events.ReadBytes('\n')
	got.firstToken = time.Since(got.sent)
	if response.StatusCode != http.StatusOK {
		return got, fmt.Errorf("%s: %s", response.Status, first)
	}
	if err != nil {
		return got, err
	}
	rest, err := io.ReadAll(events)
	if err != nil {
		return got, err
	}
	if !bytes.HasSuffix(rest, []byte("data: [DONE]\n\n")) {
		return got, fmt.Errorf("the reply does not end in [DONE]: %s", rest)
	}
	err = json.Unmarshal(bytes.TrimPrefix(first, []byte("data: ")), &got.Report)
	return got, err
}

// score is one way's result on one workload. The times are to the first token, in milliseconds.
type score struct {
	mean, median, p95 float64
	// hitRate is the share of the prompts' tokens that came from a cache.
	hitRate float64
}

func scoreOf(samples []sample) score {
	var times []float64
	var sum float64
	var cached, all int
	for _, s := range samples {
		times = append(times, milliseconds(s.firstToken))
		sum, cached, all = sum+milliseconds(s.firstToken), cached+s.CachedTokens, all+s.PromptTokens
	}
	slices.Sort(times)
	return score{median: median(times), mean: sum / float64(len(times)), p95: times[len(times)*95/100], hitRate: float64(cached) / float64(all)}
}

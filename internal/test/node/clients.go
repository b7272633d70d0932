package node

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Begin sends a request over a new connection, with an API key unless that is empty. It returns a response that has the status 200.
func Begin(ctx context.Context, method, url, body, key string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	response, err := Patient.Do(request)
	if err != nil || response.StatusCode == http.StatusOK {
		return response, err
	}
	defer response.Body.Close()
	reason, _ := io.ReadAll(response.Body)
	return nil, fmt.Errorf("%s: %s", response.Status, reason)
}

// Send is [Begin], and returns the whole body.
func Send(ctx context.Context, method, url, body, key string) (string, error) {
	response, err := Begin(ctx, method, url, body, key)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return string(answer), err
}

// Clients starts a client in each period, whether or not the earlier ones have an answer. Each gives up after its patience.
// That lasts for 5,000 clients or five minutes at most. The function that it returns ends all, and says how many have succeeded.
func (s *Space) Clients(period, patience time.Duration, send func(context.Context) error) (stop func() int) {
	ctx, cancel := context.WithTimeout(s.Context(), 5*time.Minute)
	var succeeded atomic.Int32
	var done sync.WaitGroup
	done.Go(func() {
		pace := time.Tick(period)
		for left := 5000; left > 0 && ctx.Err() == nil; left-- {
			done.Go(func() {
				ctx, giveUp := context.WithTimeout(ctx, patience)
				defer giveUp()
				if send(ctx) == nil {
					succeeded.Add(1)
				}
			})
			<-pace
		}
	})
	s.Cleanup(done.Wait)
	return func() int {
		cancel()
		done.Wait()
		return int(succeeded.Load())
	}
}

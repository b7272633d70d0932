package fetcher

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// publishPeriod is how often the figures change. Each change is a write to the ModelServer's status.
const publishPeriod = 10 * time.Second

// status is what the fetcher tells the controller.
type status struct {
	podUID string
	log    *slog.Logger

	mu sync.Mutex
	// current is up to date, and published is what it was at the last period.
	current, published agentapi.FetchStatus
	// gained is how many bytes have come in this period, and attemptGained how many in the latest attempt.
	gained, attemptGained int64
	// counting is false until the first count of an attempt, which has the bytes of earlier attempts.
	counting bool
	// failure stays while the next attempt runs, until that gets further than the one before.
	failure  *agentapi.ModelVerdict
	failedAt int64
}

func newStatus(podUID string, log *slog.Logger) *status { return &status{podUID: podUID, log: log} }

func (s *status) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// begin starts on a model.
func (s *status) begin(path string) {
	s.update(func() {
		s.current = agentapi.FetchStatus{Path: path, ProgressTime: s.current.ProgressTime}
		s.published, s.failure, s.failedAt, s.gained, s.counting = s.current, nil, 0, 0, false
	})
}

// wait makes progress only when the pod that is waited for does.
func (s *status) wait(progress bool) {
	s.update(func() {
		s.current.Waiting = true
		if progress {
			s.current.ProgressTime = time.Now().Unix()
		}
	})
}

// hash counts as progress, since a large model in a cache takes long to check. What is checked again after a failure does not.
func (s *status) hash() (progress bool) {
	s.update(func() {
		if progress = s.failure == nil; progress {
			s.current.ProgressTime = time.Now().Unix()
		}
	})
	return progress
}

func (s *status) stopWaiting() {
	s.update(func() { s.current.Waiting, s.attemptGained = false, 0 })
}

func (s *status) count(done, total int64) (progress bool) {
	s.update(func() {
		if gain := done - s.current.DoneBytes; s.counting && gain > 0 {
			s.gained, s.attemptGained = s.gained+gain, s.attemptGained+gain
			// Downloading a bad file once more is no progress.
			if s.failure != nil && done > s.failedAt {
				s.failure, s.published.ProgressTime = nil, time.Now().Unix()
			}
			if progress = s.failure == nil; progress {
				s.current.ProgressTime = time.Now().Unix()
			}
		}
		s.current.DoneBytes, s.current.TotalBytes, s.counting = done, total, true
	})
	return progress
}

func (s *status) fail(failure agentapi.ModelVerdict) {
	s.log.Warn("the fetch failed, and will be tried again", "model", failure.Path, "error", failure.Message)
	s.update(func() {
		s.failure, s.failedAt, s.counting = &failure, s.current.DoneBytes, false
		if failure.Fault == agentapi.FaultTampered && s.attemptGained > 0 {
			s.failedAt = s.current.TotalBytes // Only the end of a fetch can show that a bad file is good now.
		}
	})
}

// hasDownloaded reports whether the latest attempt has downloaded any of the model.
func (s *status) hasDownloaded() (yes bool) {
	s.update(func() { yes = s.attemptGained > 0 })
	return yes
}

func (s *status) publishPeriodically(ctx context.Context) {
	for tick := time.Tick(publishPeriod); ; {
		select {
		case <-tick:
			s.publish()
		case <-ctx.Done():
			return
		}
	}
}

func (s *status) publish() {
	s.update(func() {
		s.current.BytesPerSecond, s.gained = s.gained/int64(publishPeriod.Seconds()), 0
		s.published = s.current
		if s.failure == nil {
			s.log.Info("fetching", "status", s.published)
		}
	})
}

func (s *status) verdict() agentapi.Verdict {
	v := agentapi.Verdict{PodUID: s.podUID}
	s.update(func() {
		v.Fetch = s.published
		if s.failure != nil {
			v.Models = []agentapi.ModelVerdict{*s.failure}
		}
	})
	return v
}

func (s *status) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+agentapi.PathVerdict, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(s.verdict()) // It fails only if the client has gone.
	})
	return mux
}

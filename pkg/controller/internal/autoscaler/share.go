package autoscaler

import (
	"context"
	"io"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/safehttp"
)

// What one namespace may have under way. Beyond that its calls wait for one another, and for nobody else's.
const (
	scrapesAtOnce = 256
	// Bodies over smallBody are what costs memory and processor time.
	largeBodiesAtOnce = 2
	smallBody         = 128 << 10
)

// share is one namespace's part of the controller.
type share struct {
	scrapes, largeBodies *semaphore.Weighted
	users                int
}

type shares struct {
	mu          sync.Mutex
	byNamespace map[string]*share
}

// of returns a namespace's share, which is forgotten when its last user is done.
func (s *shares) of(namespace string) (_ *share, done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byNamespace == nil {
		s.byNamespace = map[string]*share{}
	}
	own := s.byNamespace[namespace]
	if own == nil {
		own = &share{scrapes: semaphore.NewWeighted(scrapesAtOnce), largeBodies: semaphore.NewWeighted(largeBodiesAtOnce)}
		s.byNamespace[namespace] = own
	}
	own.users++
	return own, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if own.users--; own.users == 0 {
			delete(s.byNamespace, namespace)
		}
	}
}

// meter returns the body, which fails beyond limit and is read beyond smallBody only in turn. done gives up the turn.
func (s *share) meter(ctx context.Context, body io.Reader, limit int) (_ io.Reader, done func()) {
	read, hasTurn := 0, false
	metered := readerFunc(func(p []byte) (int, error) {
		if read > smallBody && !hasTurn {
			if err := s.largeBodies.Acquire(ctx, 1); err != nil {
				return 0, err
			}
			hasTurn = true
		}
		n, err := body.Read(p)
		if read += n; read > limit {
			return 0, safehttp.TooLargeError(limit)
		}
		return n, err
	})
	return metered, func() {
		if hasTurn {
			s.largeBodies.Release(1)
		}
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

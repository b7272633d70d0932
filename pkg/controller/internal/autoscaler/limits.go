package autoscaler

import (
	"context"
	"io"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube/safehttp"
)

// The limits of one namespace. Beyond them its calls wait for one another, and never for another namespace's.
const (
	maxConcurrentScrapes = 256
	// Only response bodies over largeBodyBytes cost much memory and processor time.
	maxConcurrentLargeBodies = 2
	largeBodyBytes           = 128 << 10
)

// namespaceLimiter enforces the limits of one namespace.
type namespaceLimiter struct {
	scrapes, largeBodies *semaphore.Weighted
	users                int
}

type namespaceLimiters struct {
	mu          sync.Mutex
	byNamespace map[string]*namespaceLimiter
}

// acquire returns a namespace's limiter, which is dropped when its last user has released it.
func (l *namespaceLimiters) acquire(namespace string) (_ *namespaceLimiter, release func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byNamespace == nil {
		l.byNamespace = map[string]*namespaceLimiter{}
	}
	limiter := l.byNamespace[namespace]
	if limiter == nil {
		limiter = &namespaceLimiter{scrapes: semaphore.NewWeighted(maxConcurrentScrapes), largeBodies: semaphore.NewWeighted(maxConcurrentLargeBodies)}
		l.byNamespace[namespace] = limiter
	}
	limiter.users++
	return limiter, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		limiter.users--
		if limiter.users == 0 {
			delete(l.byNamespace, namespace)
		}
	}
}

// limitBody returns a reader that fails beyond maxBytes. Beyond largeBodyBytes it waits
// for one of the namespace's slots for large bodies, and keeps the slot until release is called.
func (l *namespaceLimiter) limitBody(ctx context.Context, body io.Reader, maxBytes int) (_ io.Reader, release func()) {
	read, hasSlot := 0, false
	limited := readerFunc(func(p []byte) (int, error) {
		if read > largeBodyBytes && !hasSlot {
			if err := l.largeBodies.Acquire(ctx, 1); err != nil {
				return 0, err
			}
			hasSlot = true
		}
		n, err := body.Read(p)
		read += n
		if read > maxBytes {
			return 0, safehttp.TooLargeError(maxBytes)
		}
		return n, err
	})
	return limited, func() {
		if hasSlot {
			l.largeBodies.Release(1)
		}
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

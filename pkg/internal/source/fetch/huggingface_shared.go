package fetch

import (
	"context"
	"errors"
	"sync"
)

// sharedCall gives the result of one call to all who ask for it, and keeps it unless it is an error.
//
// The call goes on when a caller's attempt is given up as stalled, so it must have time limits of its own.
// That is how a HEAD gets the time of HF_HUB_ETAG_TIMEOUT, though it is made within a download.
type sharedCall[T any] struct {
	mu      sync.Mutex
	current *runningCall[T]
}

type runningCall[T any] struct {
	cancel context.CancelFunc
	// done is closed once result and err are set.
	done   chan struct{}
	result *T
	err    error
}

// get starts call, unless one is running or has succeeded.
func (s *sharedCall[T]) get(ctx context.Context, call func(context.Context) (*T, error)) (*T, error) {
	running := s.join(ctx, call)
	select {
	case <-running.done:
		// An error stays until a caller has seen it. Otherwise callers that are between two attempts would wait for ever.
		if running.err != nil {
			s.drop(running)
		}
		return running.result, running.err
	case <-ctx.Done():
	}
	if errors.Is(context.Cause(ctx), errStalled) {
		return nil, transientError{error: errPending}
	}
	if s.peek() == nil {
		s.drop(running) // Any other caller gets a transient error, and starts it again.
	}
	return nil, transientError{error: context.Cause(ctx)}
}

func (s *sharedCall[T]) join(ctx context.Context, call func(context.Context) (*T, error)) *runningCall[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		running := &runningCall[T]{cancel: cancel, done: make(chan struct{})}
		s.current = running
		go func() {
			defer cancel()
			defer close(running.done)
			running.result, running.err = call(ctx)
		}()
	}
	return s.current
}

func (s *sharedCall[T]) drop(running *runningCall[T]) {
	running.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == running {
		s.current = nil
	}
}

// peek returns the result that is kept, or nil.
func (s *sharedCall[T]) peek() *T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.kept()
}

// forget makes the next get call again, unless the result has been replaced already.
func (s *sharedCall[T]) forget(stale *T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kept() == stale {
		s.current = nil
	}
}

// kept needs the lock.
func (s *sharedCall[T]) kept() *T {
	if s.current == nil {
		return nil
	}
	select {
	case <-s.current.done:
		return s.current.result
	default:
		return nil
	}
}

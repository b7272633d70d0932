package cache

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// waitingLock is a file in a version's meta folder. Each pod that waits for the version holds a shared flock on it.
const waitingLock = "waiting.lock"

const lockPoll = 200 * time.Millisecond

// Patience is how long a fetch may at first make no progress while another pod waits. Tests shorten it.
var Patience = 30 * time.Second

// ErrOutwaited is the cause with which a fetch gives way to a pod that waits.
var ErrOutwaited = errors.New("the source sends nothing, so another pod that waits for the cache tries its own source first")

// awaitTurn takes a version's lock once it is free. It calls waiting at each attempt that fails, and tells whether the holder has made progress since the last.
func awaitTurn(ctx context.Context, root *os.Root, version agentapi.Version, lock *os.File, waiting func(progress bool)) error {
	if held, err := tryLock(lock); held || err != nil {
		return err
	}
	signal, err := openLock(root, version, waitingLock)
	if err != nil {
		return err
	}
	defer signal.Close()
	lastWork := modTime(lock)
	for tick := time.Tick(lockPoll); ; {
		_ = syscall.Flock(int(signal.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) // It fails only while the holder looks, and is tried again.
		work := modTime(lock)
		waiting(!work.Equal(lastWork)) // The clocks of two nodes are never compared.
		lastWork = work
		select {
		case <-tick:
		case <-ctx.Done():
			return ctx.Err()
		}
		if held, err := tryLock(lock); held || err != nil {
			return err
		}
	}
}

func modTime(f *os.File) time.Time {
	info, err := f.Stat()
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// Work shows the pods that wait whether this one makes progress, which it reports by calling worked.
// The context ends with [ErrOutwaited] if it has made none for patience while a pod waits. Call stop before [Locked.Close].
func (v *Locked) Work(ctx context.Context, patience time.Duration) (_ context.Context, worked, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var progress atomic.Bool
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for lastWork, tick := time.Now(), time.Tick(min(time.Second, patience/4)); ; {
			select {
			case <-tick:
			case <-ctx.Done():
				return
			}
			if progress.Swap(false) {
				lastWork, _ = time.Now(), markUsed(v.lock) // Without the mark the others only look stalled.
			} else if time.Since(lastWork) >= patience && isShared(v.Root, v.Version, waitingLock) {
				cancel(ErrOutwaited)
			}
		}
	}()
	return ctx, func() { progress.Store(true) }, func() {
		cancel(nil)
		<-stopped
	}
}

package agent

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A job that yields less than stallBytes in stallTime is a failed check.
const (
	stallBytes = 1 << 20
	stallTime  = 30 * time.Second
)

// job is one scan or reading, under way beside the monitor's loop.
type job struct {
	// path is what the job reads.
	path string
	// advanced is when it last got somewhere. It is nil while the job waits for its lane.
	advanced atomic.Pointer[time.Time]
	bytes    int64
}

func (j *job) advance() {
	j.advanced.Store(new(time.Now()))
	j.bytes = 0
}

func (j *job) read(bytes int64) {
	if j.bytes += bytes; j.bytes >= stallBytes {
		j.advance()
	}
}

func (j *job) stalled(now time.Time) bool {
	last := j.advanced.Load()
	return last != nil && now.Sub(*last) >= stallTime
}

// lane bounds how many files are read at once, across all models.
type lane chan struct{}

type lanes struct {
	// changes is for the first check and for files that changed. It is wide enough that a few
	// large files do not hold up a small one, even on one core.
	changes lane
	// rounds is for the later full checks, which must not slow the server.
	rounds lane
}

func newLanes() lanes {
	return lanes{changes: make(lane, max(4, runtime.GOMAXPROCS(0))), rounds: make(lane, 1)}
}

// cpuTimeOf runs work and returns the processor time that it took. Time spent
// waiting for the storage is left out, since it costs the server nothing.
func cpuTimeOf(work func()) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, after unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &before) // This clock always exists.
	work()
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &after)
	return time.Duration(after.Nano() - before.Nano())
}

package monitor

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// A job that reads less than stallBytes in stallTime is a failed check.
const (
	stallBytes = 1 << 20
	stallTime  = 30 * time.Second
)

// jobs runs a monitor's scans and hashes beside its loop. Only that loop may use it.
type jobs struct {
	lanes   *lanes
	running map[*job]struct{}
	// inLane counts the jobs that run in each lane or wait for it.
	inLane map[lane]int
	// finished delivers, for each job that has ended, the function that takes in its result.
	finished chan func()
}

func newJobs(lanes *lanes) jobs {
	return jobs{lanes: lanes, running: map[*job]struct{}{}, inLane: map[lane]int{}, finished: make(chan func())}
}

func (js *jobs) hasRoom(l lane) bool { return js.inLane[l] < cap(l) }

// start runs work in a lane, which may be nil. The function that work returns is delivered to the loop.
func (js *jobs) start(ctx context.Context, path string, l lane, work func(*job) (finish func())) {
	j := &job{}
	j.path.Store(&path)
	js.running[j] = struct{}{}
	js.inLane[l]++
	go func() {
		if l != nil {
			l <- struct{}{}
		}
		j.markProgress()
		finish := work(j)
		if l != nil {
			<-l
		}
		select {
		case <-ctx.Done():
		case js.finished <- func() {
			delete(js.running, j)
			js.inLane[l]--
			finish()
		}:
		}
	}()
}

// stalled returns an error if a job has stalled. It names the first such path, so that the message holds still.
func (js *jobs) stalled() error {
	var first string
	for j := range js.running {
		last, path := j.progressAt.Load(), *j.path.Load()
		if last != nil && time.Since(*last) >= stallTime && (first == "" || path < first) {
			first = path
		}
	}
	if first == "" {
		return nil
	}
	return fmt.Errorf("reading %q yielded less than %d MiB in %v", first, stallBytes>>20, stallTime)
}

// job is one scan, or the hashing of one batch.
type job struct {
	// path is what the job is reading.
	path atomic.Pointer[string]
	// progressAt is when the job last made progress. It is nil while the job waits for its lane.
	progressAt atomic.Pointer[time.Time]
	// bytes counts what the job has read since then.
	bytes atomic.Int64
}

func (j *job) markProgress() {
	j.progressAt.Store(new(time.Now()))
	j.bytes.Store(0)
}

func (j *job) beginFile(path *string) {
	j.path.Store(path)
	j.markProgress()
}

func (j *job) countRead(bytes int64) {
	if j.bytes.Add(bytes) >= stallBytes {
		j.markProgress()
	}
}

// lane is a semaphore that bounds how many files are read at once, across all models.
type lane chan struct{}

type lanes struct {
	byReason [hashReasons]lane
	// helpers is for the further cores that share the shards of one file.
	helpers lane
}

func newLanes() *lanes {
	cores := runtime.GOMAXPROCS(0)
	l := &lanes{helpers: make(lane, cores-1)}
	// Routine checks use one core, so that they do not slow the server.
	l.byReason[routine] = make(lane, 1)
	// The other lanes are wide enough that a few large files do not hold up a small one, even on one core.
	for reason := newAttributes; reason < hashReasons; reason++ {
		l.byReason[reason] = make(lane, max(4, cores))
	}
	return l
}

func (l *lanes) helpersFor(reason hashReason) lane {
	if reason == routine {
		return nil
	}
	return l.helpers
}

// eachPart calls do for the parts of a file until one fails. It uses as many helpers as are free or become so. helpers may be nil.
func eachPart(ctx context.Context, parts int, helpers lane, do func(ctx context.Context, part int) error) error {
	if parts == 1 {
		return do(ctx, 0)
	}
	group, ctx := errgroup.WithContext(ctx)
	own := make(lane, 1)
	for part := 0; part < parts && ctx.Err() == nil; part++ {
		taken := own
		select {
		case own <- struct{}{}:
		case helpers <- struct{}{}:
			taken = helpers
		}
		group.Go(func() error {
			defer func() { <-taken }()
			return do(ctx, part)
		})
	}
	return group.Wait()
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

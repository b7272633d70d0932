package oms

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// task is the hashing of one part of one file, both by their indexes.
type task struct {
	file, part int
	bytes      int64
}

// runTasks does the tasks in parallel until one fails. The largest go first, so that the workers finish together.
func runTasks(ctx context.Context, tasks []task, workers int, progress func(done, total int64),
	do func(ctx context.Context, t task, read func(bytes int64)) error,
) error {
	slices.SortStableFunc(tasks, func(a, b task) int { return cmp.Compare(b.bytes, a.bytes) })
	if workers <= 0 {
		workers = runtime.GOMAXPROCS(0)
	}
	read := progressCounter(tasks, progress)
	var taken atomic.Int64
	group, groupCtx := errgroup.WithContext(ctx)
	for range min(workers, len(tasks)) {
		group.Go(func() error {
			for i := taken.Add(1) - 1; i < int64(len(tasks)) && groupCtx.Err() == nil; i = taken.Add(1) - 1 {
				if err := do(groupCtx, tasks[i], read); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// progressCounter adds up the workers' reads for progress, which may be nil.
func progressCounter(tasks []task, progress func(done, total int64)) func(bytes int64) {
	if progress == nil {
		return nil
	}
	var mu sync.Mutex
	var done, total int64
	for _, t := range tasks {
		total += t.bytes
	}
	progress(0, total)
	return func(bytes int64) {
		mu.Lock()
		defer mu.Unlock()
		done = min(done+bytes, total) // A file may have grown since it was listed.
		progress(done, total)
	}
}

package monitor

import (
	"cmp"
	"context"
	"slices"
)

// hashReason is why a file has to be hashed. A higher reason includes the lower ones.
// Each has a queue and a lane of its own, so that a backlog of one never delays another.
type hashReason uint8

const (
	noHash hashReason = iota
	// routine is for the full check, and for a file that has only a new inode number.
	routine
	// newAttributes is for a file whose content has most likely not changed.
	newAttributes
	// newVersion is for a file whose content is not known.
	newVersion
	// renamedVersion is a newVersion that was just renamed into place.
	renamedVersion
	hashReasons
)

// queueState is a file's place in the [hashQueue].
type queueState struct {
	// reason stays set until the file has been hashed.
	reason hashReason
	// batch is nil unless the file is being hashed.
	batch *batch
}

// batch holds the files that one job hashes.
type batch struct {
	files  []*file
	cancel context.CancelFunc
}

// hashQueue holds the files that have to be hashed.
type hashQueue struct {
	// waiting may also hold files whose reason has changed since. Those are passed over.
	waiting [hashReasons][]*file
	// counts holds how many files have each reason, whether they wait or are being hashed.
	counts [hashReasons]int
}

// add raises a file's reason. A hash that is under way starts again if the content may have changed, or if it
// must now hurry. Otherwise it goes on, so that a stream of changed attributes cannot keep a file from being hashed.
func (q *hashQueue) add(f *file, reason hashReason) {
	if reason > f.reason || reason >= newVersion {
		q.abort(f.batch)
	}
	if reason > f.reason {
		q.setReason(f, reason)
		q.waiting[reason] = append(q.waiting[reason], f)
	}
}

// remove records that a file needs no hash.
func (q *hashQueue) remove(f *file) {
	q.abort(f.batch)
	q.setReason(f, noHash)
}

func (q *hashQueue) setReason(f *file, reason hashReason) {
	q.counts[f.reason]--
	q.counts[reason]++
	f.reason = reason
}

// needed reports whether some file has to be hashed for the given reason or a higher one.
func (q *hashQueue) needed(reason hashReason) bool {
	return slices.ContainsFunc(q.counts[reason:], func(count int) bool { return count > 0 })
}

// next takes the next files that wait for a reason, or returns nil. The full check takes small
// files together, since handing a small file to a job costs more than hashing it.
func (q *hashQueue) next(reason hashReason) *batch {
	const smallFile, maxBatch = 64 << 10, 128
	b := &batch{}
	for len(q.waiting[reason]) > 0 && len(b.files) < maxBatch {
		f := q.waiting[reason][0]
		q.waiting[reason] = q.waiting[reason][1:]
		if f.reason != reason || f.batch != nil {
			continue
		}
		f.batch, b.files = b, append(b.files, f)
		if reason != routine || f.stamp.size > smallFile {
			break
		}
	}
	if len(q.waiting[reason]) == 0 {
		q.waiting[reason] = nil
	}
	if len(b.files) == 0 {
		return nil
	}
	return b
}

// abort ends a batch, which may be nil, and lets its files wait again. Until a result is recorded for them, they keep their reason.
func (q *hashQueue) abort(b *batch) {
	if b == nil {
		return
	}
	b.cancel()
	for _, f := range b.files {
		f.batch = nil
		q.waiting[f.reason] = append(q.waiting[f.reason], f)
	}
	b.files = nil
}

func (q *hashQueue) sortBySize(reason hashReason, largestFirst bool) {
	slices.SortFunc(q.waiting[reason], func(a, b *file) int {
		if largestFirst {
			a, b = b, a
		}
		return cmp.Compare(a.stamp.size, b.stamp.size)
	})
}

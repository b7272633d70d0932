package monitor

import (
	"cmp"
	"context"
	"time"
)

const (
	// scanPeriod is the pause between periodic scans, unless they cost too much for that.
	scanPeriod = time.Second
	// restFactor is how many times a scan's processor time the pause after it lasts. It keeps
	// scans, with their garbage and the full checks of as many small files, under 5% of a core.
	restFactor = 60
	// minRest gathers a burst of events into one scan.
	minRest = 20 * time.Millisecond
	// Without an interval, the pause between full checks is defaultInterval, or pauseFactor times the last check if that is longer.
	defaultInterval = 5 * time.Minute
	pauseFactor     = 20
	// never stands for no deadline: an event or a finished job ends the wait sooner.
	never = time.Hour
)

// schedule says when a monitor's next scan and next full check are due.
type schedule struct {
	scanning bool
	// scanRequested is true if something has happened that a scan should look at. That scan may start at requestedScanAt.
	scanRequested   bool
	requestedScanAt time.Time
	periodicScanAt  time.Time

	inFullCheck bool
	// fullCheckAt is when the next full check is due, or when the current one began.
	fullCheckAt time.Time
	// fullCheckEnded is true if a full check has ended since the last report.
	fullCheckEnded bool
}

// startScanIfDue returns how long it is until a scan may be due. A full check begins with a scan.
func (m *monitor) startScanIfDue(ctx context.Context, now time.Time) time.Duration {
	if m.scanning {
		return never
	}
	if m.inFullCheck && (m.ledger.leftInFullCheck == 0 || m.scanErr != nil) {
		pause := cmp.Or(m.config.Interval, max(defaultInterval, pauseFactor*now.Sub(m.fullCheckAt)))
		m.inFullCheck, m.fullCheckAt = false, now.Add(pause)
	}
	due := now.Add(never)
	consider := func(applies bool, at time.Time) {
		if applies && at.Before(due) {
			due = at
		}
	}
	consider(!m.inFullCheck, m.fullCheckAt)
	consider(m.scanRequested, m.requestedScanAt)
	// Until the server may start, a model that arrives is seen at once, whatever the settings.
	consider(m.config.Watch || m.isStarting(), m.periodicScanAt)
	if due.After(now) {
		return due.Sub(now)
	}
	m.startScan(ctx, !m.inFullCheck && !m.fullCheckAt.After(now))
	return never
}

func (m *monitor) startScan(ctx context.Context, beginsFullCheck bool) {
	requested, sig, known, before, began := m.scanRequested, m.signature, m.ledger.files, m.layout, m.ledger.now()
	m.scanning, m.scanRequested = true, false
	if beginsFullCheck {
		m.inFullCheck, m.fullCheckAt = true, time.Now()
	}
	m.jobs.start(ctx, m.storage.model.Path, nil, func(j *job) func() {
		var result scanResult
		cost := cpuTimeOf(func() { result = m.storage.scan(ctx, sig, known, before, j) })
		return func() {
			m.scanning, m.periodicScanAt = false, time.Now().Add(max(restFactor*cost, scanPeriod))
			if requested {
				// A stream of requests gets half of a core at most.
				m.requestedScanAt = time.Now().Add(max(cost, minRest))
			}
			m.finishScan(result, began, beginsFullCheck)
		}
	})
}

// startHashes fills each lane with the files that wait for it.
func (m *monitor) startHashes(ctx context.Context) {
	if m.signature == nil || m.scanErr != nil {
		return
	}
	for reason := routine; reason < hashReasons; reason++ {
		for m.jobs.hasRoom(m.jobs.lanes.byReason[reason]) {
			b := m.ledger.queue.next(reason)
			if b == nil {
				break
			}
			m.startHash(ctx, b, reason)
		}
	}
}

// startHash hashes a batch's files one after another. It stops at a failure, in order to report that at once.
func (m *monitor) startHash(ctx context.Context, b *batch, reason hashReason) {
	sig, files, began := m.signature, b.files, m.ledger.now()
	sizes := make([]int64, len(files))
	for i, f := range files {
		sizes[i] = f.verifiedSize
	}
	batchCtx, cancel := context.WithCancel(ctx)
	b.cancel = cancel
	m.jobs.start(ctx, files[0].entry.Path, m.jobs.lanes.byReason[reason], func(j *job) func() {
		results := make([]hashResult, 0, len(files))
		for i, f := range files {
			j.beginFile(&f.entry.Path)
			var watch inodeWatch
			if reason == renamedVersion {
				watch = m.storage.watchRenamed(f.entry.Path)
			}
			results = append(results, m.storage.hash(batchCtx, sig, *f.entry, sizes[i], j, m.jobs.lanes.helpersFor(reason)))
			results[i].watch = watch
			if results[i].err != nil {
				break
			}
		}
		return func() {
			if batchCtx.Err() != nil {
				return // The batch was aborted, and its files are waiting again.
			}
			m.ledger.queue.abort(b)
			for i, h := range results {
				m.finishHash(files[i], h, began)
			}
		}
	})
}

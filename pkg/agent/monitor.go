package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/modelkeel/modelkeel/pkg/internal/agentconfig"
	"github.com/modelkeel/modelkeel/pkg/internal/verdict"
)

const (
	// scanPeriod is the pause between scans, unless they cost too much for that.
	scanPeriod = time.Second
	// restFactor is how many times its own cost a scan is followed by rest. It keeps
	// scans, with their garbage and the full checks of as many small files, under 5% of a core.
	restFactor = 60
	// minRest gathers a burst of events into one scan.
	minRest = 20 * time.Millisecond
)

// monitor keeps one model under watch. Its loop owns all state and never
// touches the storage: scans and readings run as jobs, which hand a function
// back to the loop. So neither a long full check nor a hung read delays a verdict.
//
// A failure is reported as soon as it is known. A pass is reported only by a
// scan that finds every file as it was when its hash matched.
type monitor struct {
	source *source
	config agentconfig.Config
	lanes  lanes
	// started is closed once all of the pod's models have verified.
	started <-chan struct{}
	report  func(finding)
	hold    holder

	files   *ledger
	watches *watches
	signed  *signed
	// listed is what the last complete scan found. It is never changed.
	listed []listed
	// scanErr is why the last scan failed.
	scanErr error
	// passing is true if the last report was a pass.
	passing bool
	// excused is true if a failure since the last pass was put down to a new signature.
	excused bool
	// seen holds the versions that the last scan went by; trustedSignature, that of the last pass.
	seen             struct{ signature, signer stamp }
	trustedSignature stamp

	jobs     map[*job]struct{}
	finished chan func()
	// These count the jobs under way, by kind.
	scanning, readingDoubted, readingOwed int

	// scanAsked is true if something has happened that a scan should look at.
	scanAsked bool
	// askedScanAt is the earliest time for such a scan; periodicScanAt, for the next without cause.
	askedScanAt, periodicScanAt time.Time
	// inRound is true during a full check, and roundAt is when the next begins.
	inRound bool
	roundAt time.Time
	// roundEnded is true if a full check has ended since the last report.
	roundEnded bool
}

func newMonitor(s *source, config agentconfig.Config, lanes lanes, started <-chan struct{}, report func(finding), hold func(bool)) *monitor {
	return &monitor{
		source: s, config: config, lanes: lanes, started: started, report: report,
		hold:  holder{enabled: len(config.Gates) > 0 && config.Continuous && config.FailureThreshold == 1, tell: hold},
		files: newLedger(), jobs: map[*job]struct{}{}, finished: make(chan func()),
	}
}

// run returns when ctx ends, or when there is nothing more to check. It closes the watches, which may be nil.
func (m *monitor) run(ctx context.Context, watches *watches) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var events <-chan fsnotify.Event
	var overflows <-chan error
	if m.watches = watches; watches != nil {
		defer watches.Close()
		events, overflows = watches.Events, watches.Errors
	}
	alarm, watchdog := time.NewTimer(0), time.NewTicker(time.Second)
	defer alarm.Stop()
	defer watchdog.Stop()
	for m.config.Continuous || m.starting() {
		alarm.Reset(min(m.updateHold(time.Now()), m.startJobs(ctx, time.Now())))
		select {
		case <-ctx.Done():
			return
		case finish := <-m.finished:
			finish()
		case event := <-events:
			m.notice(event)
		case <-overflows:
			m.scanAsked = true
		case <-watchdog.C:
			m.reportStall()
			// Neither of these is a change of the model, so they count without `watch` too.
			m.scanAsked = m.scanAsked || m.source.signer.version() != m.seen.signer || m.signed != nil && m.signed.expired()
		case <-alarm.C:
		}
	}
}

func (m *monitor) starting() bool {
	select {
	case <-m.started:
		return false
	default:
		return true
	}
}

// notice takes in an inotify event. A write to a file that is not signed is
// dropped: its creation was looked at, and a busy log file must not cause scans.
func (m *monitor) notice(event fsnotify.Event) {
	f := m.files.byPath[event.Name]
	switch {
	case event.Op&^(fsnotify.Write|fsnotify.Chmod) != 0:
		m.scanAsked = true
		m.hold.unscanned = m.hold.unscanned || f != nil || event.Name == m.source.model.Path
	case m.signed != nil && event.Name == m.signed.path:
		m.scanAsked = true
	case f != nil && event.Has(fsnotify.Write):
		m.files.doubtContent(f)
	case f != nil:
		m.files.doubt(f)
	}
}

// startJobs starts all that is due, and returns how long it is until more may be.
func (m *monitor) startJobs(ctx context.Context, now time.Time) time.Duration {
	if m.inRound && m.scanning == 0 && (m.files.owed == 0 || m.scanErr != nil) {
		m.inRound, m.roundAt = false, now.Add(m.config.Interval)
	}
	if m.scanErr == nil && m.signed != nil {
		m.startReadings(ctx)
	}
	due := now.Add(time.Hour)
	if !m.inRound {
		due = m.roundAt
	}
	// Until the server may start, a model that arrives is seen at once, whatever the settings.
	if (m.config.Watch || m.starting()) && m.periodicScanAt.Before(due) {
		due = m.periodicScanAt
	}
	if m.scanAsked && m.askedScanAt.Before(due) {
		due = m.askedScanAt
	}
	if m.scanning == 0 && !due.After(now) {
		m.startScan(ctx, !m.inRound && !m.roundAt.After(now))
	}
	if m.scanning > 0 {
		return time.Hour
	}
	return due.Sub(now)
}

// start runs work beside the loop, in its lane if it has one. What work returns is run in the loop.
func (m *monitor) start(ctx context.Context, path string, lane lane, count *int, work func(*job) (finish func())) {
	j := &job{}
	j.path.Store(&path)
	m.jobs[j] = struct{}{}
	*count++
	go func() {
		if lane != nil {
			lane <- struct{}{}
		}
		j.advance()
		finish := work(j)
		if lane != nil {
			<-lane
		}
		select {
		case <-ctx.Done():
		case m.finished <- func() {
			delete(m.jobs, j)
			*count--
			if ctx.Err() == nil {
				finish()
			}
		}:
		}
	}()
}

func (m *monitor) startScan(ctx context.Context, beginsRound bool) {
	asked, sig, before := m.scanAsked, m.signed, m.listed
	m.scanAsked = false
	m.hold.scanning, m.hold.unscanned = m.hold.unscanned, false
	m.inRound = m.inRound || beginsRound
	m.start(ctx, m.source.model.Path, nil, &m.scanning, func(j *job) func() {
		var l listing
		cost := cpuTimeOf(func() { l = m.source.scan(ctx, sig, before, m.watches, j) })
		return func() {
			now, rest := time.Now(), restFactor*cost
			m.periodicScanAt = now.Add(max(rest, scanPeriod))
			if asked {
				m.askedScanAt = now.Add(max(rest, minRest))
			}
			m.scanned(l, beginsRound)
		}
	})
}

func (m *monitor) scanned(l listing, beginsRound bool) {
	m.signed, m.scanErr = l.signed, l.err
	m.seen.signature, m.seen.signer = l.signature, l.signer
	m.hold.scanning = false
	if l.err != nil {
		if !m.excuse(l.resigned) {
			m.fail(l.err)
		}
		return
	}
	m.listed = l.files
	m.files.list(l.files)
	if beginsRound {
		m.files.beginRound(l.files)
	}
	switch {
	case m.files.review():
		m.fail(m.files.fault())
	case m.files.doubted == 0 && m.stalledJob() == nil:
		m.pass()
	}
}

func (m *monitor) startReadings(ctx context.Context) {
	for m.readingDoubted < cap(m.lanes.changes) {
		f := m.files.nextDoubted()
		if f == nil {
			break
		}
		m.startReading(ctx, []*file{f}, m.lanes.changes, m.lanes.helpers, &m.readingDoubted, m.files.settle)
	}
	if m.readingOwed == 0 {
		if batch := m.files.nextOwed(); len(batch) > 0 {
			m.startReading(ctx, batch, m.lanes.rounds, nil, &m.readingOwed, m.files.settleOwed)
		}
	}
}

// startReading reads the files one after another, and stops at a failure so as to report it at once.
func (m *monitor) startReading(ctx context.Context, batch []*file, lane, helpers lane, count *int, settle func(*file, reading) bool) {
	sig, known := m.signed, make([]listed, len(batch))
	for i, f := range batch {
		if known[i] = f.listed; f.doubted {
			known[i].stamp = stamp{}
		}
	}
	m.start(ctx, known[0].entry.Path, lane, count, func(j *job) func() {
		readings := make([]reading, 0, len(batch))
		for i := range known {
			j.path.Store(&known[i].entry.Path)
			j.advance()
			if readings = append(readings, m.source.read(ctx, sig, known[i].entry, known[i].stamp, j, helpers)); readings[i].err != nil {
				break
			}
		}
		return func() {
			m.files.putBack(batch[len(readings):])
			for i, r := range readings {
				m.settleReading(batch[i], r, settle)
			}
		}
	})
}

func (m *monitor) settleReading(f *file, r reading, settle func(*file, reading) bool) {
	doubted, owed := m.files.doubted, m.files.owed
	if !settle(f, r) {
		return
	}
	roundEnds := owed > 0 && m.files.owed == 0
	m.roundEnded = m.roundEnded || roundEnds
	switch {
	case r.err == nil:
		m.scanAsked = m.scanAsked || roundEnds || doubted > 0 && m.files.doubted == 0
	case m.excuse(r.resigned):
		m.files.doubt(f)
	default:
		m.fail(cmp.Or(m.scanErr, m.files.fault()))
	}
}

// excuse passes over a failure if the signature changed under the check that
// found it: a model that is switched in one step would else be held against
// the signature of the one before. Once only, or a busy attacker could stall the verdict.
func (m *monitor) excuse(resigned bool) bool {
	if !resigned || m.excused {
		return false
	}
	m.excused, m.scanAsked, m.askedScanAt, m.hold.unscanned = true, true, time.Time{}, true
	m.signed = nil // No reading starts until a scan has read the new one.
	return true
}

func (m *monitor) pass() {
	model := verdict.Model{Path: m.source.model.Path, Digest: m.signed.Digest()}
	if expiry := m.signed.Expiry(); !expiry.NotAfter.IsZero() {
		model.Certificate = verdict.Certificate{Subject: fmt.Sprintf("%.200s", expiry.Subject), NotAfter: expiry.NotAfter.Unix()}
	}
	m.report(finding{Model: model, changed: m.files.moved, full: m.roundEnded})
	m.files.trust()
	m.passing, m.excused, m.roundEnded, m.trustedSignature = true, false, false, m.signed.stamp
}

func (m *monitor) fail(err error) {
	model := m.source.explain(err)
	// An outage changes no file. Nor does a signer that goes, or a certificate that runs out.
	distrusted := errors.As(err, new(signerError)) || model.Fault == verdict.Signature && m.files.verified && m.seen.signature == m.trustedSignature
	m.report(finding{Model: model, changed: m.files.moved || model.Fault != verdict.Unreadable && !distrusted})
	m.passing, m.roundEnded = false, false
}

func (m *monitor) stalledJob() *job {
	var first *job
	for j := range m.jobs {
		if j.stalled(time.Now()) && (first == nil || *j.path.Load() < *first.path.Load()) {
			first = j
		}
	}
	return first
}

// reportStall leaves the job running: if the storage returns, the job ends and the model verifies again.
func (m *monitor) reportStall() {
	if j := m.stalledJob(); j != nil {
		stall := fmt.Errorf("reading %q yielded less than %d MiB in %v", *j.path.Load(), stallBytes>>20, stallTime)
		m.fail(cmp.Or(m.scanErr, m.files.fault(), stall))
		m.scanAsked = true
	}
}

package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// updateGrace is how long a model may be incomplete between the steps of an update, such as the removal of a link and its creation.
const updateGrace = 250 * time.Millisecond

// monitor checks one model for as long as the pod runs. Its loop owns all state and never touches
// the storage. Scans and hashes run as jobs, so neither a long hash nor a hung read delays a verdict.
//
// A failure is reported as soon as it is known. A pass is reported only by a scan that finds no version left to hash.
type monitor struct {
	storage *storage
	config  agentapi.Config
	pod     pod
	report  func(checkResult)

	ledger  *ledger
	jobs    jobs
	hold    trafficHold
	former  formerFiles
	folders folders
	schedule

	// signature, versions and scanErr are from the last scan, and layout is from the last complete one.
	signature *signature
	versions  versions
	scanErr   error
	layout    layout
	// listedBy is the signature that the ledger's files are from.
	listedBy *signature
	// earlyEvents came during a scan, for paths that only that scan may know of.
	earlyEvents []event
	switchState switchState
	// outdatedAt is when something last happened that a scan under way may have missed.
	outdatedAt tick

	// passing is true if the last report was a pass, and passedSignature is the signature's stamp at the last pass.
	passing         bool
	passedSignature stamp
	// retriedAt is when a result was last dropped for an update of the model, or 0 if none has been since the last pass.
	retriedAt tick
	// retryDeadline is [updateGrace] after the first of those results.
	retryDeadline time.Time
}

// pod is what a monitor needs of the pod as a whole.
type pod interface {
	// hasVerified reports whether all models have verified since the agent started.
	hasVerified() bool
	// serverMayRun reports whether the server has been allowed to start, in this run of the agent or an earlier one.
	serverMayRun() bool
	// retire has the pod replaced in an orderly way.
	retire(why string)
}

func newMonitor(s *storage, config agentapi.Config, lanes *lanes, pod pod, report func(checkResult), setHold func(bool)) *monitor {
	return &monitor{
		storage: s, config: config, pod: pod, report: report,
		ledger: newLedger(s.model.Path), jobs: newJobs(lanes), hold: newTrafficHold(config, setHold),
	}
}

// run returns when ctx ends, or when there is nothing more to check.
func (m *monitor) run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watcher := m.storage.watcher
	defer watcher.close()
	alarm, watchdog := time.NewTimer(0), time.NewTicker(time.Second)
	defer alarm.Stop()
	defer watchdog.Stop()
	for m.config.Continuous || m.isStarting() {
		m.startHashes(ctx)
		alarm.Reset(min(m.updateHold(time.Now()), m.startScanIfDue(ctx, time.Now())))
		next := func() {}
		select {
		case next = <-m.jobs.finished:
		case <-watchdog.C:
			next = func() { m.checkEverySecond(ctx) }
		case <-watcher.wakeups():
		case <-alarm.C:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return
		}
		// Events come first, since they may outdate a job's result.
		watcher.drain(m.handleEvent)
		next()
	}
}

func (m *monitor) isStarting() bool { return !m.pod.hasVerified() }

func (m *monitor) checkEverySecond(ctx context.Context) {
	m.checkFormerFiles(ctx)
	// The stalled job goes on. If the storage returns, the job ends and the model verifies again.
	if err := m.jobs.stalled(); err != nil {
		m.fail(err)
		m.scanRequested = true
	}
	// Neither of these is a change of the model, so they count without `watch` too.
	if m.storage.signerVersion() != m.versions.signer || m.signature != nil && m.signature.expired() {
		m.scanRequested = true
	}
}

// finishScan takes in a scan that began at the given tick.
func (m *monitor) finishScan(s scanResult, began tick, beginsFullCheck bool) {
	// A scan that began before a retry went by the signature from before the update.
	if began < m.retriedAt || m.mayHaveMetUpdate(s) && m.retry() {
		m.inFullCheck = m.inFullCheck && !beginsFullCheck // The next scan begins it instead.
		return
	}
	earlyEvents := m.earlyEvents
	m.signature, m.versions, m.scanErr, m.earlyEvents = s.signature, s.versions, s.err, nil
	if s.err != nil {
		m.fail(s.err)
		return
	}
	m.layout = s.layout
	if err := m.ledger.recordScan(s.files, began, m.isSwitching()); err != nil {
		m.failForChange(err)
	}
	m.takeDepartures()
	m.recordFolders(s.folders, began)
	m.reviewFormerPaths(s.refilledPath)
	m.listedBy = s.signature
	m.handleEarlyEvents(earlyEvents)
	m.forgetReturnedFiles()
	m.storage.watcher.dropUnused(m.keepsFolderWatch) // Only now is it known which watches are of what has left the model.
	if beginsFullCheck {
		m.ledger.beginFullCheck()
	}
	upToDate := began > m.outdatedAt
	if upToDate && !m.ledger.hasUnhashedVersion() {
		m.switchState = notSwitching
	}
	switch {
	case m.ledger.isFailing() || m.former.fault != nil:
		m.fail(m.ledger.fault())
	case upToDate && m.isHashed() && m.jobs.stalled() == nil:
		m.pass()
	}
}

// isHashed reports whether no hash stands in the way of a pass. New attributes do not keep a model from passing again.
func (m *monitor) isHashed() bool {
	return len(m.ledger.bad) == 0 && !m.ledger.hasUnhashedVersion() && (m.passing || !m.ledger.queue.needed(newAttributes))
}

// finishHash takes in a hash that began at the given tick.
func (m *monitor) finishHash(f *file, h hashResult, began tick) {
	// The hash may have compared one model's file with another's signature.
	doubtful := h.err != nil && (h.signatureReplaced || m.isSwitching() && f.reason < newVersion)
	retrying := m.signature == nil && m.scanErr == nil
	if doubtful && (retrying || m.retry()) {
		m.ledger.recordDoubtfulFailure(f, h.err)
		return
	}
	wasHashed, wasInFullCheck := m.isHashed(), m.ledger.leftInFullCheck > 0
	if err := m.ledger.recordHash(f, h, began); err != nil {
		m.fail(err)
	}
	m.takeDepartures()
	fullCheckEnds := wasInFullCheck && m.ledger.leftInFullCheck == 0
	m.fullCheckEnded = m.fullCheckEnded || fullCheckEnds
	// Only a scan can report the pass.
	if h.err == nil && (fullCheckEnds || !wasHashed && m.isHashed()) {
		m.scanRequested = true
	}
}

// mayHaveMetUpdate reports whether a scan's result may be wrong because the model was being signed again or switched.
// Between its steps, an update may lack a file or the signature, but it has no reason to hold an unsigned file.
func (m *monitor) mayHaveMetUpdate(s scanResult) bool {
	updating := m.passing && (m.isSwitching() || !s.versions.signature.matches(m.passedSignature))
	return s.signatureReplaced || s.err != nil && updating && !errors.Is(s.err, oms.ErrUnsigned)
}

// retry asks for a scan in place of a result that is dropped. It refuses if [updateGrace] has gone by since the first retry
// after the last pass, and it lets running hashes go on. Otherwise a stream of new signatures could put off the verdict.
func (m *monitor) retry() bool {
	if m.retriedAt == 0 {
		m.retryDeadline, m.requestedScanAt = time.Now().Add(updateGrace), time.Time{}
	} else if time.Now().After(m.retryDeadline) {
		return false
	}
	m.retriedAt, m.scanRequested = m.ledger.now(), true
	m.signature = nil // No hash starts until a scan has read the new one.
	return true
}

func (m *monitor) pass() {
	model := agentapi.ModelVerdict{Path: m.storage.model.Path, Digest: m.signature.Digest()}
	model.Signer = cmp.Or(m.storage.model.KnownSigner(), fmt.Sprintf("%.200s", m.signature.Signer()))
	if expiry := m.signature.Expiry(); !expiry.NotAfter.IsZero() {
		model.Certificate = agentapi.Certificate{Subject: fmt.Sprintf("%.200s", expiry.Subject), NotAfter: expiry.NotAfter.Unix()}
	}
	result := checkResult{ModelVerdict: model, changed: m.ledger.changed, full: m.fullCheckEnded, hasFormerFiles: m.hasFormerFiles()}
	result.stamps = fmt.Sprint(m.ledger.recordPass(), " ", m.layout.times)
	m.report(result)
	m.passing, m.retriedAt, m.fullCheckEnded, m.passedSignature = true, 0, false, m.versions.signature
}

// markChanged has any failure count as a change of the model, until a scan that begins after this call passes.
func (m *monitor) markChanged() { m.ledger.changed, m.outdatedAt = true, m.ledger.now() }

// failForChange reports a change that fails the check even if it has been undone since.
func (m *monitor) failForChange(err error) {
	m.markChanged()
	m.fail(err)
}

// fail reports a failed check. A fault that lasts comes before err, so that the message holds still.
func (m *monitor) fail(err error) {
	err = cmp.Or(m.scanErr, m.ledger.fault(), m.former.fault, err)
	model := m.storage.explain(err)
	// An outage changes no file. Nor does a signer that is withdrawn, or a certificate that runs out.
	sameSignature := m.ledger.hasVerified && m.versions.signature.matches(m.passedSignature)
	unchanged := model.Fault == agentapi.FaultUnreadable || errors.As(err, new(agentapi.SignerError)) || model.Fault == agentapi.FaultSignature && sameSignature
	m.report(checkResult{ModelVerdict: model, changed: m.ledger.changed || !unchanged, hasFormerFiles: m.hasFormerFiles()})
	m.passing, m.fullCheckEnded = false, false
}

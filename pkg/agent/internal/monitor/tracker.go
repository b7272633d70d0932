package monitor

import (
	"cmp"
	"context"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// checkResult is what a monitor reports of its model.
type checkResult struct {
	agentapi.ModelVerdict
	// changed is true if a file has changed since the model last verified.
	changed bool
	// full is true if the result ends a check of every byte.
	full bool
	// stamps sums up the sizes and times of the files and folders, if the check passed.
	stamps string
	// hasFormerFiles is true while files or folders that have left the model are watched.
	hasFormerFiles bool
}

// isUnfinished reports whether a model has neither passed nor failed. Its pod is out of service until it has.
func isUnfinished(v agentapi.ModelVerdict) bool { return v.Digest == "" && v.Fault == "" }

// Tracker combines the results of the monitors and of the [mountGuard] into the pod's verdict.
type Tracker struct {
	policy revocationPolicy
	// onlyReports is true if the user wants no failed check to revoke a running server.
	onlyReports bool
	podUID      string
	stateDir    stateDir
	log         *slog.Logger
	// onReadiness is told of each change of readiness, before a probe can learn of it.
	onReadiness func(ready bool)
	published   atomic.Pointer[agentapi.Verdict]

	mu      sync.Mutex
	state   readinessState
	history history
	// checks has the last result of each model's monitor.
	checks []agentapi.ModelVerdict
	// doubts has a verdict for each model at whose path the server may see other files than the monitor does.
	doubts map[int]agentapi.ModelVerdict
	// updated is closed and replaced when the verdict changes.
	updated chan struct{}
}

// NewTracker returns a tracker that takes up the state of the agent's earlier runs. It calls onReadiness with each change of readiness.
func NewTracker(config agentapi.Config, podUID string, log *slog.Logger, onReadiness func(bool)) *Tracker {
	t := &Tracker{
		policy:      revocationPolicy{interval: cmp.Or(config.Interval, defaultInterval), replace: config.Replace},
		onlyReports: config.Continuous && config.FailureThreshold == 0,
		podUID:      podUID,
		stateDir:    stateDir{path: config.StateDir, log: log},
		log:         log,
		onReadiness: onReadiness,
		doubts:      map[int]agentapi.ModelVerdict{},
		updated:     make(chan struct{}),
	}
	if config.Continuous {
		t.policy.threshold = config.FailureThreshold
	}
	t.state = readinessState{serverStarted: t.stateDir.has(markerServerStarted), needsReplacement: t.stateDir.has(markerNeedsReplacement)}
	for _, model := range config.Models {
		t.checks = append(t.checks, agentapi.ModelVerdict{Path: model.Path})
	}
	if len(config.Models) == 0 { // The agent is there only for its proxy.
		t.state = readinessState{verified: true}
		onReadiness(true)
	}
	t.history = history{Models: make([]modelHistory, len(config.Models))}
	loadState(t.stateDir, historyFile, &t.history)
	if slices.ContainsFunc(t.history.Models, func(m modelHistory) bool { return m.HasFormerFiles }) {
		t.history.retire("its agent has restarted, and no longer watches the files that have left its models, which the server may still read")
		saveState(t.stateDir, historyFile, t.history)
	}
	t.published.Store(new(t.currentVerdict()))
	return t
}

// record takes in a result for the model with the given index.
func (t *Tracker) record(model int, result checkResult) {
	t.update(func() {
		past := &t.history.Models[model]
		// The server went on running while the agent was down, and may have loaded a version that nobody has hashed.
		changedWhileDown := !t.state.verified && result.stamps != "" && past.Stamps != "" && past.Stamps != result.stamps
		t.checks[model], past.Stamps, past.HasFormerFiles = result.ModelVerdict, cmp.Or(result.stamps, past.Stamps), result.hasFormerFiles
		if changedWhileDown {
			t.advance(true, true)
		}
		t.advance(result.Fault != "", result.changed)
	})
}

// doubt keeps the pod out of service until [Tracker.endDoubt]. The verdict is an unfinished one.
func (t *Tracker) doubt(model int, v agentapi.ModelVerdict) {
	t.update(func() {
		if t.doubts[model].Fault == "" {
			t.doubts[model] = v
		}
	})
}

// endDoubt says that the server sees a signed model. other is the verdict on it, unless it is the one that the monitor checks.
func (t *Tracker) endDoubt(model int, other agentapi.ModelVerdict) {
	t.update(func() {
		t.history.recordLoaded(model, other)
		if t.doubts[model].Fault == "" {
			delete(t.doubts, model)
		}
		t.advance(false, false)
	})
}

// condemn fails a model's check for good. No repair helps, since only a new pod mounts its volumes anew.
func (t *Tracker) condemn(model int, v agentapi.ModelVerdict) {
	t.update(func() {
		if t.doubts[model].Fault != "" {
			return
		}
		t.doubts[model] = v
		t.advance(true, true)
		if t.onlyReports && t.state.ready() {
			t.history.retire(v.Message)
		} else {
			t.state.needsReplacement = true
		}
	})
}

func (t *Tracker) retire(why string) { t.update(func() { t.history.retire(why) }) }

func (t *Tracker) hasVerified() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.state.verified
}

func (t *Tracker) serverMayRun() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.state.serverStarted
}

// advance moves the state on by one check.
func (t *Tracker) advance(hasFailed, changed bool) {
	o, now := undecided, time.Now()
	if hasFailed {
		o = failed
	} else if len(t.doubts) == 0 && (agentapi.Verdict{Models: t.checks}).Verified() {
		o = passed
	}
	t.state = nextState(t.policy, t.state, o, changed, now)
	if t.state.serverStarted {
		t.history.recordOutcome(o, now)
		for i, check := range t.checks {
			t.history.recordLoaded(i, check)
		}
	}
}

// update makes a change, and then tells the gate, the state folder and the probes of it, in that order.
func (t *Tracker) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	was, pastHistory, before := t.state, t.history.clone(), t.Verdict()
	change()
	after := t.currentVerdict()
	if after.Ready != before.Ready {
		notReady := after // The proxy must have the new digests when it opens.
		notReady.Ready = false
		t.published.Store(&notReady)
		t.onReadiness(after.Ready)
	}
	if t.state.serverStarted && !was.serverStarted {
		t.stateDir.write(markerServerStarted, "")
	}
	if t.state.needsReplacement && !was.needsReplacement {
		t.stateDir.write(markerNeedsReplacement, "")
	}
	if !reflect.DeepEqual(t.history, pastHistory) {
		saveState(t.stateDir, historyFile, t.history)
	}
	if !after.Equal(before) {
		t.publish(after)
	}
}

// publish logs a new verdict, and wakes those who wait for one.
func (t *Tracker) publish(v agentapi.Verdict) {
	t.published.Store(&v)
	level, text := slog.LevelWarn, "out of service"
	switch {
	case t.state.needsReplacement:
		text = "out of service for good: the pod must be replaced"
	case v.Ready && v.Retire != "":
		text = "still in service, but the pod must be replaced: " + v.Retire
	case v.Ready && v.Verified():
		level, text = slog.LevelInfo, "verified"
	case v.Ready:
		text = "check failed; still in service"
	case !t.state.verified:
		text = "not verified yet"
	}
	t.log.Log(context.Background(), level, text, "models", v.Models)
	close(t.updated)
	t.updated = make(chan struct{})
}

// Verdict takes no lock and allocates nothing, since the proxy calls it for each request. Its slices must not be changed.
func (t *Tracker) Verdict() agentapi.Verdict { return *t.published.Load() }

func (t *Tracker) currentVerdict() agentapi.Verdict {
	v := agentapi.Verdict{
		PodUID: t.podUID, Ready: t.state.ready(), NeedsReplacement: t.state.needsReplacement, Models: slices.Clone(t.checks),
		Retire: t.history.Retire, FailedAt: t.history.FailedAt, PassedAt: t.history.PassedAt,
	}
	for i, check := range t.checks {
		doubt, inDoubt := t.doubts[i]
		if inDoubt && (doubt.Fault != "" || check.Fault == "") {
			v.Models[i] = doubt
		}
		if isUnfinished(check) || inDoubt && isUnfinished(doubt) && !t.onlyReports {
			v.Ready = false
		}
		v.Models[i].Earlier = t.history.earlier(i, v.Models[i])
	}
	return v
}

// MayStart reports whether the server may start now.
func (t *Tracker) MayStart() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.state.mayStart() && t.Verdict().Ready
}

// AwaitStart reports whether the server may start before ctx ends.
func (t *Tracker) AwaitStart(ctx context.Context) bool {
	for {
		t.mu.Lock()
		mayStart, updated := t.state.mayStart() && t.Verdict().Ready, t.updated
		t.mu.Unlock()
		if mayStart {
			return true
		}
		select {
		case <-updated:
		case <-ctx.Done():
			return false
		}
	}
}

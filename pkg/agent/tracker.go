package agent

import (
	"context"
	"log/slog"
	"slices"
	"sync"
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
	// stamps sums up the files' stamps if the check passed, unless they are the same as at the pass before.
	stamps string
}

// tracker combines the monitors' results into the pod's verdict.
type tracker struct {
	policy   revocationPolicy
	podUID   string
	stateDir stateDir
	log      *slog.Logger
	// onReadiness is told of each change of readiness, before a probe can learn of it.
	onReadiness func(ready bool)
	// started is closed when all models have verified for the first time.
	started chan struct{}

	mu     sync.Mutex
	state  readinessState
	models []agentapi.ModelVerdict
	// updated is closed and replaced when the verdict changes.
	updated chan struct{}
}

func newTracker(config agentapi.Config, podUID string, log *slog.Logger, onReadiness func(bool)) *tracker {
	t := &tracker{
		policy:      revocationPolicy{interval: config.Interval, replace: config.Replace},
		podUID:      podUID,
		stateDir:    stateDir{path: config.StateDir, log: log},
		log:         log,
		onReadiness: onReadiness,
		started:     make(chan struct{}),
		updated:     make(chan struct{}),
	}
	if config.Continuous {
		t.policy.threshold = config.FailureThreshold
	}
	t.state = readinessState{serverStarted: t.stateDir.has(markerServerStarted), needsReplacement: t.stateDir.has(markerNeedsReplacement)}
	for _, model := range config.Models {
		t.models = append(t.models, agentapi.ModelVerdict{Path: model.Path})
	}
	if len(config.Models) == 0 { // The agent is there only for its proxy.
		t.state = readinessState{verified: true}
		onReadiness(true)
	}
	return t
}

// record takes in a result for the model with the given index.
func (t *tracker) record(model int, result checkResult) {
	t.mu.Lock()
	defer t.mu.Unlock()
	was, before := t.state, t.verdictLocked()
	t.models[model] = result.ModelVerdict

	if result.stamps != "" {
		previous := t.stateDir.swapStamps(model, result.stamps)
		// The server went on running while the agent was down, and may have loaded a version that nobody has hashed.
		if !was.verified && previous != "" && previous != result.stamps {
			t.state = nextState(t.policy, t.state, failed, true, time.Now())
		}
	}
	o := undecided
	if result.Fault != "" {
		o = failed
	} else if t.verdictLocked().Verified() {
		o = passed
	}
	t.state = nextState(t.policy, t.state, o, result.changed, time.Now())

	if t.state.ready() != was.ready() {
		t.onReadiness(t.state.ready())
	}
	if t.state.serverStarted && !was.serverStarted {
		t.stateDir.write(markerServerStarted, "")
	}
	if t.state.needsReplacement && !was.needsReplacement {
		t.stateDir.write(markerNeedsReplacement, "")
	}
	if t.state.verified && !was.verified {
		close(t.started)
	}
	if after := t.verdictLocked(); !after.Equal(before) {
		t.publish(after)
	}
}

// publish logs a new verdict, and wakes those who wait for one.
func (t *tracker) publish(v agentapi.Verdict) {
	level, text := slog.LevelWarn, "out of service"
	switch {
	case t.state.needsReplacement:
		text = "out of service for good: the pod must be replaced"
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

func (t *tracker) verdict() agentapi.Verdict {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.verdictLocked()
}

func (t *tracker) verdictLocked() agentapi.Verdict {
	return agentapi.Verdict{
		PodUID: t.podUID, Ready: t.state.ready(), NeedsReplacement: t.state.needsReplacement, Models: slices.Clone(t.models),
	}
}

// awaitStart reports whether the server may start before ctx ends.
func (t *tracker) awaitStart(ctx context.Context) bool {
	for {
		t.mu.Lock()
		mayStart, updated := t.state.mayStart(), t.updated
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

package agent

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentconfig"
	"github.com/modelkeel/modelkeel/pkg/internal/verdict"
)

// Empty marker files in the state folder carry these two facts over a restart of the agent.
const (
	markerServerStarted    = "released"
	markerNeedsReplacement = "spoiled"
)

// checkResult is what a monitor reports of its model.
type checkResult struct {
	verdict.Model
	// changed is true if a file has changed since the model last verified.
	changed bool
	// full is true if the result ends a check of every byte.
	full bool
}

// tracker combines the monitors' results into the pod's verdict.
type tracker struct {
	policy   revocationPolicy
	podUID   string
	stateDir string
	log      *slog.Logger
	// onReadiness is told of each change of readiness, before a probe can learn of it.
	onReadiness func(ready bool)
	// started is closed when all models have verified for the first time.
	started chan struct{}

	mu     sync.Mutex
	state  readinessState
	models []verdict.Model
	// updated is closed and replaced when the verdict changes.
	updated chan struct{}
}

func newTracker(config agentconfig.Config, podUID string, log *slog.Logger, onReadiness func(bool)) *tracker {
	t := &tracker{
		policy:      revocationPolicy{interval: config.Interval, replace: config.Replace},
		podUID:      podUID,
		stateDir:    config.StateDir,
		log:         log,
		onReadiness: onReadiness,
		started:     make(chan struct{}),
		updated:     make(chan struct{}),
	}
	if config.Continuous {
		t.policy.threshold = config.FailureThreshold
	}
	t.state = readinessState{serverStarted: t.hasMarker(markerServerStarted), needsReplacement: t.hasMarker(markerNeedsReplacement)}
	for _, model := range config.Models {
		t.models = append(t.models, verdict.Model{Path: model.Path})
	}
	return t
}

// record takes in a result for the model with the given index.
func (t *tracker) record(model int, result checkResult) {
	t.mu.Lock()
	defer t.mu.Unlock()
	was, before := t.state, t.verdictLocked()
	t.models[model] = result.Model

	o := undecided
	if result.Fault != "" {
		o = failed
	} else if t.verdictLocked().Verified() {
		o = passed
	}
	t.state = nextState(t.policy, was, o, result.changed, time.Now())

	if t.state.ready() != was.ready() {
		t.onReadiness(t.state.ready())
	}
	if t.state.serverStarted && !was.serverStarted {
		t.writeMarker(markerServerStarted)
	}
	if t.state.needsReplacement && !was.needsReplacement {
		t.writeMarker(markerNeedsReplacement)
	}
	if t.state.verified && !was.verified {
		close(t.started)
	}
	if after := t.verdictLocked(); !after.Equal(before) {
		t.publish(after)
	}
}

// publish logs a new verdict, and wakes those who wait for one.
func (t *tracker) publish(v verdict.Verdict) {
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

func (t *tracker) verdict() verdict.Verdict {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.verdictLocked()
}

func (t *tracker) verdictLocked() verdict.Verdict {
	return verdict.Verdict{
		PodUID: t.podUID, Ready: t.state.ready(), Spoiled: t.state.needsReplacement, Models: slices.Clone(t.models),
	}
}

// await reports whether the state meets a condition before ctx ends.
func (t *tracker) await(ctx context.Context, condition func(readinessState) bool) bool {
	for {
		t.mu.Lock()
		met, updated := condition(t.state), t.updated
		t.mu.Unlock()
		if met {
			return true
		}
		select {
		case <-updated:
		case <-ctx.Done():
			return false
		}
	}
}

// hasMarker errs on the safe side: a marker that cannot be looked for counts as present.
func (t *tracker) hasMarker(name string) bool {
	_, err := os.Stat(filepath.Join(t.stateDir, name))
	return !errors.Is(err, fs.ErrNotExist)
}

func (t *tracker) writeMarker(name string) {
	if err := os.WriteFile(filepath.Join(t.stateDir, name), nil, 0o600); err != nil {
		t.log.Error("cannot write a marker file, so a restart of the agent would forget this state", "marker", name, "error", err)
	}
}

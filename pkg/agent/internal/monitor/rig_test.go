package monitor

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

const (
	interval = time.Minute
	// soon is long enough for a scan, and for the one that confirms it.
	soon = 3 * time.Second
)

func configFor(t *testing.T, m *model.Model) agentapi.Config {
	t.Helper()
	return agentapi.Config{
		StateDir:   t.TempDir(),
		Models:     []agentapi.Model{{Path: m.Dir, Signer: agentapi.Signer{PublicKey: m.Key.Public}}},
		Mounts:     agentapi.Mounts{{Path: filepath.Dir(m.Dir)}},
		Continuous: true, Watch: true, Interval: interval, FailureThreshold: 1,
	}
}

// rig is a monitor on real files and a fake clock. Unless inotify is set, it gets no events, as for another NFS client's changes.
type rig struct {
	*testing.T
	*model.Model
	config  agentapi.Config
	inotify bool
	tracker *Tracker
	// mountedAt is when the agent's container got its volumes, by the real clock.
	mountedAt time.Time
	// stop ends the agent that start has started.
	stop func()

	mu       sync.Mutex
	watchers []*watcher
	// reads counts the hashes that have begun, by file, and bytes what they have read.
	reads  map[string]int
	bytes  int64
	gate   []string
	before func(name string, progress func(int64))
}

func withRig(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		m := model.New(t, filepath.Join(t.TempDir(), "llm"))
		test(t, &rig{T: t, Model: m, config: configFor(t, m), reads: map[string]int{}, stop: func() {}})
	})
}

func (r *rig) start() {
	r.stop()
	ctx, cancel := context.WithCancel(r.Context())
	r.stop = func() { cancel(); synctest.Wait() }
	log := slog.New(slog.DiscardHandler)
	tracker := NewTracker(r.config, "uid", log, func(open bool) { r.tellGate(map[bool]string{true: "open", false: "shut"}[open]) })
	r.tracker, r.watchers = tracker, nil
	lanes := newLanes()
	lanes.helpers = make(lane, 3)
	hold := func(held bool) { r.tellGate(map[bool]string{true: "hold", false: "release"}[held]) }
	start := func(ctx context.Context, _ string, model agentapi.Model, config agentapi.Config, pod pod, report func(checkResult)) {
		go newMonitor(r.newStorage(model, config), config, lanes, pod, report, hold).run(ctx)
	}
	if mount := r.config.Mounts[0]; mount.VolumeRoot+mount.HostPath != "" {
		guard := &mountGuard{
			config: r.config, tracker: tracker, watcher: r.newWatcher(), startedAt: r.mountedAt, setHold: hold, startMonitor: start, mounts: guardedMounts(r.config),
		}
		guard.start(ctx)
	}
	start(ctx, "", r.config.Models[0], r.config, tracker, func(result checkResult) { tracker.record(0, result) })
	r.after(0)
}

func (r *rig) newWatcher() *watcher {
	if !r.inotify {
		return nil
	}
	w := newWatcher(slog.New(slog.DiscardHandler))
	assert.NotNil(r, w)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watchers = append(r.watchers, w)
	return w
}

func (r *rig) newStorage(model agentapi.Model, config agentapi.Config) *storage {
	s := newStorage(model, config, r.newWatcher(), func(bytes int64, _ time.Duration) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.bytes += bytes
	})
	s.checkPart = func(m *oms.Model, ctx context.Context, file oms.Entry, part int, size int64, progress func(int64)) error {
		r.mu.Lock()
		r.reads[file.Name]++
		before := r.before
		r.mu.Unlock()
		if before != nil {
			before(file.Name, progress)
		}
		return m.CheckPart(ctx, file, part, size, progress)
	}
	return s
}

// after lets the monitor read its events, moves the fake clock on, and returns the verdict then.
func (r *rig) after(d time.Duration) agentapi.Verdict {
	r.wake()
	synctest.Wait()
	<-time.After(d)
	synctest.Wait()
	return r.tracker.Verdict()
}

// wake stands in for the goroutine that waits for events, which would stop the fake clock.
func (r *rig) wake() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range r.watchers {
		if len(w.wake) == 0 {
			w.wake <- struct{}{}
		}
	}
}

// silently makes a change whose events the agent does not get, as for one by another NFS client.
func (r *rig) silently(change func()) {
	r.after(0)
	change()
	for _, w := range r.watchers {
		w.drain(func(event) {})
	}
}

// serves reports whether a request would be answered now.
func (r *rig) serves() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	holds := 0
	for _, order := range r.gate {
		holds += map[string]int{"hold": 1, "release": -1}[order]
	}
	return holds == 0 && r.tracker.Verdict().Ready
}

func (r *rig) tellGate(order string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.gate = append(r.gate, order)
}

// expectGate checks what the gate has been told since the last call.
func (r *rig) expectGate(d time.Duration, orders ...string) {
	r.Helper()
	r.after(d)
	r.mu.Lock()
	defer r.mu.Unlock()
	require.Equal(r, orders, r.gate)
	r.gate = nil
}

func (r *rig) beforeRead(hook func(name string, progress func(int64))) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.before = hook
}

// slowDown has each later hash take so long before it opens its file.
func (r *rig) slowDown(d time.Duration) {
	r.beforeRead(func(_ string, progress func(int64)) { slowly(r.Context(), d, progress) })
}

// slowly takes a while over a read, and makes progress all along.
func slowly(ctx context.Context, d time.Duration, progress func(int64)) {
	for range d / time.Second {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
			progress(stallBytes)
		}
	}
}

func (r *rig) expectReady(d time.Duration) {
	r.Helper()
	v := r.after(d)
	require.True(r, v.Ready && v.Verified(), "%+v", v)
}

func (r *rig) expectFault(d time.Duration, ready bool, fault agentapi.Fault, says string) {
	r.Helper()
	v := r.after(d)
	require.Equal(r, fault, v.Models[0].Fault, "%+v", v)
	assert.Contains(r, v.Models[0].Message, says)
	assert.Equal(r, ready, v.Ready)
}

// expectReplacement checks that the model verifies, and that the pod stays out of service all the same.
func (r *rig) expectReplacement(d time.Duration) {
	r.Helper()
	v := r.after(d)
	require.True(r, v.Verified() && v.NeedsReplacement && !v.Ready, "%+v", v)
}

// renameOnto puts a new file at a path, from a folder that the agent does not watch.
func (r *rig) renameOnto(path, content string) {
	r.Helper()
	staged := filepath.Join(r.config.StateDir, "staged")
	require.NoError(r, os.WriteFile(staged, []byte(content), 0o644))
	require.NoError(r, os.Rename(staged, path))
}

// point makes or switches a link in one step, from a folder that the agent does not watch.
func (r *rig) point(link, target string) {
	r.Helper()
	staged := filepath.Join(r.config.StateDir, "staged")
	require.NoError(r, os.Symlink(target, staged))
	require.NoError(r, os.Rename(staged, link))
}

package agent

import (
	"context"
	"log/slog"
	"slices"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/gate"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// startMonitors does not offer to wait for them: one may be stuck in a read of dead storage.
func startMonitors(ctx context.Context, config agentapi.Config, tracker *tracker, hold *gate.Hold, metrics *metrics, log *slog.Logger) {
	if len(config.Models) == 0 {
		return
	}
	watcherIf := func(wanted bool) (w *watcher) {
		if wanted {
			w = newWatcher(log)
			go w.signalEvents()
		}
		return w
	}
	lanes := newLanes()
	// path is the model's in the spec, even if its files are in a new folder.
	start := func(ctx context.Context, path string, model agentapi.Model, config agentapi.Config, pod pod, report func(checkResult)) {
		storage := newStorage(model, config, watcherIf(config.Continuous && config.Watch), metrics.hashed(path))
		go newMonitor(storage, config, lanes, pod, report, hold.Set).run(ctx)
	}

	guard := &mountGuard{config: config, tracker: tracker, startedAt: processStart(), setHold: hold.Set, startMonitor: start, mounts: guardedMounts(config)}
	// A node has few inotify instances, and the table of mounts is enough for a volume that is mounted whole.
	guard.watcher = watcherIf(slices.ContainsFunc(guard.mounts, func(m *guardedMount) bool { return m.VolumeRoot != "" || m.HostPath != "" }))
	guard.start(ctx)
	for i, model := range config.Models {
		observe := metrics.observer(model.Path)
		start(ctx, model.Path, model, config, tracker, func(result checkResult) {
			tracker.record(i, result)
			result.ModelVerdict = tracker.verdict().Models[i] // The guard of the mounts may overrule the monitor.
			observe(result)
		})
	}
}

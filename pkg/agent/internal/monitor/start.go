// Package monitor checks a pod's models for as long as the pod runs, and decides whether the pod may serve.
//
// [Start] runs one monitor for each model (monitor.go), and a guard of the mounts (mount_guard.go).
// They report to the [Tracker], which has the pod's verdict.
package monitor

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// Start checks the models until ctx ends. It calls setHold with true when traffic must wait for a hash, and once with false for each such call.
// It does not offer to wait for the checks' end: one may be stuck in a read of dead storage.
func Start(ctx context.Context, config agentapi.Config, tracker *Tracker, setHold func(held bool), registry prometheus.Registerer) {
	if len(config.Models) == 0 {
		return
	}
	watcherIf := func(wanted bool) (w *watcher) {
		if wanted {
			w = newWatcher(tracker.log)
			go w.signalEvents()
		}
		return w
	}
	lanes, metrics := newLanes(), newMetrics(registry)
	// path is the model's in the spec, even if its files are in a new folder.
	start := func(ctx context.Context, path string, model agentapi.Model, config agentapi.Config, pod pod, report func(checkResult)) {
		storage := newStorage(model, config, watcherIf(config.Continuous && config.Watch), metrics.hashed(path))
		go newMonitor(storage, config, lanes, pod, report, setHold).run(ctx)
	}

	guard := &mountGuard{config: config, tracker: tracker, startedAt: processStart(), setHold: setHold, startMonitor: start, mounts: guardedMounts(config)}
	// A node has few inotify instances, and the table of mounts is enough for a volume that is mounted whole.
	guard.watcher = watcherIf(slices.ContainsFunc(guard.mounts, func(m *guardedMount) bool { return m.VolumeRoot != "" || m.HostPath != "" }))
	guard.start(ctx)
	for i, model := range config.Models {
		observe := metrics.observer(model.Path)
		start(ctx, model.Path, model, config, tracker, func(result checkResult) {
			tracker.record(i, result)
			result.ModelVerdict = tracker.Verdict().Models[i] // The guard of the mounts may overrule the monitor.
			observe(result)
		})
	}
}

package agent

import (
	"context"
	"log/slog"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/gate"
)

// startMonitors does not offer to wait for them: one may be stuck in a read of dead storage.
func startMonitors(ctx context.Context, config agentapi.Config, tracker *tracker, hold *gate.Hold, metrics *metrics, log *slog.Logger) {
	lanes := newLanes()
	for i, model := range config.Models {
		var w *watcher
		if config.Continuous && config.Watch {
			w = newWatcher(log)
			go w.signalEvents()
		}
		storage, observe := newStorage(model, config, w, metrics.hashed(model.Path)), metrics.observer(model.Path)
		go newMonitor(storage, config, lanes, tracker.started, func(result checkResult) {
			observe(result)
			tracker.record(i, result)
		}, hold.Set).run(ctx)
	}
}

package agent

import (
	"context"
	"log/slog"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// pinPeriod is how often the agent looks for a pin that is not stored yet. The kubelet updates the file.
const pinPeriod = 50 * time.Millisecond

// awaitPins gives each model that has a pin what the pin says. It waits until the controller has stored them all, or ctx ends.
func awaitPins(ctx context.Context, models []agentapi.Model, log *slog.Logger) (stored bool) {
	tick := time.Tick(pinPeriod)
	for i, model := range models {
		if model.PinFile == "" {
			continue
		}
		pin, stored := model.LoadPin()
		if !stored {
			log.Info("waiting for the controller to pin the fetched model", "model", model.Path)
		}
		for ; !stored; pin, stored = model.LoadPin() {
			select {
			case <-tick:
			case <-ctx.Done():
				return false
			}
		}
		models[i] = model.PinnedTo(pin)
	}
	return true
}

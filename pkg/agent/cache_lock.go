package agent

import (
	"log/slog"
	"os"
	"syscall"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// lockCachedModels holds a shared flock on each model in a cache, so that no fetcher drops it to make room.
// It does not wait for the locks, since the storage may hang. A version is kept for an hour after its fetch anyway.
func lockCachedModels(models []agentapi.Model, log *slog.Logger) (release func()) {
	released := make(chan struct{})
	for _, model := range models {
		if model.InUseLock == "" {
			continue
		}
		go func() {
			f, err := os.OpenFile(model.InUseLock, os.O_RDONLY|syscall.O_NONBLOCK, 0)
			if err == nil {
				defer f.Close()
				err = syscall.Flock(int(f.Fd()), syscall.LOCK_SH)
			}
			if err != nil {
				log.Warn("cannot mark the model as in use, so the cache may drop it", "model", model.Path, "error", err)
			}
			<-released
		}()
	}
	return func() { close(released) }
}

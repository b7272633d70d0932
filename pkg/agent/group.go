package agent

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/gate"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/group"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/monitor"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// LeaderWorkerSet's webhook sets these in every container.
const (
	envLeaderAddress = "LWS_LEADER_ADDRESS"
	envWorkerIndex   = "LWS_WORKER_INDEX"
)

// openness lets requests in while the pod's models and its group both allow that.
type openness struct {
	mu            sync.Mutex
	models, group bool
	set           func(open bool)
}

func (o *openness) setModels(ready bool) { o.change(&o.models, ready) }
func (o *openness) setGroup(agreed bool) { o.change(&o.group, agreed) }

func (o *openness) change(part *bool, to bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	was := o.models && o.group
	*part = to
	if is := o.models && o.group; is != was {
		o.set(is)
	}
}

// groupPod is what a pod's group acts on.
type groupPod struct {
	tracker *monitor.Tracker
	proxy   *podProxy
	open    *openness
	// ownHold is set for the pod's own models, and trafficHold for those of the whole group.
	ownHold, trafficHold *gate.Hold
}

// startGroup returns nil for a pod that is in no group.
func startGroup(ctx context.Context, config agentapi.Config, pod groupPod, log *slog.Logger) *group.Group {
	if config.Group == nil {
		return nil
	}
	index, _ := strconv.Atoi(os.Getenv(envWorkerIndex)) // Without the variables no name resolves, and the verdict says so.
	_ = os.Remove(filepath.Join(config.StateDir, markerStopping))
	return group.Start(ctx, group.Options{
		Group: *config.Group, LeaderName: os.Getenv(envLeaderAddress), Index: index, PodUID: pod.tracker.Verdict().PodUID,
		Port: config.Port, StateDir: config.StateDir, Log: log, SetOpen: pod.open.setGroup, SetHeld: pod.trafficHold.Set,
		Own: func() group.Own {
			// The hold is read first: it ends only after the verdict has the hash's result.
			held, v := pod.ownHold.IsSet(), pod.tracker.Verdict()
			_, err := os.Stat(filepath.Join(config.StateDir, markerStopping))
			own := group.Own{Ready: v.Ready, MayStart: pod.tracker.MayStart(), Spoiled: v.NeedsReplacement, Held: held, Stopping: err == nil, Retire: v.Retire}
			for _, model := range v.Models {
				own.Digests = append(own.Digests, model.Digest)
			}
			return own
		},
		Drain: func(ctx context.Context) {
			if pod.proxy != nil {
				pod.proxy.Drain(ctx, func() bool { return true })
			}
		},
	})
}

package monitor

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// checkNewFolder has the models verified in the folder that a mount's way now leads to, for as long as the pod runs.
func (g *mountGuard) checkNewFolder(ctx context.Context, m *guardedMount) {
	mount, replaced := m.Mount, describeMount(m.Mount)+" leads to new files, which only a new pod mounts"
	if len(m.models) == 0 {
		g.tracker.retire(replaced)
	}
	if len(m.models) == 1 && !agentapi.Contains(mount.Path, g.config.Models[m.models[0]].Path) {
		g.checkInnerMount(ctx, m, replaced)
		return
	}
	for i, index := range m.models {
		model, config, ok := movedTo(m.way.End, mount, g.config.Models[index], g.config)
		if !ok {
			g.condemn(m, leadsAway)
			return
		}
		pod, pause := &newFolderPod{Tracker: g.tracker}, m.pauses[i]
		g.startMonitor(ctx, g.config.Models[index].Path, model, config, pod, func(result checkResult) {
			switch {
			case result.Fault != "":
				g.tracker.condemn(index, g.verdictOn(index, mount, "leads to new files that do not verify: "+findingOf(result.Message)))
				pause.end()
			case isUnfinished(result.ModelVerdict):
				g.tracker.doubt(index, unfinishedCheck(g.config.Models[index].Path))
			default:
				pod.verified.Store(true)
				g.tracker.retire(replaced)
				g.resume(index, pause, result.ModelVerdict)
			}
		})
	}
}

// checkInnerMount is for a mount inside a model, such as a key of a ConfigMap. Whatever the model ignores
// may change. For a file that only the kubelet writes, one hash is enough, since the next update is another switch.
func (g *mountGuard) checkInnerMount(ctx context.Context, m *guardedMount, replaced string) {
	model := g.config.Models[m.models[0]]
	name := strings.TrimPrefix(m.Path, model.Path+"/")
	signed, _, err := newStorage(model, g.config, nil, nil).loadSignature(nil)
	switch {
	case err == nil && signed.Ignores(name):
		m.state = mountSettled
	case err == nil && m.Projected && signed.Check(ctx, oms.Entry{Name: name, Path: m.way.End}, nil) == nil:
		g.tracker.retire(replaced)
	default:
		g.condemn(m, leadsAway)
		return
	}
	g.resume(m.models[0], m.pauses[0], agentapi.ModelVerdict{})
}

// findingOf leaves out a message's advice, which is about the files and not about the pod.
func findingOf(message string) string {
	finding, _, _ := strings.Cut(message, "; ")
	return finding
}

// movedTo returns a model as the server would see it if a mount showed folder, and the settings to check it with.
// It fails if the model is put together from several mounts, since the agent cannot do that for a second folder.
func movedTo(folder string, mount agentapi.Mount, model agentapi.Model, config agentapi.Config) (agentapi.Model, agentapi.Config, bool) {
	inner, _ := config.Mounts.Containing(model.Path)
	hasMountInside := slices.ContainsFunc(config.Mounts, func(m agentapi.Mount) bool {
		return m.Path != mount.Path && agentapi.Contains(mount.Path, m.Path)
	})
	if inner.Path != mount.Path || hasMountInside {
		return model, config, false
	}
	move := func(path string) string {
		if agentapi.Contains(mount.Path, path) {
			return filepath.Join(folder, strings.TrimPrefix(path, mount.Path))
		}
		return path
	}
	model.Path, model.Signature, model.FileSignature = move(model.Path), move(model.Signature), ""

	// A link that leaves the folder would lead elsewhere for the server than it does here.
	mounts := agentapi.Mounts{{Path: mount.VolumeRoot, Hidden: true}, {Path: folder, Projected: mount.Projected}}
	for _, other := range config.Mounts {
		other.Hidden = other.Hidden || other.Path == mount.Path
		mounts = append(mounts, other)
	}
	config.Mounts = mounts
	return model, config, true
}

// newFolderPod is the pod as the monitor of a new folder sees it. Its first check is yet to come.
type newFolderPod struct {
	*Tracker
	verified atomic.Bool
}

func (p *newFolderPod) hasVerified() bool { return p.verified.Load() }

// pause keeps a server from answering until its model's new folder has verified.
// It holds the traffic for up to [maxHold] if it can, and otherwise keeps the pod out of the Service.
type pause struct {
	// stopTimer makes sure that the pause will not take the pod out of the Service later.
	stopTimer func()
	// end lets the traffic go.
	end func()
}

func (g *mountGuard) pause(model int) *pause {
	leave := func() { g.tracker.doubt(model, unfinishedCheck(g.config.Models[model].Path)) }
	if !g.config.CutsConnections() || g.tracker.onlyReports {
		leave()
		return &pause{stopTimer: func() {}, end: func() {}}
	}
	g.setHold(true)
	var timeout sync.Once
	p := &pause{stopTimer: func() { timeout.Do(func() {}) }, end: sync.OnceFunc(func() { g.setHold(false) })}
	time.AfterFunc(maxHold, func() {
		timeout.Do(leave)
		p.end()
	})
	return p
}

// resume ends a pause because the new files are good. signed is as in [Tracker.endDoubt].
func (g *mountGuard) resume(model int, p *pause, signed agentapi.ModelVerdict) {
	p.stopTimer()
	g.tracker.endDoubt(model, signed)
	p.end()
}

package monitor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// blindPeriod is the pause between two looks at a way on which a change may raise no event.
const blindPeriod = 200 * time.Millisecond

// mountGuard makes sure that the server's mounts show what the agent's do. The kubelet resolves a subPath or a hostPath
// again each time that it starts a container, and nothing can keep it from restarting the server. So once a way has led
// elsewhere, the server may have either folder, and the pod serves only while both verify, until it is replaced.
//
// The guard runs for the pod's life whatever the settings are, since without it even the first check would prove nothing.
type mountGuard struct {
	config  agentapi.Config
	tracker *Tracker
	// watcher is nil without inotify.
	watcher *watcher
	// startedAt is a time before the agent's volumes were mounted.
	startedAt time.Time
	setHold   func(held bool)
	// startMonitor checks a model until ctx ends. path is the one in the spec.
	startMonitor func(ctx context.Context, path string, model agentapi.Model, config agentapi.Config, pod pod, report func(checkResult))

	mounts []*guardedMount
	// saved has the ways as the state folder has them, by the mounts' paths.
	saved map[string]way
}

type mountState int

const (
	mountUnseen mountState = iota
	// mountIntact means that the way has always led to the agent's own mount.
	mountIntact
	// mountSwitching means that the way has changed, and the guard has yet to see where it leads.
	mountSwitching
	// mountSwitched means that the way leads to a second folder, which is checked too.
	mountSwitched
	// mountSettled means that no further change of the way matters.
	mountSettled
)

type guardedMount struct {
	agentapi.Mount
	// models are the indexes of the models at, above and below the mount.
	models []int
	state  mountState
	way    way
	// seesEvents is true if every change of the way raises an event. lostEvents is true if the queue has overflowed since the last look.
	seesEvents, lostEvents bool
	// arrivals counts the events of something being put in the place of a step.
	arrivals int
	// deadline is when a way that is being switched must lead somewhere. pauses then has one for each model.
	deadline time.Time
	pauses   []*pause
}

// guardedMounts leaves out the mounts that the kubelet has made itself, since nobody renames those.
func guardedMounts(config agentapi.Config) (mounts []*guardedMount) {
	for _, mount := range config.Mounts {
		m := &guardedMount{Mount: mount}
		for i, model := range config.Models {
			if agentapi.Contains(mount.Path, model.Path) || agentapi.Contains(model.Path, mount.Path) {
				m.models = append(m.models, i)
			}
		}
		if mount.VolumeRoot != "" || len(m.models) > 0 && !mount.Hidden && !mount.Projected {
			mounts = append(mounts, m)
		}
	}
	return mounts
}

// start keeps the server from starting until the guard has seen every way. It must be called before the monitors run.
func (g *mountGuard) start(ctx context.Context) {
	g.saved = map[string]way{}
	loadState(g.tracker.stateDir, waysFile, &g.saved)
	for i, model := range g.config.Models {
		g.tracker.doubt(i, agentapi.ModelVerdict{Path: model.Path})
	}
	go g.run(ctx)
}

func (g *mountGuard) run(ctx context.Context) {
	defer g.watcher.close()
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for released := false; ; {
		due := false
		select {
		case <-alarm.C:
			due = true
		case <-g.watcher.wakeups():
		case <-ctx.Done():
			return
		}
		if changed := g.handleEvents(); !due && !changed {
			continue // The neighbours of a step cause no work.
		}
		period := g.lookAtAll(ctx)
		if g.handleEvents() { // They may have come between a watch and the look at that step.
			period = 0
		}
		if !released && !slices.ContainsFunc(g.mounts, func(m *guardedMount) bool { return m.state == mountUnseen }) {
			released = true
			for i := range g.config.Models {
				g.tracker.endDoubt(i, agentapi.ModelVerdict{})
			}
		}
		alarm.Reset(period)
	}
}

// handleEvents reports whether an event was about a way.
func (g *mountGuard) handleEvents() (changed bool) {
	g.watcher.drain(func(e event) {
		for _, m := range g.mounts {
			switch {
			case e.kind == eventOverflow:
				m.lostEvents, changed = true, true
			case e.kind == eventMoved && e.path == volumeRoot(m.Mount):
				g.condemn(m, renamedVolume)
			case e.kind == eventAttributes && e.path == volumeRoot(m.Mount):
				changed = true // It may have lost its name.
			case e.kind == eventMoved && e.path == m.Path:
				g.condemn(m, "was renamed, and the agent may not list the folders of its volume to see what took its place")
			case (e.kind == eventAppeared || e.kind == eventRemoved) && m.way.has(e.path):
				if e.kind == eventAppeared {
					m.arrivals++
				}
				g.beginSwitch(m)
				changed = true
			}
		}
	})
	return changed
}

// lookAtAll returns the pause until the next look.
func (g *mountGuard) lookAtAll(ctx context.Context) time.Duration {
	period, sources, ways := scanPeriod, mountSources(), maps.Clone(g.saved)
	for _, m := range g.mounts {
		if m.state == mountSettled {
			continue
		}
		g.look(ctx, m, sources)
		if m.state == mountIntact {
			ways[m.Path] = m.way
		}
		if m.state == mountSwitching {
			period = minRest
		} else if !m.seesEvents && m.VolumeRoot != "" {
			period = min(period, blindPeriod)
		}
	}
	if !reflect.DeepEqual(ways, g.saved) {
		g.saved = ways
		saveState(g.tracker.stateDir, waysFile, ways)
	}
	return period
}

// What can become of a mount. Each continues a sentence about it.
const (
	renamedVolume = "is of a volume whose own folder was renamed or replaced on the node"
	leadsAway     = "no longer leads to the files that the agent has mounted"
	changedTwice  = "was replaced more than once"
)

func (g *mountGuard) look(ctx context.Context, m *guardedMount, sources map[string]string) {
	root, watched := volumeRoot(m.Mount), true
	if m.state == mountUnseen {
		g.watcher.watchMoves(root)
	}
	now, err := followWay(m.Mount, func(folder string) { watched = g.watcher.watchNames(folder) && watched })
	for _, step := range now.Steps[min(1, len(now.Steps)):] {
		g.watcher.separateRenames(step.Path)
	}
	now.Source = sources[root]
	leadsNowhere := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ESTALE)
	switch {
	case len(now.Steps) == 0, err != nil && !leadsNowhere && !errors.Is(err, errLeavesVolume) && !errors.Is(err, fs.ErrPermission):
		return // The storage has failed, for the kubelet too. The model's own check reports that.
	case errors.Is(err, errLeavesVolume):
		g.condemn(m, "cannot be followed: "+err.Error())
		return
	case errors.Is(err, fs.ErrPermission):
		// The kubelet passes folders that the agent may not. The table of mounts still tells where the agent's own mount lies.
		g.watcher.watchMoves(m.Path)
		watched = false
		if m.state > mountIntact || sources[m.Path] != filepath.Join(now.Source, subPathOf(m.Mount)) {
			g.condemn(m, fmt.Sprintf("cannot be followed: %v; let the agent's user enter the folders on the way", err))
			return
		}
	}
	if m.state == mountUnseen {
		g.lookFirst(m, now, leadsNowhere)
	} else {
		g.lookAgain(ctx, m, now)
	}
	m.seesEvents, m.lostEvents = watched && isLocal(root), false
}

// lookFirst finds the changes since the agent's volumes were mounted, and since an earlier run of the agent last looked.
func (g *mountGuard) lookFirst(m *guardedMount, now way, leadsNowhere bool) {
	same := !leadsNowhere
	if now.End != "" {
		var err error
		same, err = isSameFile(now.End, m.Path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ESTALE) {
			return
		}
	}
	since := g.startedAt.UnixNano()
	earlier, serverMayHaveIt := g.saved[m.Path]
	serverMayHaveIt = serverMayHaveIt && g.tracker.serverMayRun()
	if serverMayHaveIt {
		since = earlier.Steps[0].Ctime
	}
	switch root := now.Steps[0]; {
	case !same:
		g.condemn(m, leadsAway)
	// The folder above a hostPath is out of sight. A rename moves the ctime, and leaves the mtime.
	case m.HostPath != "" && root.Ctime > since && root.Ctime != root.Mtime && isLocal(root.Path), serverMayHaveIt && now.Source != earlier.Source:
		g.condemn(m, renamedVolume)
	case serverMayHaveIt && (!now.hasSameSteps(earlier, 0) || now.showsRename(earlier, true)):
		g.condemn(m, "was changed while the agent was not running")
	default:
		m.state, m.way = mountIntact, now
	}
}

func (g *mountGuard) lookAgain(ctx context.Context, m *guardedMount, now way) {
	if now.Source != m.way.Source {
		g.condemn(m, renamedVolume)
		return
	}
	// While the agent runs, only a propagated mount gives the root another inode, and the server gets that too.
	switch same := now.hasSameSteps(m.way, 1); {
	case m.state == mountSwitching:
	case same && (!m.seesEvents || m.lostEvents) && now.showsRename(m.way, m.lostEvents), !same && m.state == mountSwitched:
		g.condemn(m, changedTwice)
	case !same, m.state == mountIntact && hasLeft(now, m.Path):
		g.beginSwitch(m)
	default:
		m.way = now
	}
	switch {
	case m.state != mountSwitching:
	case now.End != "":
		m.state, m.way = mountSwitched, now
		g.checkNewFolder(ctx, m)
	case time.Now().After(m.deadline):
		g.condemn(m, leadsAway)
	}
}

// hasLeft reports whether a way is known to lead to other files than a mount shows.
func hasLeft(w way, mountPath string) bool {
	same, err := isSameFile(w.End, mountPath)
	return !same && err == nil
}

// beginSwitch holds the traffic back, since the server may restart at any moment with whatever the way leads to.
func (g *mountGuard) beginSwitch(m *guardedMount) {
	switch {
	case m.arrivals > 1:
		g.condemn(m, changedTwice)
	case m.state != mountIntact:
	case !g.tracker.serverMayRun():
		g.condemn(m, leadsAway)
	default:
		m.state, m.deadline = mountSwitching, time.Now().Add(updateGrace)
		for _, model := range m.models {
			m.pauses = append(m.pauses, g.pause(model))
		}
	}
}

// condemn ends the guard of a mount. what continues a sentence about the mount.
func (g *mountGuard) condemn(m *guardedMount, what string) {
	if m.state == mountSettled {
		return
	}
	m.state = mountSettled
	for _, model := range m.models {
		g.tracker.condemn(model, g.verdictOn(model, m.Mount, what))
	}
	if len(m.models) == 0 { // It has only a signature.
		g.tracker.retire(describeMount(m.Mount) + " " + what)
	}
	for _, p := range m.pauses {
		p.end()
	}
}

func (g *mountGuard) verdictOn(model int, mount agentapi.Mount, what string) agentapi.ModelVerdict {
	return agentapi.ModelVerdict{Path: g.config.Models[model].Path, Fault: agentapi.FaultTampered, Message: fmt.Sprintf(
		"%s %s. The server may get other files than the agent verifies, so only a new pod can serve", describeMount(mount), what)}
}

func describeMount(mount agentapi.Mount) string {
	if subPath := strings.Trim(subPathOf(mount), "/"); subPath != "" {
		return fmt.Sprintf("the subPath %q of the mount at %q", subPath, mount.Path)
	}
	return fmt.Sprintf("the mount at %q", mount.Path)
}

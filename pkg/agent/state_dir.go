package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"
)

// The names of the empty marker files.
const (
	markerServerStarted    = "released"
	markerNeedsReplacement = "spoiled"
	// markerStopping is written by the agent's preStop hook.
	markerStopping = "stopping"
)

// stateDir is the folder that carries the agent's state over a restart of its container.
type stateDir struct {
	path string
	log  *slog.Logger
}

// has errs on the safe side: a marker that cannot be looked for counts as present.
func (d stateDir) has(marker string) bool {
	_, err := os.Stat(filepath.Join(d.path, marker))
	return !errors.Is(err, fs.ErrNotExist)
}

// stoppingSince returns when the pod was told to stop, or the zero time.
func (d stateDir) stoppingSince() time.Time {
	marker, err := os.Stat(filepath.Join(d.path, markerStopping))
	if err != nil {
		return time.Time{}
	}
	return marker.ModTime()
}

// forgetStopping is for a new run of the agent. The hook also runs if only the agent's container is stopped.
func (d stateDir) forgetStopping() { _ = os.Remove(filepath.Join(d.path, markerStopping)) }

func (d stateDir) write(name, content string) {
	if err := os.WriteFile(filepath.Join(d.path, name), []byte(content), 0o600); err != nil {
		d.log.Error("cannot write a state file, so a restart of the agent would forget this state", "file", name, "error", err)
	}
}

// swapStamps stores the digest of a model's stamps, and returns the one that was stored before, if any.
func (d stateDir) swapStamps(model int, stamps string) (previous string) {
	name := fmt.Sprint("stamps-", model)
	stored, _ := os.ReadFile(filepath.Join(d.path, name)) // There is none before the first pass.
	d.write(name, stamps)
	return string(stored)
}

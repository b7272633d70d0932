package monitor

import (
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
)

// The names of the empty marker files.
const (
	markerServerStarted    = "released"
	markerNeedsReplacement = "spoiled"
)

// The names of the files that hold JSON.
const (
	historyFile = "history.json"
	waysFile    = "ways.json"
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

// write replaces a file in one step, since the agent may be killed at any moment.
func (d stateDir) write(name, content string) {
	path := filepath.Join(d.path, name)
	err := os.WriteFile(path+".new", []byte(content), 0o600)
	if err == nil {
		err = os.Rename(path+".new", path)
	}
	if err != nil {
		d.log.Error("cannot write a state file, so a restart of the agent would forget this state", "file", name, "error", err)
	}
}

func saveState[T history | map[string]way](d stateDir, name string, state T) {
	text, _ := json.Marshal(state) // It has only strings and numbers.
	d.write(name, string(text))
}

// loadState leaves state as it is in the agent's first run.
func loadState[T history | map[string]way](d stateDir, name string, state *T) {
	if text, err := os.ReadFile(filepath.Join(d.path, name)); err == nil {
		_ = json.Unmarshal(text, state) // Only saveState writes it.
	}
}

package agent

import (
	"log/slog"
	"sync"

	"github.com/fsnotify/fsnotify"
)

// watches keeps inotify watches on the folders that scans come by. They only
// hasten what the next scan finds anyway, so a failure is logged and no more.
// Only one scan at a time may use it. A nil *watches watches nothing.
type watches struct {
	*fsnotify.Watcher
	// inodes holds the inode that each path was watched at; seen, the paths of the current scan.
	inodes map[string]uint64
	seen   map[string]bool
	warn   func(error)
}

func newWatches(log *slog.Logger) *watches {
	var once sync.Once
	warn := func(err error) {
		once.Do(func() { log.Warn("inotify is not available for all files; scans find their changes", "error", err) })
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		warn(err)
		return nil
	}
	return &watches{Watcher: watcher, inodes: map[string]uint64{}, seen: map[string]bool{}, warn: warn}
}

func (w *watches) beginScan() {
	if w != nil {
		clear(w.seen)
	}
}

func (w *watches) keep(path string) {
	if w == nil || w.seen[path] {
		return
	}
	w.seen[path] = true
	inode := stampAt(path).inode
	if inode == 0 || w.inodes[path] == inode {
		return
	}
	w.inodes[path] = inode
	if err := w.Add(path); err != nil {
		w.warn(err)
	}
}

// dropUnseen drops the watches that a complete scan had no use for.
func (w *watches) dropUnseen() {
	if w == nil {
		return
	}
	for path := range w.inodes {
		if !w.seen[path] {
			delete(w.inodes, path)
			_ = w.Remove(path) // The watch of a deleted folder is gone already.
		}
	}
}

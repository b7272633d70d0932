package agent

import "log/slog"

// watcher watches nothing. The agent runs on Linux, and this file lets the module build on a Mac.
type watcher struct{}

func newWatcher(*slog.Logger) *watcher { return nil }

func (*watcher) close()                   {}
func (*watcher) signalEvents()            {}
func (*watcher) wakeups() <-chan struct{} { return nil }
func (*watcher) watch(string)             {}
func (*watcher) separateRenames(string)   {}
func (*watcher) beginScan()               {}
func (*watcher) dropUnused()              {}
func (*watcher) drain(func(event))        {}

package monitor

import "log/slog"

// watcher watches nothing. The agent runs on Linux, and this file lets the module build on a Mac.
type watcher struct{}

func newWatcher(*slog.Logger) *watcher { return nil }

func (*watcher) close()                      {}
func (*watcher) signalEvents()               {}
func (*watcher) wakeups() <-chan struct{}    { return nil }
func (*watcher) watch(string) int32          { return 0 }
func (*watcher) has(int32) bool              { return false }
func (*watcher) separateRenames(string)      {}
func (*watcher) beginScan()                  {}
func (*watcher) dropUnused(func(int32) bool) {}
func (*watcher) drain(func(event))           {}

func (*watcher) watchNames(string) bool       { return false }
func (*watcher) watchMoves(string)            {}
func (*watcher) watchFile(string, bool) int32 { return 0 }
func (*watcher) keep(int32, bool)             {}
func (*watcher) fateOf(int32) fate            { return fateUnknown }

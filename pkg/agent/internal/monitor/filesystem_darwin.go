package monitor

import "time"

// The agent runs on Linux. These let the module build on a Mac.

func isLocal(string) bool             { return false }
func renumbersInodes(string) bool     { return false }
func mountSources() map[string]string { return nil }
func processStart() time.Time         { return time.Now() }

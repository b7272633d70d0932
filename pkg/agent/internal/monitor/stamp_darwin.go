package monitor

import "syscall"

// The agent runs on Linux. This lets the module build on a Mac.
func changeTime(stat *syscall.Stat_t) int64 { return stat.Ctimespec.Nano() }

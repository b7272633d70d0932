package fetch

import (
	"os"
	"syscall"
)

// flusher does nothing on a Mac, where only the plugin runs, and no memory limit counts the page cache.
type flusher struct{}

func (*flusher) wrote(*os.File, int64, int64, bool) {}

func changeTime(stat *syscall.Stat_t) int64 { return stat.Ctimespec.Nano() }

func preallocate(*os.File, int64) {}

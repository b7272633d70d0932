package fetch

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// flusher keeps the unwritten pages of one range few. They count against a container's
// memory limit and cannot be reclaimed, so a download that outruns its disk would be killed.
type flusher struct{ start, length int64 }

// wrote starts writing new bytes to disk, and waits for the ones before them. After the last, it waits for those too.
func (f *flusher) wrote(file *os.File, start, length int64, last bool) {
	const wait = unix.SYNC_FILE_RANGE_WAIT_BEFORE | unix.SYNC_FILE_RANGE_WRITE | unix.SYNC_FILE_RANGE_WAIT_AFTER
	// These are hints. A file system that refuses them is still written to correctly.
	_ = unix.SyncFileRange(int(file.Fd()), start, length, unix.SYNC_FILE_RANGE_WRITE)
	if last {
		f.start, f.length = start-f.length, f.length+length
	}
	if f.length > 0 {
		_ = unix.SyncFileRange(int(file.Fd()), f.start, f.length, wait)
	}
	f.start, f.length = start, length
}

func changeTime(stat *syscall.Stat_t) int64 { return stat.Ctim.Nano() }

package fetch

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// flusher keeps the unwritten pages of one range few. They count against a container's
// memory limit and cannot be reclaimed, so a download that outruns its disk would be killed.
type flusher struct {
	// The bytes that are on their way to the disk come just before those that are not yet.
	writing, waiting int64
}

// flushSize is how much of a range is sent to the disk at a time.
const flushSize = 512 << 10

// wrote is told of new bytes that end at end. It starts writing them to disk, and waits for the ones before them. After the last, it waits for those too.
func (f *flusher) wrote(file *os.File, end, length int64, last bool) {
	const wait = unix.SYNC_FILE_RANGE_WAIT_BEFORE | unix.SYNC_FILE_RANGE_WRITE | unix.SYNC_FILE_RANGE_WAIT_AFTER
	f.waiting += length
	if f.waiting < flushSize && !last {
		return
	}
	// These are hints. A file system that refuses them is still written to correctly.
	_ = unix.SyncFileRange(int(file.Fd()), end-f.waiting, f.waiting, unix.SYNC_FILE_RANGE_WRITE)
	start, awaited := end-f.waiting-f.writing, f.writing
	if last {
		awaited += f.waiting
	}
	if awaited > 0 {
		_ = unix.SyncFileRange(int(file.Fd()), start, awaited, wait)
	}
	f.writing, f.waiting = f.waiting, 0
}

// preallocate spares the file system the work of reserving each block as it is written. It is only a hint.
func preallocate(file *os.File, size int64) {
	_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size)
}

func changeTime(stat *syscall.Stat_t) int64 { return stat.Ctim.Nano() }

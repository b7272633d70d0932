package monitor

import (
	"cmp"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const zfsMagic = 0x2fc12fc1

func fileSystemOf(path string) uint32 {
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) != nil {
		return 0
	}
	return uint32(stat.Type) //nolint:gosec // Each magic number has 32 bits.
}

// isLocal reports whether path is on a file system that only this kernel changes, so that inotify sees every change.
func isLocal(path string) bool {
	switch fileSystemOf(path) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC,
		unix.F2FS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC, unix.EROFS_SUPER_MAGIC_V1, unix.SQUASHFS_MAGIC, zfsMagic:
		return true
	}
	return false
}

// renumbersInodes reports whether path may be on a mount of an object store.
func renumbersInodes(path string) bool { return fileSystemOf(path) == unix.FUSE_SUPER_MAGIC }

var mountInfoEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// mountSources returns, by mount point, the path that the mounted file or folder now has in its file system.
// That path follows renames, also of the folders above it, and ends in "//deleted" after a removal.
func mountSources() map[string]string {
	table, _ := os.ReadFile("/proc/self/mountinfo") // Without it, inodes and events still tell of most changes.
	sources := map[string]string{}
	for line := range strings.Lines(string(table)) {
		if fields := strings.SplitN(line, " ", 6); len(fields) == 6 {
			// The container's own mount comes first. One that has been propagated onto it is the server's too.
			point := mountInfoEscapes.Replace(fields[4])
			sources[point] = cmp.Or(sources[point], mountInfoEscapes.Replace(fields[3]))
		}
	}
	return sources
}

// processStart returns when this process was made, which is before the runtime mounted its volumes.
func processStart() time.Time {
	const startField, tick = 19, 10 * time.Millisecond // See proc_pid_stat(5). The fields are counted from the one after the name.
	stat, _ := os.ReadFile("/proc/self/stat")
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var sinceBoot unix.Timespec
	if len(fields) <= startField || unix.ClockGettime(unix.CLOCK_BOOTTIME, &sinceBoot) != nil {
		return time.Now()
	}
	ticks, err := strconv.Atoi(fields[startField])
	if err != nil {
		return time.Now()
	}
	return time.Now().Add(time.Duration(ticks)*tick - time.Duration(sinceBoot.Nano()))
}

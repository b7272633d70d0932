package agent

import (
	"bytes"
	"encoding/binary"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// watcher is one inotify instance. A nil *watcher watches nothing.
//
// It is not built on fsnotify, which delivers events from a goroutine of its own. Before the
// monitor accepts a hash, it must have seen every event that the kernel has queued so far.
type watcher struct {
	file *os.File
	conn syscall.RawConn
	// wake is signalled when there may be events to read.
	wake   chan struct{}
	buffer []byte
	warn   func(error)

	mu sync.Mutex
	// scans counts the scans.
	scans int
	// paths holds, by watch descriptor, the paths that its inode was found at, each with the last scan that found it there.
	paths map[int]map[string]int
}

// newWatcher returns nil if the node has no inotify instance to spare.
func newWatcher(log *slog.Logger) *watcher {
	var once sync.Once
	warn := func(err error) {
		once.Do(func() {
			log.Warn("inotify cannot watch all files, so only scans find their changes; raise the node's fs.inotify limits", "error", err)
		})
	}
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		warn(err)
		return nil
	}
	file := os.NewFile(uintptr(fd), "inotify")
	conn, _ := file.SyscallConn() // It fails only for a nil file.
	return &watcher{
		file: file, conn: conn, wake: make(chan struct{}, 1), buffer: make([]byte, 16<<10), warn: warn, paths: map[int]map[string]int{},
	}
}

// control calls use with the descriptor, unless the watcher is nil or closed.
func (w *watcher) control(use func(fd int)) {
	if w != nil {
		_ = w.conn.Control(func(fd uintptr) { use(int(fd)) })
	}
}

func (w *watcher) close() {
	if w != nil {
		_ = w.file.Close()
	}
}

// signalEvents signals wakeups whenever events arrive. It returns when the watcher is closed.
func (w *watcher) signalEvents() {
	if w == nil {
		return
	}
	_ = w.conn.Read(func(uintptr) (done bool) {
		select {
		case w.wake <- struct{}{}:
		default:
		}
		return false
	})
}

func (w *watcher) wakeups() <-chan struct{} {
	if w == nil {
		return nil
	}
	return w.wake
}

var eventKinds = map[uint32]eventKind{
	unix.IN_MODIFY: eventWritten, unix.IN_ATTRIB: eventAttributes,
	unix.IN_CREATE: eventAppeared, unix.IN_MOVED_TO: eventAppeared,
	unix.IN_DELETE: eventRemoved, unix.IN_MOVED_FROM: eventRemoved,
}

const watchMask = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_DELETE | unix.IN_MOVED_FROM

// watch reports the events of a file, or of all that is directly in a folder.
func (w *watcher) watch(path string) { w.add(path, path, watchMask) }

// separateRenames keeps the kernel from merging the events of two quick renames onto path, which would hide
// the first file. Replacing a watched inode queues an event between the two. That event is not reported.
func (w *watcher) separateRenames(path string) { w.add(path, "", unix.IN_ATTRIB|unix.IN_DONT_FOLLOW) }

func (w *watcher) add(path, reportAs string, mask uint32) {
	w.control(func(fd int) {
		wd, err := unix.InotifyAddWatch(fd, path, mask|unix.IN_MASK_ADD)
		if err != nil {
			if !os.IsNotExist(err) && reportAs != "" {
				w.warn(&os.PathError{Op: "watch", Path: path, Err: err})
			}
			return
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.paths[wd] == nil {
			w.paths[wd] = map[string]int{}
		}
		w.paths[wd][reportAs] = w.scans
	})
}

func (w *watcher) beginScan() {
	if w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.scans++
	}
}

// dropUnused drops the watches that have not been asked for since the scan began.
func (w *watcher) dropUnused() {
	w.control(func(fd int) {
		w.mu.Lock()
		defer w.mu.Unlock()
		for wd, paths := range w.paths {
			maps.DeleteFunc(paths, func(_ string, scan int) bool { return scan != w.scans })
			if len(paths) == 0 {
				delete(w.paths, wd)
				_, _ = unix.InotifyRmWatch(fd, uint32(wd)) //nolint:gosec // It is not negative. The watch of a deleted inode is gone already.
			}
		}
	})
}

// drain calls handle for each event that is queued now. It does not wait, and a flood of later events cannot keep it busy.
func (w *watcher) drain(handle func(event)) {
	w.control(func(fd int) {
		for left, err := unix.IoctlGetInt(fd, unix.TIOCINQ); err == nil && left > 0; {
			var n int
			if n, err = unix.Read(fd, w.buffer); err == nil {
				w.decode(w.buffer[:n], handle)
				left -= n
			}
		}
	})
}

// decode reads whole records of inotify(7): descriptor, mask, cookie, the name's length, and the name.
func (w *watcher) decode(data []byte, handle func(event)) {
	for len(data) > 0 {
		wd, mask := int(binary.NativeEndian.Uint32(data)), binary.NativeEndian.Uint32(data[4:])
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(data[12:])
		name := string(bytes.TrimRight(data[unix.SizeofInotifyEvent:end], "\x00"))
		data = data[end:]

		if mask&unix.IN_Q_OVERFLOW != 0 {
			handle(event{kind: eventOverflow})
		}
		for _, path := range w.pathsOf(wd, mask&unix.IN_IGNORED != 0) {
			// One record can stand for several kinds: a truncation may also drop the setuid bit.
			for bit, kind := range eventKinds {
				if mask&bit != 0 && path != "" {
					handle(event{kind: kind, path: filepath.Join(path, name), isFolder: mask&unix.IN_ISDIR != 0})
				}
			}
		}
	}
}

// pathsOf returns the paths of a watch, and forgets the watch if the kernel has dropped it.
func (w *watcher) pathsOf(wd int, dropped bool) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if dropped {
		delete(w.paths, wd)
	}
	return slices.Collect(maps.Keys(w.paths[wd]))
}

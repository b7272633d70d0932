package monitor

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
	// files holds, by watch descriptor, what has happened to the inodes of signed files.
	files map[int]*watchedFile
}

// watchedFile is the inode of a file that is in the model, or has been.
type watchedFile struct {
	// kept is true once the file has left the model. Its watch then outlasts the scans.
	kept bool
	fate fate
	// nameChanges counts the events that may each have added or removed a name, since the file was last seen to have only one.
	nameChanges int
}

// record takes in an event's mask.
func (f *watchedFile) record(mask uint32) {
	switch {
	case mask&unix.IN_ATTRIB != 0 && mask&unix.IN_MODIFY == 0:
		f.nameChanges++
	// Some kernels end the watch when the last name is removed, even if the file is still open under a name that was removed before.
	case mask&unix.IN_IGNORED != 0 && f.nameChanges > 1:
		f.fate = max(f.fate, fateUnknown)
	case mask&unix.IN_IGNORED != 0:
		f.fate = max(f.fate, fateDeleted)
	case !f.kept:
	case mask&unix.IN_MODIFY != 0:
		f.fate = fateWritten
	case mask&(unix.IN_CLOSE_WRITE|unix.IN_Q_OVERFLOW) != 0: // A write through a memory mapping raises no other event.
		f.fate = max(f.fate, fateUnknown)
	}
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
		file: file, conn: conn, wake: make(chan struct{}, 1), buffer: make([]byte, 16<<10), warn: warn,
		paths: map[int]map[string]int{}, files: map[int]*watchedFile{},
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
	unix.IN_MOVE_SELF: eventMoved, unix.IN_CLOSE_WRITE: eventClosed,
}

const nameEvents = unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_DELETE | unix.IN_MOVED_FROM

// watch reports the events of a file, or of all that is directly in a folder. It returns the watch's descriptor, or 0.
func (w *watcher) watch(path string) int32 {
	return int32(w.add(path, path, unix.IN_MODIFY|unix.IN_ATTRIB|nameEvents)) //nolint:gosec // The kernel's descriptors have 32 bits.
}

// has reports whether a folder's watch goes on. It ends when the folder is deleted.
func (w *watcher) has(id int32) bool {
	if w == nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.paths[int(id)] != nil
}

// watchNames reports the names that come and go in a folder. It returns false if it cannot.
func (w *watcher) watchNames(folder string) bool { return w.add(folder, folder, nameEvents) != 0 }

// watchMoves reports when the file or folder itself is renamed, or gets new attributes, as when it is replaced.
func (w *watcher) watchMoves(path string) { w.add(path, path, unix.IN_MOVE_SELF|unix.IN_ATTRIB) }

// watchFile reports the events of a signed file's inode, through whichever name or descriptor they
// come. It returns the watch's descriptor, or 0. It also does the work of [watcher.separateRenames].
func (w *watcher) watchFile(path string, hasOtherNames bool) int32 {
	wd := w.add(path, path, unix.IN_MODIFY|unix.IN_ATTRIB|unix.IN_CLOSE_WRITE|unix.IN_DONT_FOLLOW)
	if wd == 0 {
		return 0
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.files[wd] == nil {
		w.files[wd] = &watchedFile{}
	}
	f := w.files[wd]
	if hasOtherNames {
		f.nameChanges = max(f.nameChanges, 1)
	} else if !f.kept {
		f.nameChanges = 0
	}
	return int32(wd) //nolint:gosec // The kernel's descriptors have 32 bits.
}

// keep says whether a watch from [watcher.watchFile] is of a file that has left the model.
func (w *watcher) keep(id int32, kept bool) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if f := w.files[int(id)]; f != nil && kept {
		f.kept = true
	} else if f != nil {
		f.kept, f.fate = false, fateUnchanged
	}
}

// fateOf returns what the events so far say of a file that has left the model.
func (w *watcher) fateOf(id int32) fate {
	w.mu.Lock()
	defer w.mu.Unlock()
	if f := w.files[int(id)]; f != nil {
		return f.fate
	}
	return fateUnknown
}

// separateRenames keeps the kernel from merging the events of two quick renames onto path, which would hide
// the first file. Replacing a watched inode queues an event between the two. That event is not reported.
func (w *watcher) separateRenames(path string) { w.add(path, "", unix.IN_ATTRIB|unix.IN_DONT_FOLLOW) }

// add returns the watch's descriptor, or 0.
func (w *watcher) add(path, reportAs string, mask uint32) (added int) {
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
		w.paths[wd][reportAs], added = w.scans, wd
	})
	return added
}

func (w *watcher) beginScan() {
	if w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.scans++
	}
}

// dropUnused drops the watches that have not been asked for since the scan began, and are not kept.
func (w *watcher) dropUnused(keepsFolder func(id int32) bool) {
	w.control(func(fd int) {
		w.mu.Lock()
		defer w.mu.Unlock()
		for wd, paths := range w.paths {
			maps.DeleteFunc(paths, func(_ string, scan int) bool { return scan != w.scans })
			if f := w.files[wd]; len(paths) == 0 && (f == nil || !f.kept) && !keepsFolder(int32(wd)) { //nolint:gosec // The kernel's descriptors have 32 bits.
				delete(w.paths, wd)
				delete(w.files, wd)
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
			w.recordOverflow()
			handle(event{kind: eventOverflow})
		}
		paths, kept := w.record(wd, mask)
		if kept {
			handle(event{kind: eventFormerFile})
		}
		if mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0 {
			handle(event{kind: eventNameInFolder, watch: int32(wd), path: name, isFolder: mask&unix.IN_ISDIR != 0}) //nolint:gosec // It was read from 32 bits.
		}
		for _, path := range paths {
			// One record can stand for several kinds: a truncation may also drop the setuid bit.
			for bit, kind := range eventKinds {
				if mask&bit != 0 && path != "" {
					handle(event{kind: kind, path: filepath.Join(path, name), isFolder: mask&unix.IN_ISDIR != 0})
				}
			}
		}
	}
}

// record takes in an event. It returns the paths of its watch, and whether that is kept.
func (w *watcher) record(wd int, mask uint32) (paths []string, kept bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f := w.files[wd]
	if f != nil {
		f.record(mask)
	} else if mask&unix.IN_IGNORED != 0 {
		delete(w.paths, wd)
	}
	return slices.Collect(maps.Keys(w.paths[wd])), f != nil && f.kept
}

func (w *watcher) recordOverflow() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, f := range w.files {
		f.record(unix.IN_Q_OVERFLOW)
	}
}

package monitor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// maxFormerFiles is how many files that have left a model, and still exist, are watched.
const maxFormerFiles = 1024

// inodeWatch is an inotify watch of a signed file or a folder itself. It follows the file through renames and beyond
// its last name. Unlike a descriptor, it keeps no deleted file alive, and so makes NFS keep no .nfs file.
type inodeWatch struct {
	// id is 0 if there is no watch.
	id int32
	// local is false on storage that other machines can change without an event.
	local bool
}

func (w inodeWatch) exists() bool { return w.id != 0 }

func (w inodeWatch) seesEveryWrite() bool { return w.exists() && w.local }

// isOtherThan reports whether two watches are sure to be of different files.
func (w inodeWatch) isOtherThan(other inodeWatch) bool {
	return w.seesEveryWrite() && other.seesEveryWrite() && w.id != other.id
}

// fate is what has become of a file that has left the model. A later value overrides an earlier one.
type fate int

const (
	fateUnchanged fate = iota
	fateDeleted
	// fateUnknown means that a write may have been missed.
	fateUnknown
	fateWritten
)

// formerFile is a file that has left the model. The server may still have it open, or mapped into its memory.
type formerFile struct {
	entry     *oms.Entry
	signature *signature
	// stamp is that of the file at entry.Path, and is cleared once the file is no longer there.
	stamp stamp
	// size is the verified size, or [oms.AnySize].
	size  int64
	watch inodeWatch
}

// formerFiles are the files that have left a model since its server was allowed to start.
type formerFiles struct {
	files []*formerFile
	// checking is true while a job looks at those that still have their path.
	checking bool
	// fault is set for good once one of them, or a former folder, has changed.
	fault error
}

// formerFileError says that a file or folder has changed after it left the model.
type formerFileError struct{ error }

func (e formerFileError) Unwrap() error { return e.error }

// takeDepartures goes on watching the files that the ledger has seen leave.
func (m *monitor) takeDepartures() {
	departures := m.ledger.departures
	m.ledger.departures = nil
	if len(departures) == 0 || !m.pod.serverMayRun() {
		return
	}
	for _, f := range departures {
		// Several names may have led to one file.
		if !f.watch.exists() || !slices.ContainsFunc(m.former.files, func(other *formerFile) bool { return other.watch == f.watch }) {
			f.signature, m.former.files = m.listedBy, append(m.former.files, f)
			m.storage.watcher.keep(f.watch.id, true)
		}
	}
	m.reviewFormerFiles() // Those that are deleted already do not count.
	if len(m.former.files) > maxFormerFiles || len(departures) > maxFormerFiles {
		m.pod.retire(fmt.Sprintf("more than %d files have left model %q, and the agent cannot watch them all", maxFormerFiles, m.storage.model.Path))
		excess := slices.Clone(m.former.files[min(len(m.former.files), maxFormerFiles):])
		m.forgetFormerFiles(func(f *formerFile) bool { return slices.Contains(excess, f) })
	}
}

// reviewFormerFiles acts on what inotify has said of the former files.
func (m *monitor) reviewFormerFiles() {
	for _, f := range slices.Clone(m.former.files) {
		if f.watch.exists() {
			m.recordFate(f, m.storage.watcher.fateOf(f.watch.id))
		}
	}
}

func (m *monitor) recordFate(f *formerFile, what fate) {
	if what == fateUnchanged {
		return
	}
	name := filepath.Join(m.storage.model.Path, f.entry.Name)
	switch what {
	case fateUnknown:
		m.pod.retire(fmt.Sprintf("the server may still read an earlier copy of file %q, and the agent cannot tell whether that is unchanged", name))
		return // A write that it does see still revokes the pod.
	case fateWritten:
		m.failForGood(newFileError(oms.ErrTampered, name, "was replaced, and then its earlier copy was written to, which the server may still read"))
	}
	m.forgetFormerFiles(func(other *formerFile) bool { return other == f })
}

// failForGood reports a change to a file or folder that has left the model.
func (m *monitor) failForGood(cause error) {
	err := formerFileError{cause}
	if m.config.Replace && m.former.fault == nil {
		m.former.fault = err
	}
	m.failForChange(err)
	if !m.config.Replace { // The pod returns, and no repair of the model undoes that change.
		m.pod.retire(err.Error())
	}
}

func (m *monitor) hasFormerFiles() bool {
	return len(m.former.files)+len(m.folders.former)+len(m.layout.formerPaths) > 0
}

func (m *monitor) forgetFormerFiles(forget func(*formerFile) bool) {
	m.former.files = slices.DeleteFunc(m.former.files, func(f *formerFile) bool {
		if !forget(f) {
			return false
		}
		m.storage.watcher.keep(f.watch.id, false)
		return true
	})
}

// forgetReturnedFiles is for the files that are in the model again, as after a link was switched back.
func (m *monitor) forgetReturnedFiles() {
	if len(m.former.files) == 0 {
		return
	}
	current := map[int32]bool{}
	for _, f := range m.ledger.files {
		current[f.watch.id] = f.watch.exists()
	}
	m.forgetFormerFiles(func(former *formerFile) bool {
		if former.watch.seesEveryWrite() {
			return current[former.watch.id]
		}
		return slices.ContainsFunc(m.ledger.filesAt(former.entry.Path), func(f *file) bool { return f.stamp.known() && f.stamp == former.stamp })
	})
}

// checkFormerFiles finds the changes that raise no event, in the former files that still have their path.
func (m *monitor) checkFormerFiles(ctx context.Context) {
	if m.former.checking || len(m.former.files) == 0 {
		return
	}
	m.former.checking = true
	files, copies := slices.Clone(m.former.files), make([]formerFile, len(m.former.files))
	for i, f := range files {
		copies[i] = *f
	}
	m.jobs.start(ctx, m.storage.model.Path, nil, func(j *job) func() {
		fates := make([]fate, 0, len(files))
		for i := range copies {
			j.beginFile(&copies[i].entry.Path)
			fates = append(fates, m.storage.checkFormerFile(ctx, &copies[i], j))
			if fates[i] == fateWritten {
				break
			}
		}
		return func() {
			m.former.checking = false
			for i, what := range fates {
				if slices.Contains(m.former.files, files[i]) {
					files[i].stamp = copies[i].stamp
					m.recordFate(files[i], what)
				}
			}
		}
	})
}

// checkFormerFile hashes a former file if its stamp has changed, and updates that stamp.
func (s *storage) checkFormerFile(ctx context.Context, f *formerFile, j *job) fate {
	if !f.stamp.known() {
		return f.losePath()
	}
	info, err := os.Lstat(f.entry.Path)
	switch now := stampOf(info, err); {
	case errors.Is(err, syscall.ESTALE):
		return fateDeleted
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, fs.ErrPermission):
		return f.losePath()
	case err != nil, now.matches(f.stamp): // An outage fails the check of the model itself.
		return fateUnchanged
	case now.inode != f.stamp.inode:
		return f.losePath()
	}
	switch h := s.hash(ctx, f.signature, *f.entry, f.size, j, nil); {
	case h.before.inode != f.stamp.inode, h.after.inode != f.stamp.inode, errors.Is(h.err, fs.ErrPermission):
		return f.losePath()
	case errors.Is(h.err, oms.ErrTampered):
		return fateWritten
	case h.err == nil:
		f.stamp = h.before
	}
	return fateUnchanged
}

// losePath leaves the file to its watch. Without an event, a file that was deleted looks like one that was moved.
func (f *formerFile) losePath() fate {
	f.stamp = stamp{}
	if f.watch.seesEveryWrite() {
		return fateUnchanged
	}
	return fateUnknown
}

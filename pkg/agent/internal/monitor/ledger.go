package monitor

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// ledger keeps the rule that defines "verified": every version of a signed file that the agent
// knows to have existed was hashed and found good. It does no I/O. It is told of events, scans
// and hashes, and each of those methods returns an error if the check has failed.
type ledger struct {
	// root is the model's path, for messages.
	root string
	// files is in the order of the last scan, and byPath is sorted. Neither slice is changed in place.
	files, byPath []*file
	queue         hashQueue
	clock         tick

	// bad holds the files whose last hash failed. reported is the one that messages name.
	bad      map[*file]error
	reported *file
	// departures are the files that have left the model, until the monitor takes them.
	departures []*formerFile
	// leftInFullCheck counts the files that the current full check has yet to hash.
	leftInFullCheck int
	// hasVerified is true once the model has verified. changed is true if a file has changed since it last did.
	hasVerified, changed bool
	// passedStamps is what [ledger.recordPass] last returned.
	passedStamps string
}

// tick puts events, and the starts of scans and hashes, in order.
type tick uint64

// file is what the ledger knows of one signed file.
type file struct {
	entry *oms.Entry
	// stamp is from the scan or hash that began at stampedAt. An event that changes the content clears it.
	stamp     stamp
	stampedAt tick
	// versionAt is when the latest version became known.
	versionAt tick
	// attributesAt is when inotify last told of new attributes.
	attributesAt tick
	// verifiedSize is the size that matched the signed digest, or [oms.AnySize].
	verifiedSize int64
	watch        inodeWatch
	queueState
	pendingFullCheck bool
	// unreachable is true if the last hash could not read the file.
	unreachable bool
}

func newLedger(root string) *ledger { return &ledger{root: root, bad: map[*file]error{}} }

func (l *ledger) now() tick {
	l.clock++
	return l.clock
}

// filesAt returns the signed files that lie at a path. Behind links, several can share one.
func (l *ledger) filesAt(path string) []*file {
	start, _ := slices.BinarySearchFunc(l.byPath, path, func(f *file, path string) int { return cmp.Compare(f.entry.Path, path) })
	end := start
	for end < len(l.byPath) && l.byPath[end].entry.Path == path {
		end++
	}
	return l.byPath[start:end]
}

// recordWrite fails the check without a hash. The server may have read those bytes, whatever the file holds later.
func (l *ledger) recordWrite(f *file) error {
	_ = l.addVersion(f, newVersion, stamp{}) // The write is the better explanation.
	return l.tampered(f, "was written to while it was in use")
}

// recordRename has the file that was renamed into place hashed ahead of all others.
func (l *ledger) recordRename(f *file) error {
	l.recordDeparture(f)
	return l.addVersion(f, renamedVersion, stamp{})
}

// recordDeparture records that the inode which f has stood for is no longer at f's name.
func (l *ledger) recordDeparture(f *file) {
	// One past the limit is enough to get the pod replaced.
	if (f.stamp.known() || f.watch.exists()) && len(l.departures) <= maxFormerFiles {
		former := &formerFile{entry: f.entry, stamp: f.stamp, size: f.verifiedSize, watch: f.watch}
		if l.bad[f] != nil || f.reason >= newVersion {
			former.stamp = stamp{} // It has failed the check already, and a hash would only say so again.
		} else if f.reason == newAttributes {
			former.stamp.ctime = 0 // It is still owed a hash.
		}
		l.departures = append(l.departures, former)
	}
	f.watch = inodeWatch{}
}

// isOtherInode reports whether a new version of a file is another file, and not the same one with other content.
func isOtherInode(was, now stamp) bool { return was.known() && now.known() && was.inode != now.inode }

// recordAttributes has the file hashed, as a write that raised no event may hide behind new attributes.
func (l *ledger) recordAttributes(f *file) {
	f.attributesAt = l.now()
	l.queue.add(f, newAttributes)
}

// addVersion records that the file may have other content. It fails if the version before was never hashed.
func (l *ledger) addVersion(f *file, reason hashReason, s stamp) error {
	err := l.checkWasHashed(f)
	f.stamp, f.versionAt = s, l.now()
	l.changed = l.changed || l.hasVerified
	l.queue.add(f, reason)
	return err
}

func (l *ledger) checkWasHashed(f *file) error {
	if f.reason >= newVersion {
		return l.tampered(f, "changed again before it could be hashed")
	}
	return nil
}

// classify says how a stamp differs from the file's last one. The scan or hash that took the stamp began at the given tick.
func classify(f *file, now stamp, began tick) hashReason {
	// `touch` moves the mtime too, and inotify reports that as new attributes.
	touched := f.attributesAt > min(f.stampedAt, began)
	switch was := f.stamp; {
	case was == now, !was.known(), !now.known():
		return noHash
	case was.size != now.size, was.mtime != now.mtime && !touched, was.inode != now.inode && was.ctime != now.ctime:
		return newVersion
	case was.ctime != now.ctime, was.mtime != now.mtime:
		return newAttributes
	}
	return routine // Only the inode number is new. Mounts of object stores renumber inodes at will.
}

// recordStamp takes in a stamp, and the change that it shows.
func (l *ledger) recordStamp(f *file, now stamp, began tick, change hashReason) (err error) {
	if !now.known() {
		return nil // The hash or scan reports why.
	}
	resized := now != f.stamp && f.verifiedSize != oms.AnySize && now.size != f.verifiedSize
	if change == newVersion && isOtherInode(f.stamp, now) {
		l.recordDeparture(f)
	}
	f.stamp, f.stampedAt = now, began
	if change == newVersion {
		err = l.addVersion(f, change, now)
	} else {
		l.changed = l.changed || l.hasVerified && change == newAttributes
		l.queue.add(f, change)
	}
	if resized {
		return l.tampered(f, "has changed in size")
	}
	return err
}

// recordScan takes in a complete scan. switched says that a link or folder on the way to the files was replaced.
func (l *ledger) recordScan(found []scannedFile, began tick, switched bool) (err error) {
	l.reported = nil
	sameFiles := slices.EqualFunc(l.files, found, func(f *file, s scannedFile) bool { return f.entry == s.entry })
	if !sameFiles {
		err = l.replaceFiles(found)
	}
	for i, s := range found {
		f := l.files[i]
		if f.versionAt > began {
			continue // The scan may have seen the version before.
		}
		change := classify(f, s.stamp, began)
		if change == routine && switched {
			change = newVersion
		}
		if f.watch.isOtherThan(s.watch) && !isOtherInode(f.stamp, s.stamp) {
			l.recordDeparture(f) // The file was replaced between a scan's stamp and its watch.
		}
		err = cmp.Or(err, l.recordStamp(f, s.stamp, began, change))
		f.watch = s.watch
		if f.unreachable {
			l.queue.add(f, newAttributes) // The storage may be back, though the file has not changed.
		}
	}
	if !sameFiles {
		// The first check ends soonest if it begins with the largest files. A change is found soonest among the smallest.
		l.queue.sortBySize(newVersion, !l.hasVerified)
	}
	return err
}

// replaceFiles follows a new signature or a switched link. A file with a new path or digest is a new version.
func (l *ledger) replaceFiles(found []scannedFile) (err error) {
	old := make(map[string]*file, len(l.files))
	for _, f := range l.files {
		old[f.entry.Name] = f
	}
	files := make([]*file, len(found))
	for i, s := range found {
		before := old[s.entry.Name]
		if before != nil && *before.entry == *s.entry {
			files[i] = before
			delete(old, s.entry.Name)
			continue
		}
		files[i] = &file{entry: s.entry, verifiedSize: oms.AnySize}
		if before != nil && before.entry.Digest == s.entry.Digest {
			files[i].verifiedSize = before.verifiedSize
		}
		// A file that was only signed again stays in the model, and its watch goes on.
		if before != nil && before.entry.Path == s.entry.Path && before.stamp.matches(s.stamp) && !before.watch.isOtherThan(s.watch) {
			before.stamp, before.watch = stamp{}, inodeWatch{}
		}
		l.queue.add(files[i], newVersion)
	}
	for _, f := range l.files {
		if old[f.entry.Name] == f {
			err = cmp.Or(err, l.checkWasHashed(f))
			l.recordDeparture(f)
			l.queue.remove(f)
			l.leaveFullCheck(f)
			delete(l.bad, f)
		}
	}
	l.changed = l.changed || l.hasVerified && !slices.Equal(l.files, files)
	l.files = files
	l.byPath = slices.SortedFunc(slices.Values(files), func(a, b *file) int { return cmp.Compare(a.entry.Path, b.entry.Path) })
	return err
}

// recordHash takes in the hash of a file, which began at the given tick.
func (l *ledger) recordHash(f *file, h hashResult, began tick) error {
	errBefore := l.recordStamp(f, h.before, began, classify(f, h.before, began))
	f.watch = cmp.Or(f.watch, h.watch)
	change := classify(f, h.after, began)
	// If the content changed under the hash, no version has been hashed.
	if change != newVersion {
		l.queue.remove(f)
		l.leaveFullCheck(f)
		delete(l.bad, f)
		if h.err == nil && h.before.known() && h.after.known() {
			f.verifiedSize = h.before.size
		}
	}
	if h.err != nil {
		l.bad[f] = h.err
	}
	f.unreachable = errors.Is(h.err, oms.ErrUnreadable) || !h.after.known()
	errAfter := l.recordStamp(f, h.after, began, change)
	return cmp.Or(h.err, errBefore, errAfter)
}

// recordDoubtfulFailure takes in a failed hash that an update of the model may explain.
// The file counts as bad until it has been hashed again, or the next scan has replaced it.
func (l *ledger) recordDoubtfulFailure(f *file, err error) {
	l.bad[f] = err
	l.queue.add(f, newAttributes)
}

// beginFullCheck has every file hashed, in the order of the scan, which spares the kernel's caches.
func (l *ledger) beginFullCheck() {
	l.leftInFullCheck = len(l.files)
	for _, f := range l.files {
		f.pendingFullCheck = true
		if l.bad[f] != nil {
			l.queue.add(f, newAttributes) // A repair may have left no trace, and must not wait for the other files.
		}
		l.queue.add(f, routine)
	}
}

func (l *ledger) leaveFullCheck(f *file) {
	if f.pendingFullCheck {
		f.pendingFullCheck = false
		l.leftInFullCheck--
	}
}

// hasUnhashedVersion reports whether some file's content may have changed, and is yet to be hashed.
func (l *ledger) hasUnhashedVersion() bool { return l.queue.needed(newVersion) }

// isFailing reports whether some file is bad and is not about to be hashed again.
func (l *ledger) isFailing() bool {
	for f := range l.bad {
		if f.reason < newAttributes {
			return true
		}
	}
	return false
}

// fault returns the error of the first bad file by name, so that all pods of a server come to say the
// same. It stays with that file until the next scan, so that the message holds still.
func (l *ledger) fault() error {
	if l.bad[l.reported] == nil {
		l.reported = nil
		for f := range l.bad {
			if l.reported == nil || f.entry.Name < l.reported.entry.Name {
				l.reported = f
			}
		}
	}
	return l.bad[l.reported]
}

// recordPass records that the whole model has verified as it is now. It returns a digest of the files' sizes and times.
func (l *ledger) recordPass() (stamps string) {
	if l.hasVerified && !l.changed {
		return l.passedStamps
	}
	l.hasVerified, l.changed = true, false
	digest := sha256.New()
	for _, f := range l.files {
		fmt.Fprintln(digest, f.stamp.size, f.stamp.mtime, f.stamp.ctime)
	}
	l.passedStamps = hex.EncodeToString(digest.Sum(nil))
	return l.passedStamps
}

func (l *ledger) tampered(f *file, what string) error {
	return newFileError(oms.ErrTampered, filepath.Join(l.root, f.entry.Name), what)
}

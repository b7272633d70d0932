package monitor

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// These bound the files of a model, and the links and folders on the way to them, that
// get a watch of their own inode. All agents on a node share one budget of watches.
const (
	maxFileWatches     = 1024
	maxAncestorWatches = 256
)

// scanResult is what a scan has found.
type scanResult struct {
	signature *signature
	versions  versions
	files     []scannedFile
	folders   []*folder
	layout    layout
	err       error
	// signatureReplaced is true if the signature is no longer the one that the scan went by.
	signatureReplaced bool
	// refilledPath is a former path that something has been put at, if there is one.
	refilledPath string
}

// scannedFile is a signed file as a scan found it. The entry has no Info, as the stamp is far smaller.
type scannedFile struct {
	entry *oms.Entry
	stamp stamp
	watch inodeWatch
}

// layout says what the paths other than the signed files mean to the model. All paths are absolute.
type layout struct {
	// folders gives the name that each of the model's folders has in the model.
	folders map[string]string
	// ancestors holds the folders and links that lead to the signed files. Replacing one replaces the files behind it.
	ancestors map[string]bool
	// formerPaths were outerPaths in an earlier scan.
	outerPaths, formerPaths outerPaths
	// times sums up the ctimes that move when a name comes or goes in the model, or when an ancestor is switched.
	times int64
	// ignores reports whether anything may lie at a name in the model.
	ignores func(name string) bool
}

// scanner lists a model's files without reading them, and watches every folder before it looks into it.
type scanner struct {
	*storage
	scanResult
	// known is the result of the last complete scan. Entries that have not changed are shared with it.
	known []*file
	// watched holds the folders that this scan has watched, each with its watch's descriptor or 0.
	watched         map[string]int32
	ancestorWatches int
	devices         map[uint64]device
}

// device says whether every change on a file system raises an event, and whether its inode numbers mean nothing.
type device struct{ local, renumbersInodes bool }

func (s *storage) scan(ctx context.Context, current *signature, known []*file, before layout, j *job) scanResult {
	sc := &scanner{storage: s, known: known, watched: map[string]int32{}, devices: map[uint64]device{}}
	s.watcher.beginScan()
	sc.watchFolder(filepath.Dir(s.model.Path)) // The model may be yet to come.
	if sc.signature, sc.versions, sc.err = s.loadSignature(current); sc.err != nil {
		return sc.scanResult
	}
	sc.watchFolder(filepath.Dir(sc.signature.path))
	sc.files = make([]scannedFile, 0, len(known))
	sc.layout = layout{
		folders: map[string]string{}, ancestors: map[string]bool{}, outerPaths: outerPaths{}, formerPaths: outerPaths{}, ignores: sc.signature.Ignores,
	}
	sc.err = sc.signature.Walk(ctx, func(e oms.Entry) {
		j.markProgress()
		sc.visit(e)
	}, sc.addAncestor)
	if sc.err == nil {
		sc.followOuterPaths(before)
	}
	sc.signatureReplaced = sc.signature.replaced()
	return sc.scanResult
}

func (sc *scanner) visit(e oms.Entry) {
	if e.Info.IsDir() {
		sc.visitFolder(e)
		return
	}
	if e.Name == "." {
		sc.watcher.watch(e.Path) // A file that is mounted on its own has no folder that would report on it.
	}
	sc.addAncestor(filepath.Dir(e.Path))

	found := scannedFile{stamp: stampOf(e.Info, nil)}
	sc.addOuterPath(e.Path, func() occupant { return occupant{inode: found.stamp.inode} })
	if len(sc.files) < maxFileWatches {
		found.watch = sc.watchFile(e)
	}
	e.Info = nil
	if i := len(sc.files); i < len(sc.known) && *sc.known[i].entry == e {
		found.entry = sc.known[i].entry
	} else {
		found.entry = new(e)
	}
	sc.files = append(sc.files, found)
}

func (sc *scanner) visitFolder(e oms.Entry) {
	s, on := stampOf(e.Info, nil), sc.deviceOf(e)
	sc.layout.folders[e.Path] = e.Name
	sc.layout.times += s.ctime
	sc.watchFolder(e.Path)
	found := &folder{name: e.Name, place: place{path: e.Path}, watch: inodeWatch{id: sc.watched[e.Path], local: on.local}}
	if !on.renumbersInodes {
		found.place.inode = s.inode
	}
	sc.folders = append(sc.folders, found)
}

// addAncestor adds a path and the folders above it, as far up as the volume reaches.
func (sc *scanner) addAncestor(path string) {
	for !sc.layout.ancestors[path] {
		sc.layout.ancestors[path] = true
		folder := filepath.Dir(path)
		if _, onVolume := sc.mounts.Containing(folder); !onVolume {
			return
		}
		sc.watchFolder(folder)
		sc.ancestorWatches++
		if sc.ancestorWatches <= maxAncestorWatches {
			sc.watcher.separateRenames(path)
			sc.layout.times += switchTime(path)
		}
		path = folder
	}
}

// switchTime returns when a link or a folder may last have been put in place. It returns 0
// for a folder whose last change was to its entries, since those may be the model's neighbours.
func switchTime(path string) int64 {
	info, err := os.Lstat(path)
	if s := stampOf(info, err); err == nil && (info.Mode()&fs.ModeSymlink != 0 || info.IsDir() && s.ctime != s.mtime) {
		return s.ctime
	}
	return 0
}

func (sc *scanner) watchFolder(path string) {
	if _, done := sc.watched[path]; !done {
		sc.watched[path] = sc.watcher.watch(path)
	}
}

func (sc *scanner) watchFile(e oms.Entry) inodeWatch {
	return inodeWatch{id: sc.watcher.watchFile(e.Path, e.Info.Sys().(*syscall.Stat_t).Nlink > 1), local: sc.deviceOf(e).local}
}

func (sc *scanner) deviceOf(e oms.Entry) device {
	id := uint64(e.Info.Sys().(*syscall.Stat_t).Dev) //nolint:unconvert // Its type depends on the system.
	if _, known := sc.devices[id]; !known {
		sc.devices[id] = device{local: isLocal(e.Path), renumbersInodes: renumbersInodes(e.Path)}
	}
	return sc.devices[id]
}

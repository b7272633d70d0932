package monitor

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// maxFormerPaths is how many paths that have left a model are watched.
const maxFormerPaths = 1024

// outerPaths are paths that a model is reached through, and that are no checked name in one of its folders: the model's own path, the
// targets of links, and the folders above those. A server that has resolved such a path may open it again at any time.
// So a path stays watched after it has left the model, also when its file or folder is gone.
type outerPaths map[string]occupant

// occupant is what was last seen at a path.
type occupant struct {
	// inode is 0 if nothing was there.
	inode uint64
	// onlyLeadsOn is true for a folder above the model, or a link to one. Its other contents are not checked.
	onlyLeadsOn bool
}

// addOuterPath adds a path to the layout, unless it is a name in the model or no writer can replace it.
func (sc *scanner) addOuterPath(path string, occupantOf func() occupant) {
	if sc.layout.checksName(path) {
		return
	}
	if mount, onVolume := sc.mounts.Containing(filepath.Dir(path)); onVolume && !mount.Projected {
		sc.layout.outerPaths[path] = occupantOf()
	}
}

// checksName reports whether a path is in one of the model's folders, and is not ignored there.
func (l layout) checksName(path string) bool {
	folder, inModel := l.folders[filepath.Dir(path)]
	return inModel && !l.ignores(filepath.Join(folder, filepath.Base(path)))
}

func (sc *scanner) occupantOf(path string) occupant {
	target, _ := filepath.EvalSymlinks(path) // If that fails, the model is being changed, and another scan follows.
	info, err := os.Lstat(target)
	_, inModel := sc.layout.folders[target]
	return occupant{inode: stampOf(os.Lstat(path)).inode, onlyLeadsOn: err == nil && info.IsDir() && !inModel}
}

// followOuterPaths ends a complete scan. It watches the paths of an earlier layout that this one lacks.
func (sc *scanner) followOuterPaths(before layout) {
	for path := range sc.layout.ancestors {
		sc.addOuterPath(path, func() occupant { return sc.occupantOf(path) })
	}
	for path := range sc.layout.folders {
		sc.addOuterPath(path, func() occupant { return sc.occupantOf(path) })
	}
	for _, paths := range []outerPaths{before.formerPaths, before.outerPaths} {
		for path, was := range paths {
			// One past the limit is enough to get the pod replaced.
			if !sc.layout.covers(path, was) && len(sc.layout.formerPaths) <= maxFormerPaths {
				sc.watchFormerPath(path, was)
			}
		}
	}
}

// covers reports whether the checks of the model reach a path that was last seen with the given occupant.
func (l layout) covers(path string, was occupant) bool {
	now, isOuter := l.outerPaths[path]
	return l.checksName(path) || isOuter && (was.onlyLeadsOn || !now.onlyLeadsOn)
}

func (sc *scanner) watchFormerPath(path string, was occupant) {
	if _, done := sc.layout.formerPaths[path]; done {
		return
	}
	sc.watchFolder(filepath.Dir(path))
	info, err := os.Lstat(path)
	if inode := stampOf(info, err).inode; err == nil && inode != was.inode && (was.inode == 0 || !renumbersInodes(path)) {
		sc.refilledPath, was.inode = path, inode
	} else if os.IsNotExist(err) {
		was.inode = 0
	}
	sc.layout.formerPaths[path] = was
}

// reviewFormerPaths acts on the former paths of a complete scan, whose layout is now the monitor's.
func (m *monitor) reviewFormerPaths(refilled string) {
	if !m.pod.serverMayRun() {
		m.layout.formerPaths = nil
		return
	}
	if refilled != "" {
		m.failForRefill(refilled)
	}
	if len(m.layout.formerPaths) > maxFormerPaths {
		m.pod.retire(fmt.Sprintf("more than %d paths have left model %q, and the agent cannot watch them all", maxFormerPaths, m.storage.model.Path))
	}
}

func (m *monitor) failForRefill(path string) {
	m.failForGood(newFileError(oms.ErrTampered, path, "was put at a path that has left the model, which the server may still open"))
}

func (m *monitor) handleLostPathEvents() {
	if len(m.layout.formerPaths) > 0 {
		m.pod.retire(fmt.Sprintf("the server may still open an earlier path of model %q, and the agent cannot tell what has been put there", m.storage.model.Path))
	}
}

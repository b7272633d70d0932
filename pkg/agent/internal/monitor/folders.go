package monitor

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// maxFormerFolders is how many folders that have left a model, and still exist, are watched.
const maxFormerFolders = 1024

// folder is a folder that is in the model, or has been. The server may hold it, and open files in it at any time.
type folder struct {
	name  string
	place place
	watch inodeWatch
	// ignores is that of the last signature that the folder was checked against.
	ignores          func(name string) bool
	holdsSignedFiles bool
	hasLeft          bool
	news             folderNews
}

// place tells folders apart where watches cannot. inode is 0 on storage that renumbers inodes.
type place struct {
	path  string
	inode uint64
}

// folderNews is what counts against a folder, unless a scan that begins later finds the folder in the model.
type folderNews struct {
	// appeared is the name in the model of something that has appeared in the folder.
	appeared   string
	lostEvents bool
	// mayHaveLeft is true after a switch, which only the next scan can follow.
	mayHaveLeft bool
	at          tick
}

// folders are the folders of the last complete scan, and those that have left the model since its server was allowed to start.
type folders struct {
	current, former []*folder
	byWatch         map[int32]*folder
}

// handleNameInFolder takes in a name that has appeared in a watched folder, wherever that is now.
func (m *monitor) handleNameInFolder(e event) {
	f := m.folders.byWatch[e.watch]
	if f == nil {
		return
	}
	// A new sub-folder may leave with its parent before a scan has watched it.
	isNewFolder := e.isFolder && !m.layout.ancestors[filepath.Join(f.place.path, e.path)]
	if name := path.Join(f.name, e.path); (f.hasLeft || f.news.mayHaveLeft || isNewFolder) && !f.ignores(name) {
		f.news.appeared, f.news.at = cmp.Or(f.news.appeared, name), m.ledger.now()
		if f.hasLeft {
			m.reviewFormerFolders()
		}
	}
}

// doubtFolders is for the switch of a link or folder, which may take any folder out of the model but those that it lies in.
func (m *monitor) doubtFolders(switched string) {
	for _, f := range m.folders.current {
		if !strings.HasPrefix(switched, f.place.path+"/") {
			f.news.mayHaveLeft, f.news.at = true, m.ledger.now()
		}
	}
}

func (m *monitor) handleLostFolderEvents() {
	for _, f := range m.folders.byWatch {
		f.news.lostEvents, f.news.at = true, m.ledger.now()
	}
	m.reviewFormerFolders()
}

// recordFolders takes in the folders of a complete scan that began at the given tick, and goes on watching those that it lacks.
func (m *monitor) recordFolders(found []*folder, began tick) {
	places, byWatch := map[place]bool{}, map[int32]*folder{}
	for _, f := range found {
		f.ignores, f.holdsSignedFiles = m.layout.ignores, m.layout.ancestors[f.place.path]
		if before := m.folders.byWatch[f.watch.id]; before != nil && before.news.at > began {
			f.news = before.news
		}
		places[f.place] = true
		if f.watch.exists() {
			byWatch[f.watch.id] = f
		}
	}
	former := slices.DeleteFunc(slices.Concat(m.folders.former, m.folders.current), func(f *folder) bool {
		// A new signature may ignore a folder that is still where it was.
		nowIgnored := !f.hasLeft && !m.isSwitching() && f.name != "." && m.layout.ignores(f.name)
		return nowIgnored || byWatch[f.watch.id] != nil || !f.watch.seesEveryWrite() && places[f.place] || !m.pod.serverMayRun()
	})
	for _, f := range former {
		f.hasLeft = true
		if f.watch.exists() {
			byWatch[f.watch.id] = f
		}
	}
	m.folders = folders{current: found, former: former, byWatch: byWatch}
	m.reviewFormerFolders()
}

// reviewFormerFolders acts on the news of the former folders, and forgets those that are deleted or cannot be watched.
func (m *monitor) reviewFormerFolders() {
	var kept []*folder
	for _, f := range m.folders.former {
		news, watched := f.news, m.storage.watcher.has(f.watch.id)
		f.news = folderNews{}
		if news.appeared != "" {
			m.failForGood(newFileError(oms.ErrTampered, filepath.Join(m.storage.model.Path, news.appeared),
				"appeared in a folder that has left the model, which the server may still read"))
		}
		deleted := f.watch.exists() && !watched
		// Without events, a folder that was deleted looks like one that was moved. An empty one is not worth a pod.
		if !deleted && (news.lostEvents || !f.watch.seesEveryWrite() && f.holdsSignedFiles) {
			m.pod.retire(fmt.Sprintf("the server may still read an earlier copy of folder %q, and the agent cannot tell whether that is unchanged",
				filepath.Join(m.storage.model.Path, f.name)))
		}
		if watched && len(kept) < maxFormerFolders {
			kept = append(kept, f)
			continue
		}
		if watched {
			m.pod.retire(fmt.Sprintf("more than %d folders have left model %q, and the agent cannot watch them all", maxFormerFolders, m.storage.model.Path))
		}
		delete(m.folders.byWatch, f.watch.id)
	}
	m.folders.former = kept
}

// keepsFolderWatch reports whether a watch must outlast the scans.
func (m *monitor) keepsFolderWatch(id int32) bool { return m.folders.byWatch[id] != nil }

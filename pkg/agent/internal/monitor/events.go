package monitor

import (
	"cmp"
	"path"
	"path/filepath"
	"time"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// event is what inotify says of one path.
type event struct {
	kind     eventKind
	path     string
	isFolder bool
	// watch is set for [eventNameInFolder].
	watch int32
}

type eventKind int

const (
	// eventWritten also stands for a truncation, and for `touch -m`.
	eventWritten eventKind = iota
	eventAttributes
	// eventClosed says that a file was open for writing. A write through a memory mapping raises no other event.
	eventClosed
	// eventAppeared stands for a name that was created, or that something was renamed to.
	eventAppeared
	eventRemoved
	// eventOverflow has no path. It says that events were lost.
	eventOverflow
	// eventMoved says that the watched file or folder itself was renamed.
	eventMoved
	// eventFormerFile has no path. It says that the [fate] of a file that has left the model may have changed.
	eventFormerFile
	// eventNameInFolder comes before each eventAppeared, and also for a folder that has no path any more. Its path is only the name.
	eventNameInFolder
)

// maxEarlyEvents is as many as the kernel queues by default.
const maxEarlyEvents = 16384

// handleEvent decides what an event means for the model. Events about ignored
// files and about the model's neighbours cause no work, however many there are.
func (m *monitor) handleEvent(e event) {
	switch e.kind {
	case eventFormerFile:
		m.reviewFormerFiles()
		return
	case eventNameInFolder:
		m.handleNameInFolder(e)
		return
	case eventOverflow:
		m.reviewFormerFiles()
		m.handleLostFolderEvents()
		m.handleLostPathEvents()
	case eventAppeared:
		if _, hasLeft := m.layout.formerPaths[e.path]; hasLeft {
			m.failForRefill(e.path)
		}
	}
	changesName := e.kind == eventAppeared || e.kind == eventRemoved
	if e.kind == eventOverflow || changesName && m.scanErr != nil || m.signature != nil && e.path == m.signature.path {
		m.scanRequested = true
	}
	files := m.ledger.filesAt(e.path)
	var err error
	switch {
	case len(files) > 0:
		for _, f := range files {
			err = cmp.Or(err, m.handleFileEvent(f, e.kind))
		}
	case m.layout.ancestors[e.path]:
		if changesName {
			err = m.handleSwitch(e)
		}
	default:
		if m.scanning && len(m.earlyEvents) < maxEarlyEvents {
			m.earlyEvents = append(m.earlyEvents, e)
		}
		if changesName {
			err = m.handleUnsignedName(e)
		}
	}
	if err != nil {
		m.failForChange(err)
	}
	m.takeDepartures()
}

func (m *monitor) handleFileEvent(f *file, kind eventKind) error {
	switch kind {
	case eventWritten:
		return m.ledger.recordWrite(f)
	case eventAppeared:
		return m.ledger.recordRename(f)
	case eventAttributes:
		m.ledger.recordAttributes(f)
		return nil
	case eventClosed:
		m.ledger.queue.add(f, newAttributes)
		return nil
	}
	m.scanRequested = true
	if m.isSwitching() {
		return nil // The model that was switched away from may be deleted.
	}
	return m.ledger.tampered(f, m.storage.either("is signed but missing", "is pinned but missing"))
}

// switchState says what has happened to the links and folders that lead to the
// signed files. It lasts until the files behind them have been scanned and hashed.
type switchState int

const (
	notSwitching switchState = iota
	// switchBegun means that one was removed, and another may take its place.
	switchBegun
	switchMade
)

func (m *monitor) isSwitching() bool { return m.switchState != notSwitching }

// handleSwitch follows a link or folder that leads to signed files. What is behind it now is a new version
// of the model. The version before is out of reach, so the check fails unless all of that has been hashed.
func (m *monitor) handleSwitch(e event) error {
	m.scanRequested, m.outdatedAt = true, m.ledger.now()
	m.doubtFolders(e.path)
	if e.kind == eventRemoved {
		m.switchState = max(m.switchState, switchBegun)
		return nil
	}
	unhashed := m.switchState == switchMade || m.ledger.hasUnhashedVersion()
	m.switchState = switchMade
	if unhashed {
		return newFileError(oms.ErrTampered, e.path, "was replaced before the model's last change could be hashed")
	}
	m.requestedScanAt = time.Time{} // Nothing behind it is watched until that scan.
	return nil
}

// handleEarlyEvents handles the events that came during a scan, now that their paths are known.
func (m *monitor) handleEarlyEvents(events []event) {
	for _, e := range events {
		if m.layout.ancestors[e.path] && len(m.ledger.filesAt(e.path)) == 0 {
			// This is most likely the switch that the scan has just followed.
			m.scanRequested = true
		} else {
			m.handleEvent(e)
		}
	}
}

// handleUnsignedName fails the check for a new file at once, since the server may read it before a scan gets there.
func (m *monitor) handleUnsignedName(e event) error {
	folder, inModel := m.layout.folders[filepath.Dir(e.path)]
	name := path.Join(folder, filepath.Base(e.path))
	if !inModel || m.layout.ignores(name) {
		return nil
	}
	m.scanRequested = true
	if e.kind == eventAppeared {
		m.markChanged() // If the scan cannot list a new folder, that must not pass for an outage of the storage.
	}
	// The kubelet updates a projected volume through temporary names, which the scan knows to pass over.
	mount, _ := m.storage.mounts.Containing(e.path)
	if e.kind == eventRemoved || e.isFolder || mount.Projected || m.isSwitching() {
		return nil
	}
	return newFileError(oms.ErrUnsigned, filepath.Join(m.storage.model.Path, name), m.storage.either("is not in the signature", "is not among the pinned files"))
}

// Package cache manages the folders of fetched models in a volume that several pods may share.
// Pods coordinate only through flock, so a pod that is killed holds nothing up.
package cache

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"syscall"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/source/fetch"
)

// Files in a version's meta folder, beside the signatures and [agentapi.InUseLock].
const (
	// fetchLock is held by the one pod that may write to the version. Its mtime is when the version was last known to be used.
	fetchLock  = "fetch.lock"
	recordFile = "record.json"
)

// maxMetaBytes is enough for a signature, and for the stamps of all the files that it can list.
const maxMetaBytes = 128 << 20

// Record is what a fetch leaves for the next.
type Record struct {
	// Bytes is the size of the whole model. It is set before the download, so that other pods count it.
	Bytes int64 `json:"bytes"`
	// Names is a hash of the files' names, which the model's digest does not cover.
	Names string `json:"names"`
	// HashedAt is the start of the last fetch that relied on no earlier stamp.
	HashedAt time.Time              `json:"hashedAt"`
	Stamps   map[string]fetch.Stamp `json:"stamps"`
}

// Locked is a version that this process alone may write to, until [Locked.Close].
type Locked struct {
	agentapi.Version
	Root *os.Root
	lock *os.File
}

// Lock makes a version's folders, and waits until no other pod writes to them. Until then it calls waiting again and again.
func Lock(ctx context.Context, root *os.Root, version agentapi.Version, waiting func(progress bool)) (*Locked, error) {
	if err := fetch.MakeFolder(root, version.Meta()); err != nil {
		return nil, err
	}
	lock, err := openLock(root, version, fetchLock)
	if err != nil {
		return nil, err
	}
	if err := awaitTurn(ctx, root, version, lock, waiting); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	inUse, err := openLock(root, version, agentapi.InUseLock) // The agent cannot create it.
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &Locked{Version: version, Root: root, lock: lock}, inUse.Close()
}

// MarkUsed keeps the version from being dropped for a while. The pods that wait for it see that as progress.
func (v *Locked) MarkUsed() error { return markUsed(v.lock) }

// Close lets the next pod write to the version.
func (v *Locked) Close() error { return v.lock.Close() }

// IsInUse reports whether a pod holds the version.
func (v *Locked) IsInUse() bool { return isShared(v.Root, v.Version, agentapi.InUseLock) }

// isShared reports whether any pod holds a lock.
func isShared(root *os.Root, version agentapi.Version, name string) bool {
	lock, err := openLock(root, version, name)
	if err != nil {
		return false
	}
	defer lock.Close()
	free, err := tryLock(lock)
	return !free && err == nil
}

// Hold keeps a version from being dropped until release is called, which counts as a use. It is for the time until the pod's agent takes over.
func Hold(volume string, version agentapi.Version) (release func(), err error) {
	root, err := os.OpenRoot(volume)
	if err != nil {
		return nil, err
	}
	inUse, err := openLock(root, version, agentapi.InUseLock)
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return func() {
		noteUse(root, version)
		_, _ = inUse.Close(), root.Close() // Nothing was written.
	}, syscall.Flock(int(inUse.Fd()), syscall.LOCK_SH)
}

// noteUse cannot fail, since a mark only keeps a version for longer.
func noteUse(root *os.Root, version agentapi.Version) {
	if lock, err := openLock(root, version, fetchLock); err == nil {
		_, _ = markUsed(lock), lock.Close()
	}
}

// markUsed writes, since only a file's owner may set its times.
func markUsed(lock *os.File) error {
	_, err := lock.WriteAt([]byte{'\n'}, 0)
	return err
}

// openLock opens for writing, which NFS needs for an exclusive lock. A lock file is never removed, or two pods could lock different files.
func openLock(root *os.Root, version agentapi.Version, name string) (*os.File, error) {
	return fetch.OpenOwn(root, path.Join(version.Meta(), name), 0o664)
}

func tryLock(f *os.File) (held bool, err error) {
	switch err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); {
	case errors.Is(err, syscall.EWOULDBLOCK):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("the volume does not support flock, which a cache needs: %w", err)
	}
	return true, nil
}

// ReadMeta returns a file of the meta folder, or nil if it cannot be read.
func (v *Locked) ReadMeta(name string) []byte { return readMeta(v.Root, v.Version, name) }

func readMeta(root *os.Root, version agentapi.Version, name string) []byte {
	f, err := root.OpenFile(path.Join(version.Meta(), name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxMetaBytes {
		return nil
	}
	data, _ := io.ReadAll(io.LimitReader(f, maxMetaBytes)) // Its reader finds that it is incomplete.
	return data
}

// WriteMeta replaces a file of the meta folder in one step.
func (v *Locked) WriteMeta(name string, data []byte) error {
	final, staged := path.Join(v.Meta(), name), path.Join(string(v.Version), "staged")
	if err := v.Root.RemoveAll(staged); err != nil {
		return err
	}
	if info, err := v.Root.Lstat(final); err == nil && info.IsDir() {
		if err := v.Root.RemoveAll(final); err != nil {
			return err
		}
	}
	f, err := v.Root.OpenFile(staged, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return v.Root.Rename(staged, final)
}

// Record returns the zero value if there is none, or if it is damaged.
func (v *Locked) Record() (record Record) {
	if json.Unmarshal(v.ReadMeta(recordFile), &record) != nil {
		return Record{}
	}
	return record
}

// WriteRecord replaces the record.
func (v *Locked) WriteRecord(record Record) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return v.WriteMeta(recordFile, data)
}

package cache

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/source/fetch"
)

// keepFor is how long after its last known use a version may not be dropped. It also covers the time between a fetch and the start of its agent.
const keepFor = time.Hour

var versionName = regexp.MustCompile(`^[0-9a-f]{64}$`)

// stored is another version of the same namespace.
type stored struct {
	agentapi.Version
	bytes    int64
	lastUsed time.Time
}

// MakeRoom drops other versions of the namespace, the least recently used first, until a model of total bytes is within
// maxBytes, and until needed bytes are free. maxBytes may be 0. If the disk stays too full, the download says so.
func (v *Locked) MakeRoom(ctx context.Context, total, needed, maxBytes int64, now time.Time) error {
	if maxBytes > 0 && total > maxBytes {
		return fmt.Errorf("the model has %s, and the cache's maxSize is %s; raise that", fetch.FormatBytes(total), fetch.FormatBytes(maxBytes))
	}
	others, err := v.others()
	if err != nil {
		return err
	}
	var used int64
	for _, other := range others {
		used += other.bytes
	}
	if free, err := fetch.FreeSpace(v.Root); err != nil || free < needed-used {
		return err // Nothing is dropped for a model that would not fit anyway.
	}
	overLimit := func() bool { return maxBytes > 0 && used+total > maxBytes }
	for _, other := range others {
		free, err := fetch.FreeSpace(v.Root)
		if err != nil {
			return err
		}
		if free >= needed && !overLimit() {
			break
		}
		if dropped, err := v.drop(ctx, other, now); err != nil {
			return fmt.Errorf("dropping an old version from the cache: %w", err)
		} else if dropped {
			used -= other.bytes
		}
	}
	if overLimit() {
		return fmt.Errorf("the model needs %s, and the cache's maxSize of %s leaves %s, since its other versions are in use or were within the last hour; "+
			"raise maxSize, or wait", fetch.FormatBytes(total), fetch.FormatBytes(maxBytes), fetch.FormatBytes(maxBytes-used))
	}
	return nil
}

// others returns the namespace's other versions that take up space, the least recently used first.
func (v *Locked) others() (others []stored, err error) {
	namespace := path.Dir(string(v.Version))
	entries, err := fs.ReadDir(v.Root.FS(), namespace)
	for _, entry := range entries {
		version := agentapi.Version(path.Join(namespace, entry.Name()))
		if !entry.IsDir() || !versionName.MatchString(entry.Name()) || version == v.Version {
			continue
		}
		var record struct{ Bytes int64 }
		lock, err := v.Root.Lstat(path.Join(version.Meta(), fetchLock))
		if err == nil && json.Unmarshal(readMeta(v.Root, version, recordFile), &record) == nil && record.Bytes > 0 {
			others = append(others, stored{Version: version, bytes: record.Bytes, lastUsed: lock.ModTime()})
		}
	}
	slices.SortFunc(others, func(a, b stored) int { return a.lastUsed.Compare(b.lastUsed) })
	return others, err
}

// isUnfinished reports whether a version's download has begun and has not ended. No pod can start on it, so it is not kept for its last use.
func (v *Locked) isUnfinished(version agentapi.Version) bool {
	_, err := v.Root.Lstat(version.Staging())
	return err == nil
}

// lockToDrop takes another version's lock. It waits only for a download that makes no progress, whose pod then gives way.
func (v *Locked) lockToDrop(ctx context.Context, other agentapi.Version, lock *os.File) (held bool, err error) {
	if held, err := tryLock(lock); held || err != nil || !v.isUnfinished(other) {
		return held, err
	}
	ctx, giveUp := context.WithTimeout(ctx, 2*Patience)
	defer giveUp()
	err = awaitTurn(ctx, v.Root, other, lock, func(progress bool) {
		if progress {
			giveUp()
		}
	})
	if err != nil && ctx.Err() != nil {
		return false, nil
	}
	return err == nil, err
}

// drop removes a version's files, unless a pod fetches or uses it, or has used it lately.
func (v *Locked) drop(ctx context.Context, other stored, now time.Time) (dropped bool, err error) {
	lock, err := openLock(v.Root, other.Version, fetchLock)
	if errors.Is(err, fs.ErrPermission) {
		return false, nil // It is another user's.
	} else if err != nil {
		return false, err
	}
	defer lock.Close()
	if held, err := v.lockToDrop(ctx, other.Version, lock); !held {
		return false, err
	}
	// These are read again, since a pod may have come and gone before the lock was taken.
	if now.Sub(modTime(lock)) < keepFor && !v.isUnfinished(other.Version) {
		return false, nil
	}
	inUse, err := openLock(v.Root, other.Version, agentapi.InUseLock)
	if err != nil {
		return false, err
	}
	defer inUse.Close()
	if unused, err := tryLock(inUse); !unused {
		return false, errors.Join(err, markUsed(lock))
	}
	// The record goes last, so that a drop that is interrupted is done again.
	for _, name := range []string{other.Model(), other.Staging(), path.Join(other.Meta(), recordFile)} {
		if err := v.Root.RemoveAll(name); err != nil {
			return false, err
		}
	}
	return true, nil
}

// MarkVersionsInUse notes the present as the last use of each other version that an agent holds. An agent cannot, as its mounts are read-only.
func (v *Locked) MarkVersionsInUse() {
	others, _ := v.others() // The marks only keep a version for longer.
	for _, other := range others {
		if isShared(v.Root, other.Version, agentapi.InUseLock) {
			noteUse(v.Root, other.Version)
		}
	}
}

// FreeSomeSpace is for a disk that is too full even for a new version's locks and signature.
func FreeSomeSpace(ctx context.Context, root *os.Root, version agentapi.Version, now time.Time) error {
	const some = 1 << 20
	return (&Locked{Version: version, Root: root}).MakeRoom(ctx, 0, some, 0, now)
}

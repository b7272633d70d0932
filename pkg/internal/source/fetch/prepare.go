package fetch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"sync"
	"syscall"

	"golang.org/x/sync/semaphore"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// maxFileBytes is the largest size that a source may announce. The sizes of all files that a signature can list then add up without overflow.
const maxFileBytes = 16 << 40

// fetch downloads the missing files, once it is sure that the source has them and that they fit.
func (r *run) fetch(ctx context.Context) error {
	missing := r.missing()
	if len(missing) == 0 {
		return nil
	}
	if err := forEach(ctx, missing, connections, r.findSize); err != nil {
		return err
	}
	if err := r.findPartials(missing); err != nil {
		return err
	}
	var total int64
	for _, stamp := range r.good.stamps {
		total += stamp.Size
	}
	done, needed := total, int64(0)
	for _, file := range missing {
		total, done = total+file.Size, done+file.resumed
		needed += max(0, file.Size-max(file.resumed, file.allocated))
	}
	if err := r.checkSpace(total, needed); err != nil {
		return err
	}

	var mu sync.Mutex
	d := &downloader{run: r, connections: semaphore.NewWeighted(connections), count: func(bytes int64) {
		mu.Lock()
		defer mu.Unlock()
		done += bytes
		if r.Progress != nil {
			r.Progress(done, total)
		}
	}}
	d.count(0)
	return forEach(ctx, missing, connections, func(ctx context.Context, file *wantedFile) error {
		if err := d.download(ctx, file); err != nil || !r.inPlace() {
			return err
		}
		return r.giveName(file)
	})
}

// findSize asks the source about a file, unless the file comes from the source's own list.
func (r *run) findSize(ctx context.Context, file *wantedFile) error {
	if r.Model != nil {
		remote, err := Stat(ctx, r.Source, file.Name)
		switch {
		case errors.Is(err, ErrNoSuchFile) && r.Model.Signer() == oms.NoSigner:
			return tamperedError(fmt.Sprintf("file %.200q is pinned, but the source does not have it", file.Name))
		case errors.Is(err, ErrNoSuchFile):
			return tamperedError(fmt.Sprintf("file %.200q is signed, but the source does not have it", file.Name))
		case err != nil:
			return err
		case file.Size != oms.AnySize && file.Size != remote.Size:
			return tamperedError(fmt.Sprintf("file %.200q has %d bytes in the source, but was signed with %d", file.Name, remote.Size, file.Size))
		}
		file.Size = remote.Size
	}
	if file.Size > maxFileBytes {
		return fmt.Errorf("the source announces %s for the file %.200q, and the limit is %s", FormatBytes(file.Size), file.Name, FormatBytes(maxFileBytes))
	}
	return nil
}

type tamperedError string

func (e tamperedError) Error() string { return string(e) }
func (tamperedError) Unwrap() error   { return oms.ErrTampered }

// findPartials notes how much of each file an earlier job has written, and removes the partial files that are of no use any more.
func (r *run) findPartials(missing []*wantedFile) error {
	byPartialName := map[string]*wantedFile{}
	for _, file := range missing {
		file.partial = partialName(file)
		byPartialName[file.partial] = file
	}
	if err := MakeFolder(r.Root, r.Staging); err != nil {
		return err
	}
	entries, err := fs.ReadDir(r.Root.FS(), r.Staging)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name, file := path.Join(r.Staging, entry.Name()), byPartialName[entry.Name()]
		if file == nil {
			if err := r.Root.RemoveAll(name); err != nil {
				return err
			}
			continue
		}
		f, err := OpenOwn(r.Root, name, partialMode)
		if err != nil {
			return err
		}
		file.resumed = readPartial(f, file.Size).total()
		if info, err := f.Stat(); err == nil {
			file.allocated = info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		_ = f.Close() // Nothing was written.
	}
	return nil
}

func (r *run) checkSpace(total, needed int64) error {
	if r.MakeRoom != nil {
		if err := r.MakeRoom(total, needed); err != nil {
			return err
		}
	}
	free, err := FreeSpace(r.Root)
	if err == nil && free < needed {
		return fmt.Errorf("the download needs %s of disk space, and only %s is free; free some space, or use a larger volume", FormatBytes(needed), FormatBytes(free))
	}
	return err
}

// FreeSpace returns how many bytes an unprivileged user may still write to root's file system.
func FreeSpace(root *os.Root) (int64, error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(root.Name(), &stat); err != nil {
		return 0, fmt.Errorf("finding the free disk space: %w", err)
	}
	if stat.Blocks == 0 {
		return math.MaxInt64, nil // Some network file systems do not say.
	}
	return int64(min(stat.Bavail, math.MaxInt64/uint64(stat.Bsize))) * int64(stat.Bsize), nil //nolint:gosec,unconvert // The types differ between systems.
}

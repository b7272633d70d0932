package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// maxFileBytes is the largest size that a source may announce. The sizes of all files that a signature can list then add up without overflow.
const maxFileBytes = 16 << 40

// Job makes a folder hold a signed model. It requests only the files that are missing or bad.
type Job struct {
	// Model has the signature, which has been verified.
	Model  *oms.Model
	Source Source

	// Root confines every write. In it, Folder is the model's, and Staging is for partial files.
	Root            *os.Root
	Folder, Staging string
	// RemoveUnsigned deletes whatever else is in Folder. Without it such a file is an error, unless the model ignores it.
	RemoveUnsigned bool
	// Known has the stamps of an earlier job. A file that still has its stamp is not hashed again.
	Known map[string]Stamp

	// MakeRoom, if set, is called before a download with the model's size and the bytes that are still to be written.
	MakeRoom func(total, needed int64) error
	// LimitPageCache writes to disk as the bytes arrive, for a process whose memory limit includes the page cache.
	// A file is then also on disk before it gets its name.
	LimitPageCache bool
	// Progress, if set, is told how many of the model's bytes are there, once a download has begun. Calls do not overlap.
	Progress func(done, total int64)
}

// missingFile is a signed file that is to be downloaded.
type missingFile struct {
	oms.SignedFile
	// size is what the source announces, and resumed is how much of it an earlier job has written.
	size, resumed int64
}

// Run returns the stamps of the files that are good, even if it fails.
func (j Job) Run(ctx context.Context) (good map[string]Stamp, err error) {
	files := j.Model.Files()
	if files[0].Name == "." {
		return nil, fmt.Errorf("%w: it is that of a single file, and a source is a folder; sign the folder, or sign the URI", oms.ErrSignatureInvalid)
	}
	if err := errors.Join(MakeFolder(j.Root, j.Folder), j.clearUnsigned(files)); err != nil {
		return nil, err
	}
	if good, err = j.findGood(ctx, files); err != nil {
		return good, err
	}
	var missing []missingFile
	var present int64
	for _, file := range files {
		if stamp, ok := good[file.Name]; ok {
			present += stamp.Size
		} else {
			missing = append(missing, missingFile{SignedFile: file})
		}
	}
	if len(missing) > 0 {
		err = j.fetch(ctx, missing, present, good)
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return good, fmt.Errorf("the disk filled up during the download, which can resume once there is space: %w", err)
	} else if err != nil {
		return good, err
	}
	return good, j.Root.RemoveAll(j.Staging)
}

// fetch downloads the missing files, and adds each to good.
func (j Job) fetch(ctx context.Context, missing []missingFile, present int64, good map[string]Stamp) error {
	if err := j.findSizes(ctx, missing); err != nil {
		return err
	}
	if err := j.findPartials(missing); err != nil {
		return err
	}
	total, done := present, present
	for _, file := range missing {
		total, done = total+file.size, done+file.resumed
	}
	if err := j.checkSpace(total, total-done); err != nil {
		return err
	}

	var mu sync.Mutex
	d := &downloader{Job: j, connections: semaphore.NewWeighted(connections), count: func(bytes int64) {
		mu.Lock()
		defer mu.Unlock()
		done += bytes
		if j.Progress != nil {
			j.Progress(done, total)
		}
	}}
	d.count(0)
	return forEach(ctx, missing, func(ctx context.Context, file *missingFile) error {
		if err := d.download(ctx, *file); err != nil {
			return err
		}
		info, err := j.Root.Lstat(path.Join(j.Folder, file.Name))
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			good[file.Name] = stampOf(file.SignedFile, info)
		}
		return err
	})
}

// findSizes asks the source about every file, so that a missing one is found before any is downloaded.
func (j Job) findSizes(ctx context.Context, missing []missingFile) error {
	return forEach(ctx, missing, func(ctx context.Context, file *missingFile) error {
		remote, err := Stat(ctx, j.Source, file.Name)
		file.size = remote.Size
		switch {
		case errors.Is(err, ErrNoSuchFile):
			return tamperedError(fmt.Sprintf("file %.200q is signed, but the source does not have it", file.Name))
		case remote.Size > maxFileBytes:
			return fmt.Errorf("the source announces %s for the file %.200q, and the limit is %s", FormatBytes(remote.Size), file.Name, FormatBytes(maxFileBytes))
		case err == nil && file.Size != oms.AnySize && file.Size != remote.Size:
			return tamperedError(fmt.Sprintf("file %.200q has %d bytes in the source, but was signed with %d", file.Name, remote.Size, file.Size))
		}
		return err
	})
}

type tamperedError string

func (e tamperedError) Error() string { return string(e) }
func (tamperedError) Unwrap() error   { return oms.ErrTampered }

// findPartials notes how much of each file an earlier job has written, and removes the partial files that are of no use any more.
func (j Job) findPartials(missing []missingFile) error {
	if err := MakeFolder(j.Root, j.Staging); err != nil {
		return err
	}
	entries, err := fs.ReadDir(j.Root.FS(), j.Staging)
	if err != nil || len(entries) == 0 {
		return err
	}
	byPartialName := map[string]*missingFile{}
	for i, file := range missing {
		byPartialName[partialName(file.SignedFile, file.size)] = &missing[i]
	}
	for _, entry := range entries {
		name, file := path.Join(j.Staging, entry.Name()), byPartialName[entry.Name()]
		if file == nil {
			if err := j.Root.RemoveAll(name); err != nil {
				return err
			}
			continue
		}
		f, err := OpenOwn(j.Root, name, partialMode)
		if err != nil {
			return err
		}
		file.resumed = readPartial(f, file.size).total()
		_ = f.Close() // Nothing was written.
	}
	return nil
}

func (j Job) checkSpace(total, needed int64) error {
	if j.MakeRoom != nil {
		if err := j.MakeRoom(total, needed); err != nil {
			return err
		}
	}
	free, err := FreeSpace(j.Root)
	if err == nil && free < needed {
		return fmt.Errorf("the download needs %s of disk space, and only %s is free; free some space, or use a larger volume", FormatBytes(needed), FormatBytes(free))
	}
	return err
}

// forEach works on as many files at once as there are connections, until one fails.
func forEach(ctx context.Context, files []missingFile, do func(context.Context, *missingFile) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(connections)
	for i := 0; i < len(files) && groupCtx.Err() == nil; i++ {
		group.Go(func() error { return do(groupCtx, &files[i]) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

package fetch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// Stamp is what a file looked like when its hash last matched. Every write moves its ctime, and no user can set that back.
type Stamp struct {
	Digest     string `json:"digest"`
	Size       int64  `json:"size"`
	ChangeTime int64  `json:"ctime"`
}

func stampOf(file oms.SignedFile, info fs.FileInfo) Stamp {
	return Stamp{Digest: file.Digest, Size: info.Size(), ChangeTime: changeTime(info.Sys().(*syscall.Stat_t))}
}

// isOwnFile is true for a regular file that has no other name.
func isOwnFile(info fs.FileInfo) bool {
	return info.Mode().IsRegular() && info.Sys().(*syscall.Stat_t).Nlink == 1
}

// MakeFolder makes each folder of a path in root. It replaces anything else that has one of the names, such as a link.
func MakeFolder(root *os.Root, name string) error {
	if name == "." {
		return nil
	}
	if err := MakeFolder(root, path.Dir(name)); err != nil {
		return err
	}
	if info, err := root.Lstat(name); err == nil && !info.IsDir() {
		if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	// Pods of several users may share a cache through their fsGroup.
	if err := root.Mkdir(name, 0o775); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// clearUnsigned leaves only signed files in the folder, and the folders on the way to them. No link remains on the way to a file.
func (j Job) clearUnsigned(files []oms.SignedFile) error {
	return fs.WalkDir(j.Root.FS(), j.Folder, func(full string, entry fs.DirEntry, err error) error {
		if err != nil || full == j.Folder {
			return err
		}
		name := strings.TrimPrefix(full, j.Folder+"/") // In the folder ".", that is full.
		_, signed := search(files, name)
		below, _ := search(files, name+"/")
		onTheWay := below < len(files) && strings.HasPrefix(files[below].Name, name+"/")
		switch {
		case signed && entry.Type().IsRegular(), onTheWay && entry.IsDir():
			return nil
		case j.RemoveUnsigned:
			err = j.Root.RemoveAll(full)
		case signed && !entry.IsDir():
			return nil // The download is renamed over it, which follows no link.
		case full != j.Staging && !j.Model.Ignores(name) && (!entry.IsDir() || signed):
			return fmt.Errorf("%w: %q", ErrNotEmpty, name)
		case full != j.Staging && !j.Model.Ignores(name):
			return nil // An empty folder is no fault, so its files decide.
		}
		if err == nil && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	})
}

// ErrNotEmpty is matched by the error for a folder that has an unsigned file, which the job may not remove.
var ErrNotEmpty = errors.New("the folder has a file that is not in the signature")

func search(files []oms.SignedFile, name string) (index int, found bool) {
	return slices.BinarySearchFunc(files, name, func(f oms.SignedFile, name string) int { return strings.Compare(f.Name, name) })
}

// findGood returns the stamp of each file that is there and is as it was signed.
func (j Job) findGood(ctx context.Context, files []oms.SignedFile) (map[string]Stamp, error) {
	var mu sync.Mutex
	good := map[string]Stamp{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, file := range files {
		name := path.Join(j.Folder, file.Name)
		info, err := j.Root.Lstat(name)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		group.Go(func() error {
			stamp, known := stampOf(file, info), j.Known[file.Name]
			// A file whose size has changed is not read, since it may have been made huge.
			resized := known.Digest == file.Digest && known.Size != stamp.Size
			if stamp == known || !resized && j.hashMatches(ctx, file.Name, info.Size()) {
				mu.Lock()
				defer mu.Unlock()
				good[file.Name] = stamp
			} else if j.RemoveUnsigned && ctx.Err() == nil {
				return j.Root.Remove(name) // Its replacement may need the space.
			}
			return ctx.Err()
		})
	}
	return good, group.Wait()
}

func (j Job) hashMatches(ctx context.Context, name string, size int64) bool {
	f, err := j.Root.OpenFile(path.Join(j.Folder, name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	return j.Model.CheckStream(name, readerFunc(func(p []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		n, err := f.Read(p[:min(int64(len(p)), size+1)])
		size -= int64(n)
		if size < 0 {
			return 0, errors.New("the file is growing")
		}
		return n, err
	})) == nil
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

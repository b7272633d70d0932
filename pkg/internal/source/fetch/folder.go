package fetch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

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

// ErrNotEmpty is matched by the error for a folder that has a file which is not the model's, and which the job may not remove.
var ErrNotEmpty = errors.New("the folder has a file that is not a part of the model")

// ErrOtherContent is matched by the error for a file that the job may not replace.
var ErrOtherContent = errors.New("the folder has a file of the same name with other content")

// clearOthers leaves only the model's files in the folder, and the folders on the way to them. No link remains on the way to a file.
func (r *run) clearOthers() error {
	var emptyFolders []string
	for _, folder := range r.layout.EmptyFolders() {
		emptyFolders = append(emptyFolders, folder+"/")
	}
	slices.Sort(emptyFolders)
	return fs.WalkDir(r.Root.FS(), r.Folder, func(full string, entry fs.DirEntry, err error) error {
		if err != nil || full == r.Folder {
			return err
		}
		name := strings.TrimPrefix(full, r.Folder+"/") // In the folder ".", that is full.
		_, wanted := r.search(name)
		below, _ := r.search(name + "/")
		empty, _ := slices.BinarySearch(emptyFolders, name+"/")
		onTheWay := below < len(r.files) && strings.HasPrefix(r.files[below].Name, name+"/") ||
			empty < len(emptyFolders) && strings.HasPrefix(emptyFolders[empty], name+"/")
		switch {
		case wanted && entry.Type().IsRegular(), onTheWay && entry.IsDir(), r.KeepEmptyFolders && entry.IsDir() && !wanted:
			return nil
		case r.Replace == ReplaceAll:
			err = r.Root.RemoveAll(full)
		case wanted && !entry.IsDir():
			return nil // If it is replaced, the download is renamed over it, which follows no link.
		case r.layout.Ignores(name):
		case wanted || !entry.IsDir():
			return fmt.Errorf("%w: %q", ErrNotEmpty, name)
		default:
			return nil // An empty folder is no fault, so its files decide.
		}
		if err == nil && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	})
}

func (r *run) search(name string) (index int, found bool) {
	return slices.BinarySearchFunc(r.files, name, func(f *wantedFile, name string) int { return strings.Compare(f.Name, name) })
}

func (r *run) pathOf(file *wantedFile) string { return path.Join(r.Folder, file.Name) }

// goodFiles has the stamp of each file that is in the folder and has the right content.
type goodFiles struct {
	mu     sync.Mutex
	stamps map[string]Stamp
}

func (g *goodFiles) add(file *wantedFile, info fs.FileInfo) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stamps[file.Name] = stampOf(file.SignedFile, info)
}

// refuseNamesInOneCase is for a file system that ignores case, as a Mac's does. One of the two files would replace the other.
func (r *run) refuseNamesInOneCase() error {
	seen := map[string]string{}
	for _, file := range r.files {
		lower := strings.ToLower(file.Name)
		if other, clashes := seen[lower]; clashes {
			if err := MakeFolder(r.Root, r.Staging); err != nil {
				return err
			}
			if _, err := r.Root.Lstat(path.Join(path.Dir(r.Staging), strings.ToUpper(path.Base(r.Staging)))); err != nil {
				return nil //nolint:nilerr // This file system tells them apart.
			}
			return fmt.Errorf("the model has both %.200q and %.200q, and this file system ignores case; use another, or exclude one", other, file.Name)
		}
		seen[lower] = file.Name
	}
	return nil
}

// refuseOtherSizes finds most files that may not be replaced before their download.
func (r *run) refuseOtherSizes(files []*wantedFile) error {
	for _, file := range files {
		if info, err := r.Root.Lstat(r.pathOf(file)); err == nil && r.Replace == ReplaceNothing && info.Size() != file.Size {
			return fmt.Errorf("%w: %q", ErrOtherContent, file.Name)
		}
	}
	return nil
}

// findGood compares the folder with files whose digests are known.
func (r *run) findGood(ctx context.Context, files []*wantedFile) error {
	return forEach(ctx, files, runtime.GOMAXPROCS(0), func(ctx context.Context, file *wantedFile) error {
		switch info, _ := r.Root.Lstat(r.pathOf(file)); {
		case info == nil: // The file is missing, or its rename will tell why it cannot be there.
		case r.isGood(ctx, file, info):
			r.good.add(file, info)
		case ctx.Err() != nil:
			return ctx.Err()
		case r.Replace == ReplaceNothing:
			return fmt.Errorf("%w: %q", ErrOtherContent, file.Name)
		case r.inPlace():
			return r.Root.Remove(r.pathOf(file)) // Its replacement may need the space.
		}
		return nil
	})
}

func (r *run) isGood(ctx context.Context, file *wantedFile, info fs.FileInfo) bool {
	switch known := r.Known[file.Name]; {
	case !info.Mode().IsRegular():
		return false
	case known == stampOf(file.SignedFile, info):
		return true
	case known.Digest == file.Digest && known.Size != info.Size(), file.Size != oms.AnySize && file.Size != info.Size():
		return false // It is not read, since it may have been made huge.
	}
	f, err := r.open(file)
	if err != nil {
		return false
	}
	defer f.Close()
	size := info.Size()
	_, err = r.check(file, readerFunc(func(p []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		n, err := f.Read(p[:min(int64(len(p)), size+1)])
		size -= int64(n)
		if size < 0 {
			return 0, errors.New("the file is growing")
		}
		return n, err
	}))
	return err == nil
}

// open never blocks on a FIFO that was put in a file's place.
func (r *run) open(file *wantedFile) (*os.File, error) {
	return r.Root.OpenFile(r.pathOf(file), os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

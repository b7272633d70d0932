package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/modelkeel/modelkeel/pkg/internal/source/fetch"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

const (
	partialName = ".modelkeel-partial"
	// pullHome exists until a pull has finished. It lies in the model's folder, to be on the same file system,
	// and below .github, which every verifier ignores: the model that the folder has goes on verifying.
	pullHome    = ".github/" + partialName
	pullLock    = pullHome + "/lock"
	pullStaging = pullHome + "/files"
)

// pullFolder is a folder that this process alone may pull into, until Close.
type pullFolder struct {
	*os.Root
	lock *os.File
}

func openPullFolder(dir string) (*pullFolder, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	lock, err := lockForPull(root)
	// A pull that ends removes its lock and the folders above it, which may happen between any two steps.
	for attempts := 10; errors.Is(err, fs.ErrNotExist) && attempts > 0; attempts-- {
		lock, err = lockForPull(root)
	}
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	if info, err := root.Lstat(partialName); err == nil && info.IsDir() {
		_ = root.Rename(partialName, pullStaging) // Partial files that lie at the top are resumed too.
	}
	return &pullFolder{root, lock}, nil
}

func lockForPull(root *os.Root) (_ *os.File, err error) {
	if info, err := root.Lstat(path.Dir(pullHome)); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("a pull keeps its partial files in the folder %s, and a file or a link has that name; move it away", path.Dir(pullHome))
	}
	if err := root.MkdirAll(pullHome, 0o775); err != nil {
		return nil, err
	}
	lock, err := root.OpenFile(pullLock, os.O_RDWR|os.O_CREATE, 0o664) // NFS locks only a file that is open for writing.
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = lock.Close() // Nothing was written.
		}
	}()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, errors.New("another pull is using the folder; wait until it has ended")
	} else if err != nil {
		return nil, fmt.Errorf("the file system does not support flock, which keeps two pulls apart: %w", err)
	}
	locked, _ := lock.Stat() // If either fails, the two are not the same.
	named, _ := root.Stat(pullLock)
	if !os.SameFile(locked, named) {
		return nil, &fs.PathError{Op: "flock", Path: pullLock, Err: fs.ErrNotExist}
	}
	return lock, nil
}

// Close leaves nothing of the pull behind, except the partial files that the next can resume.
func (f *pullFolder) Close() error {
	for _, name := range []string{pullStaging, pullLock, pullHome, path.Dir(pullHome)} {
		if info, err := f.Lstat(name); err == nil && (info.IsDir() || name == pullLock) {
			_ = f.Remove(name) // A folder stays unless it is empty.
		}
	}
	return errors.Join(f.lock.Close(), f.Root.Close())
}

// hasSignature reports whether the folder has this very signature. Another one is an error, unless it may be overwritten.
func (f *pullFolder) hasSignature(signature []byte, overwrite bool) (bool, error) {
	info, err := f.Lstat(oms.DefaultSignature)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if info.IsDir() {
		return false, fmt.Errorf("a folder is in the place of %s; move it away", oms.DefaultSignature)
	}
	var present []byte
	if info.Mode().IsRegular() && info.Size() == int64(len(signature)) {
		if present, err = f.ReadFile(oms.DefaultSignature); err != nil {
			return false, err
		}
	}
	same := bytes.Equal(present, signature)
	if !same && !overwrite {
		return false, fmt.Errorf("%w: %q", fetch.ErrOtherContent, oms.DefaultSignature)
	}
	return same, nil
}

// writeSignature replaces the folder's signature in one step.
func (f *pullFolder) writeSignature(signature []byte) error {
	staged := path.Join(pullStaging, oms.DefaultSignature)
	if err := f.MkdirAll(pullStaging, 0o775); err != nil {
		return err
	}
	file, err := fetch.OpenOwn(f.Root, staged, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(signature)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return f.Rename(staged, oms.DefaultSignature)
}

// refuseUnfinishedPull keeps `sign` from taking a part of a model for the whole.
func refuseUnfinishedPull(model string) error {
	for _, name := range []string{pullHome, partialName} {
		if _, err := os.Lstat(filepath.Join(model, name)); err == nil {
			return fmt.Errorf("a pull into %q has not finished; run it again, or remove the folder %s in it", model, name)
		}
	}
	return nil
}

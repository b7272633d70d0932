package fetch

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
)

// syncReplacements writes to disk each download that will replace a file, so that a power cut cannot take both.
func (r *run) syncReplacements(files []*wantedFile) error {
	for _, file := range files {
		if _, err := r.Root.Lstat(r.pathOf(file)); err != nil {
			continue
		}
		if err := r.onPartial(file, (*os.File).Sync); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) onPartial(file *wantedFile, do func(*os.File) error) error {
	f, err := r.Root.OpenFile(path.Join(r.Staging, file.partial), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return errors.Join(do(f), f.Close())
}

// giveName moves a download that has verified into the folder.
func (r *run) giveName(file *wantedFile) error {
	final := r.pathOf(file)
	cutCounts := func(f *os.File) error { return f.Truncate(file.Size) }
	if err := errors.Join(r.Root.MkdirAll(path.Dir(final), 0o775), r.onPartial(file, cutCounts)); err != nil {
		return err
	}
	if err := r.Root.Rename(path.Join(r.Staging, file.partial), final); err != nil {
		return err
	}
	info, err := r.Root.Lstat(final)
	if err == nil {
		r.good.add(file, info)
	}
	return err
}

func (r *run) makeEmptyFolders() error {
	for _, folder := range r.layout.EmptyFolders() {
		if err := r.Root.MkdirAll(path.Join(r.Folder, folder), 0o775); err != nil {
			return err
		}
	}
	return nil
}

// markPrograms makes each program executable, such as the stub of Triton's Python backend. Neither a source nor a signature has the files' modes.
func (r *run) markPrograms() error {
	for _, file := range r.files {
		// Another user's file in a cache keeps its mode.
		if err := r.markProgram(file); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

func (r *run) markProgram(file *wantedFile) error {
	f, err := r.open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	start := make([]byte, 4)
	_, _ = io.ReadFull(f, start) // A shorter file is no program.
	info, err := f.Stat()
	if err != nil || info.Mode()&0o100 != 0 || !bytes.Equal(start, []byte("\x7fELF")) && !bytes.HasPrefix(start, []byte("#!")) {
		return err
	}
	if err := f.Chmod(info.Mode() | info.Mode()&0o444>>2); err != nil {
		return err
	}
	if info, err = f.Stat(); err == nil {
		r.good.add(file, info) // Its ctime has moved.
	}
	return err
}

package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// Job makes a folder hold a model. It requests only the files that are missing or bad.
type Job struct {
	// Model has the files' hashes, from a signature or a list that has been verified. Without one, the job takes Unsigned.
	Model    *oms.Model
	Unsigned Unsigned
	Source   Source

	// Root confines every write. In it, Folder is the model's, and Staging is for the files that do not have their names yet.
	Root            *os.Root
	Folder, Staging string
	// Replace says what the job may do to the files that are in Folder already.
	Replace Replace
	// KeepEmptyFolders spares the folders that are not the model's, but not their files. A pod on the same files may need them.
	KeepEmptyFolders bool
	// Known has the stamps of an earlier job. A file that still has its stamp is not hashed again.
	Known map[string]Stamp

	// MakeRoom, if set, is called before a download with the model's size and the bytes that are still to be written.
	MakeRoom func(total, needed int64) error
	// LimitPageCache writes to disk as the bytes arrive, for a process whose memory limit includes the page cache.
	// A file is then also on disk before it gets its name.
	LimitPageCache bool
	// Progress, if set, is told how many of the model's bytes are there, once a download has begun. Calls do not overlap.
	Progress func(done, total int64)
	// Hashing, if set, is called again and again while files are hashed. Calls may overlap.
	Hashing func()
}

// Replace says which files of a folder a [Job] may replace or remove.
type Replace int

// With all but ReplaceAll, a file that is not the model's is an error, unless the model ignores it.
const (
	// ReplaceNothing makes it an error if one of the model's names has other content.
	ReplaceNothing Replace = iota
	// ReplaceBadFiles replaces such files, but only once all of the model's files have verified.
	ReplaceBadFiles
	// ReplaceAll is for a folder that holds nothing of value. Whatever is not the model's is removed.
	ReplaceAll
)

// wantedFile is a file of the model.
type wantedFile struct {
	// Size is [oms.AnySize] until the source has been asked. In an unsigned model, Digest may be empty until the file is downloaded.
	oms.SignedFile
	// partial is its name in the staging folder, and resumed is how much of it an earlier job has written.
	partial string
	resumed int64
	// allocated is how much of the disk the partial file has already.
	allocated int64
	// tag is the source's, in an unsigned model.
	tag string
}

// run is the state of a [Job].
type run struct {
	Job
	// layout has the model's names. Its hashes count only if it is the job's Model.
	layout *oms.Model
	files  []*wantedFile
	good   goodFiles
}

// Run returns the stamps of the files that are good, even if it fails.
func (j Job) Run(ctx context.Context) (good map[string]Stamp, err error) {
	r := &run{Job: j, layout: j.Model, good: goodFiles{stamps: map[string]Stamp{}}}
	if j.Model == nil {
		r.layout, r.files, err = j.Unsigned.describe()
	} else {
		r.files, err = filesOf(j.Model)
	}
	if err != nil {
		return nil, err
	}
	err = r.run(ctx)
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		err = fmt.Errorf("the disk filled up during the download, which can resume once there is space: %w", err)
	}
	return r.good.stamps, err
}

// Names returns the names of the model's files, sorted.
func (j Job) Names() (names []string) {
	if j.Model != nil {
		for _, file := range j.Model.Files() {
			names = append(names, file.Name)
		}
	}
	for _, file := range j.Unsigned.Files {
		if !file.IsFolder() {
			names = append(names, file.Name)
		}
	}
	slices.Sort(names)
	return names
}

func filesOf(model *oms.Model) (files []*wantedFile, _ error) {
	for _, file := range model.Files() {
		files = append(files, &wantedFile{SignedFile: file})
	}
	if files[0].Name == "." {
		return nil, fmt.Errorf("%w: it is that of a single file, and a source is a folder; sign the folder, or sign the URI", oms.ErrSignatureInvalid)
	}
	return files, nil
}

// inPlace is true if each file takes its name as soon as it has verified. Otherwise the folder stays as it is until all have.
func (r *run) inPlace() bool { return r.Replace == ReplaceAll && r.Model != nil }

func (r *run) run(ctx context.Context) error {
	if err := MakeFolder(r.Root, r.Folder); err != nil {
		return err
	}
	// The folder of a cache may hold the pinned model, which an unsigned source has yet to match.
	if r.Replace != ReplaceAll || r.inPlace() {
		if err := r.clearOthers(); err != nil {
			return err
		}
	}
	var hashed, unhashed []*wantedFile
	for _, file := range r.files {
		if file.Digest == "" {
			unhashed = append(unhashed, file)
		} else {
			hashed = append(hashed, file)
		}
	}
	if err := r.refuseNamesInOneCase(); err != nil {
		return err
	}
	if err := cmp.Or(r.refuseOtherSizes(unhashed), r.findGood(ctx, hashed)); err != nil {
		return err
	}
	if err := r.fetch(ctx); err != nil {
		return err
	}
	if !r.inPlace() {
		if err := r.commit(ctx, unhashed); err != nil {
			return err
		}
	}
	return errors.Join(r.makeEmptyFolders(), r.markPrograms(), r.Root.RemoveAll(r.Staging))
}

// missing returns the files that are not known to be good.
func (r *run) missing() []*wantedFile {
	return slices.DeleteFunc(slices.Clone(r.files), func(f *wantedFile) bool { _, good := r.good.stamps[f.Name]; return good })
}

// commit gives the downloaded files their names. unhashed are those whose hash only the download has shown.
func (r *run) commit(ctx context.Context, unhashed []*wantedFile) error {
	if r.Model == nil {
		if err := r.accept(); err != nil {
			return err
		}
	}
	// A download may take hours, so the folder is looked at again.
	unchecked := unhashed
	if r.Replace == ReplaceNothing {
		unchecked = r.missing()
	}
	if err := r.clearOthers(); err != nil {
		return err
	}
	if err := r.findGood(ctx, unchecked); err != nil {
		return err
	}
	missing := r.missing()
	if err := r.syncReplacements(missing); err != nil {
		return err
	}
	for _, file := range missing {
		if err := r.giveName(file); err != nil {
			return err
		}
	}
	return nil
}

// check reads a whole file, and returns its digest if that is the right one.
func (r *run) check(file *wantedFile, content io.Reader) (digest string, _ error) {
	reporting := readerFunc(func(p []byte) (int, error) {
		n, err := content.Read(p)
		if n > 0 && r.Hashing != nil {
			r.Hashing()
		}
		return n, err
	})
	if r.Model == nil {
		return checkUnsigned(file, reporting)
	}
	return file.Digest, r.Model.CheckStream(file.Name, reporting)
}

// forEach works on so many files at once, until one fails.
func forEach(ctx context.Context, files []*wantedFile, atOnce int, do func(context.Context, *wantedFile) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := 0; i < len(files) && groupCtx.Err() == nil; i++ {
		group.Go(func() error { return do(groupCtx, files[i]) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

package fetch

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// Unsigned is a model whose hashes are yet to be learnt from its files.
type Unsigned struct {
	// Files are what [Select] has returned.
	Files []File
	// Options say which other files the folder may hold.
	Options oms.Options
	// Accept is called with the hashes before any file takes its name. After an error, nothing of the download is kept.
	Accept func(oms.FileList) error
}

// FileList returns the files with the hashes that their source announces, or else with those that guess returns.
func FileList(files []File, guess func(name string) string) (list oms.FileList) {
	for _, file := range files {
		entry := oms.ListedFile{Name: file.Name}
		if !file.IsFolder() {
			entry.SHA256 = cmp.Or(file.SHA256, guess(file.Name))
		}
		list = append(list, entry)
	}
	return list
}

// OpenList returns the model that a list describes.
func OpenList(root string, list oms.FileList, opts oms.Options) (*oms.Model, error) {
	data, err := list.Marshal()
	if err != nil {
		return nil, err
	}
	return oms.OpenSignature(root, data, oms.Pinned(list.Names()), opts)
}

// describe returns a model that has the right names, and the files sorted by name.
func (u Unsigned) describe() (layout *oms.Model, files []*wantedFile, err error) {
	if !slices.ContainsFunc(u.Files, func(f File) bool { return !f.IsFolder() }) {
		return nil, nil, errors.New("there is no file to fetch; check that the URI is the model's folder, and that not all of it is excluded")
	}
	u.Options.Digest = ""
	unknown := strings.Repeat("0", 2*sha256.Size)
	if layout, err = OpenList("source", FileList(u.Files, func(string) string { return unknown }), u.Options); err != nil {
		return nil, nil, err
	}
	for _, file := range u.Files {
		if !file.IsFolder() {
			files = append(files, &wantedFile{SignedFile: oms.SignedFile{Name: file.Name, Digest: file.SHA256, Size: file.Size}, tag: file.Tag})
		}
	}
	slices.SortFunc(files, func(a, b *wantedFile) int { return strings.Compare(a.Name, b.Name) })
	return layout, files, nil
}

func checkUnsigned(file *wantedFile, content io.Reader) (digest string, _ error) {
	sum := sha256.New()
	if _, err := io.CopyBuffer(sum, content, make([]byte, min(128<<10, file.Size+1))); err != nil {
		return "", err
	}
	digest = hex.EncodeToString(sum.Sum(nil))
	if file.Digest != "" && file.Digest != digest {
		return "", notAsListed(file.Name)
	}
	return digest, nil
}

func (r *run) accept() error {
	err := r.Unsigned.Accept(FileList(r.Unsigned.Files, func(name string) string {
		i, _ := r.search(name)
		return r.files[i].Digest
	}))
	if err != nil {
		// The fault may be in a partial file, which would otherwise be resumed for ever. The folder stays, as the sign of an unfinished download.
		return errors.Join(err, r.Root.RemoveAll(r.Staging), MakeFolder(r.Root, r.Staging))
	}
	return nil
}

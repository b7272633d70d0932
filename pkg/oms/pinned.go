package oms

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// NoSigner is the [Model.Signer] of a model that is opened with [Pinned].
const NoSigner = "none"

// ListedFile is a file of an unsigned model. A Name that ends in a slash is an empty folder, which has no SHA256.
type ListedFile struct {
	Name   string `json:"name"`
	SHA256 string `json:"sha256,omitempty"`
}

// FileList takes the place of the signature for an unsigned model. Its digest is the one that [Sign] gives the same files.
type FileList []ListedFile

// compareNames is the order of model_signing: by path component.
func compareNames(a, b string) int {
	return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/"))
}

func (l FileList) sorted() FileList {
	return slices.SortedFunc(slices.Values(l), func(a, b ListedFile) int { return compareNames(a.Name, b.Name) })
}

// Names returns a hash of the names, which a model's digest does not cover. Pins store it, so it may never change.
func (l FileList) Names() string {
	sum := sha256.New()
	for _, file := range l.sorted() {
		sum.Write(append([]byte(file.Name), 0))
	}
	return hex.EncodeToString(sum.Sum(nil)[:16]) // A pin must fit into a termination message.
}

// Marshal returns the content of the file that [Open] and [OpenSignature] read with [Pinned].
func (l FileList) Marshal() ([]byte, error) {
	for _, file := range l {
		if !utf8.ValidString(file.Name) {
			return nil, fmt.Errorf("the name of the file %.200q is not UTF-8", file.Name)
		}
	}
	return json.Marshal(l.sorted())
}

// IsNeverListed reports whether signing leaves a file out by default: Git's own files, and [DefaultSignature].
func IsNeverListed(name string) bool {
	top, _, _ := strings.Cut(name, "/")
	return top == DefaultSignature || slices.Contains(gitPaths, top)
}

// Pinned trusts no signer. It accepts a [FileList] whose names have the given hash. Pin the files' content with [Options.Digest].
func Pinned(names string) Trust { return pinned{names} }

type pinned struct{ names string }

func (pinned) authenticate(*bundle) (signedBy, error) {
	return signedBy{}, errors.New("is a signature, where a list of files is needed")
}

const listNoun = "the list of files"

// open calls any fault of the list tampering, since there is no signer who could be at fault.
func (p pinned) open(path string, file io.Reader) (*manifest, error) {
	m, err := p.read(file)
	switch {
	case isReadError(err):
		return nil, accessError(ErrTampered, listNoun, path, err)
	case err != nil:
		return nil, newError(ErrTampered, listNoun, path, err)
	}
	return m, nil
}

func (p pinned) read(file io.Reader) (*manifest, error) {
	data, err := io.ReadAll(io.LimitReader(file, MaxSignatureBytes))
	if err != nil {
		return nil, err
	}
	var entries longList[ListedFile]
	if json.Unmarshal(data, &entries) != nil {
		return nil, fmt.Errorf("is malformed, or larger than the limit of %d MiB", MaxSignatureBytes>>20)
	}
	list := FileList(entries).sorted()
	if list.Names() != p.names {
		return nil, errors.New("does not have the pinned names")
	}
	statement := predicate{Serialization: serialization{Method: methodFiles, HashType: string(SHA256)}}
	var folders []string
	for _, entry := range list {
		if folder, isFolder := strings.CutSuffix(entry.Name, "/"); !isFolder {
			statement.Resources = append(statement.Resources, resource{Name: entry.Name, Digest: entry.SHA256, Algorithm: string(SHA256)})
		} else if err := checkName(folder, false); err != nil {
			return nil, err
		} else {
			folders = append(folders, folder)
		}
	}
	m, err := newManifest(statement)
	if err != nil {
		return nil, err
	}
	m.signer, m.wording, m.emptyFolders = NoSigner, pinnedWording, folders
	return m, nil
}

// EmptyFolders returns the folders without a file that a [FileList] has. A signature cannot list any.
func (m *Model) EmptyFolders() []string { return m.signed.emptyFolders }

package oms

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Entry is a file or a folder of a model.
type Entry struct {
	// Name is relative to the model and has forward slashes. It is "." for the model itself.
	Name string
	// Path is where the entry really lies: absolute, with links followed.
	Path string
	// Info describes what is at Path.
	Info fs.FileInfo
	// Digest identifies a file's signed content. Use it only to compare: it stays
	// the same for as long as the signed content does. A folder has none.
	Digest string
	// Parts is how many parts of a file are hashed on their own: its shards, or else 1.
	Parts int
}

// gitPaths are ignored at the top of every model, as model_signing does by default.
var gitPaths = []string{".git", ".gitattributes", ".github", ".gitignore"}

// tree lists a model's folder by the rules that signing and verifying share.
type tree struct {
	// root is the model's path as the caller spelled it.
	root          string
	links         resolver
	allowSymlinks bool
	// projected reports whether a folder may be laid out as the kubelet lays out a ConfigMap.
	projected func(dir string) bool
	// skip leaves out a name and all below it.
	skip func(name string) bool
	// visit is called for each folder, before its content, and for all else that is not skipped.
	visit func(e Entry, linked bool) error
	// onError, if set, is given each error and the name that it is about. If it returns nil, the walk
	// leaves out that name and all below it, and goes on.
	onError func(name string, err error) error
}

func (t *tree) fail(name string, err error) error {
	if t.onError == nil {
		return err
	}
	return t.onError(name, err)
}

func (t *tree) displayPath(name string) string {
	return filepath.Join(t.root, filepath.FromSlash(name))
}

func (t *tree) walk(ctx context.Context) error {
	top, err := findModel(t.root, t.links)
	if err != nil {
		return t.fail(".", err)
	}
	return t.descend(ctx, top, false, nil)
}

// descend visits e and what is below it. above holds the real paths of the folders on the way.
func (t *tree) descend(ctx context.Context, e Entry, linked bool, above []string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if slices.Contains(above, e.Path) {
		return t.fail(e.Name, newError(ErrTampered, "folder", t.displayPath(e.Name), errors.New("is a link to a folder above it")))
	}
	if err := t.visit(e, linked); err != nil {
		return t.fail(e.Name, err)
	}
	if !e.Info.IsDir() {
		return nil
	}
	return t.descendChildren(ctx, e, append(above, e.Path))
}

func (t *tree) descendChildren(ctx context.Context, e Entry, above []string) error {
	children, err := os.ReadDir(e.Path)
	if e.Name == lostAndFound && errors.Is(err, fs.ErrPermission) {
		return nil
	}
	if err != nil {
		return t.fail(e.Name, accessError(ErrTampered, "folder", t.displayPath(e.Name), err))
	}
	projected := slices.ContainsFunc(children, isDataLink) && (t.projected == nil || t.projected(e.Path))
	// A child's name is one clean element, so appending it to these is enough, and cheaper than a Join.
	namePrefix, pathPrefix := e.Name+"/", strings.TrimSuffix(e.Path, string(filepath.Separator))+string(filepath.Separator)
	if e.Name == "." {
		namePrefix = ""
	}
	for _, child := range children {
		name := namePrefix + child.Name()
		if t.skip(name) || projected && isKubeletEntry(child) {
			continue
		}
		entry, linked, err := t.inspect(name, pathPrefix+child.Name(), projected)
		if isNotExist(err) {
			continue // Gone since the listing. If it is signed, it is reported as missing.
		}
		if err == nil {
			err = t.descend(ctx, entry, linked, above)
		} else {
			err = t.fail(name, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// inspect returns the entry at location, following it if it is a link that is allowed.
func (t *tree) inspect(name, location string, projected bool) (e Entry, linked bool, err error) {
	e = Entry{Name: name, Path: location}
	e.Info, err = os.Lstat(location)
	if isNotExist(err) {
		return e, false, err
	}
	if err == nil && e.Info.Mode()&fs.ModeSymlink != 0 {
		linked = true
		if !t.allowSymlinks && (!projected || !leadsIntoData(location)) {
			return e, linked, newError(ErrTampered, "file", t.displayPath(name),
				errors.New("is a symbolic link, and those are followed only with --allow-symlinks (allowSymlinks in a ModelServer)"))
		}
		e.Path, e.Info, err = t.links.resolve(location)
	}
	if err != nil {
		return e, linked, accessError(ErrTampered, "file", t.displayPath(name), err)
	}
	return e, linked, nil
}

// lostAndFound lies at the root of every ext4 volume, and only root may list it.
const lostAndFound = "lost+found"

// findModel returns the model's own entry. The model's path may always be a link.
func findModel(root string, links resolver) (Entry, error) {
	location, info, err := links.resolve(root)
	if err != nil {
		return Entry{}, accessError(ErrNotFound, "model", root, err)
	}
	return Entry{Name: ".", Path: location, Info: info}, nil
}

// isEmptyFolder reports whether top is what a volume looks like before a model is put on it.
func isEmptyFolder(top Entry) bool {
	if !top.Info.IsDir() {
		return false
	}
	children, err := os.ReadDir(top.Path)
	return err == nil && (len(children) == 0 || len(children) == 1 && children[0].Name() == lostAndFound)
}

// The kubelet keeps a ConfigMap's files in a dated folder, points "..data" at
// it, and makes each visible name a link through "..data".
const dataLink = "..data"

func isDataLink(d fs.DirEntry) bool { return d.Name() == dataLink && d.Type() == fs.ModeSymlink }

// isKubeletEntry reports whether an entry of a projected volume is "..data", its temporary twin, or a dated folder.
func isKubeletEntry(d fs.DirEntry) bool {
	return strings.HasPrefix(d.Name(), dataLink) && d.Type() == fs.ModeSymlink ||
		strings.HasPrefix(d.Name(), "..2") && d.IsDir()
}

func leadsIntoData(link string) bool {
	target, err := os.Readlink(link)
	return err == nil && target == filepath.Join(dataLink, filepath.Base(link))
}

// ignoreSet holds names that are ignored with all that is below them.
type ignoreSet map[string]bool

// newIgnoreSet ignores the git paths, the signature if it lies in the model, and the caller's paths.
func newIgnoreSet(root, signature string, paths []string) (ignoreSet, error) {
	set := ignoreSet{}
	for _, name := range gitPaths {
		set[name] = true
	}
	if name, ok := nameWithin(root, signature); ok {
		set[name] = true
	}
	for _, p := range paths {
		name := path.Clean(filepath.ToSlash(p))
		if name == "." || !fs.ValidPath(name) {
			return nil, fmt.Errorf("cannot ignore %q: give a path inside the model, relative to it", p)
		}
		set[name] = true
	}
	return set, nil
}

func (s ignoreSet) covers(name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if s[name] {
			return true
		}
	}
	return false
}

// nameWithin returns the name that file has in the folder root, however the two are spelled.
func nameWithin(root, file string) (string, bool) {
	top, err := os.Stat(root)
	if err != nil {
		return "", false
	}
	if file, err = filepath.Abs(file); err != nil {
		return "", false
	}
	name := filepath.Base(file)
	for dir := filepath.Dir(file); ; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && os.SameFile(top, info) {
			return name, true
		}
		if dir == filepath.Dir(dir) {
			return "", false
		}
		name = path.Join(filepath.Base(dir), name)
	}
}

package oms

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxShardSize is the limit of exact integers in a float, which is how a signature holds the size.
const maxShardSize int64 = 1 << 53

// draftOnDisk lists and checks the files of a model on disk.
func draftOnDisk(ctx context.Context, root, output string, opts SignOptions) (d draft, err error) {
	if d.ignored, err = newIgnoreSet(root, output, opts.IgnorePaths); err != nil {
		return d, err
	}
	t := &tree{root: root, allowSymlinks: opts.AllowSymlinks, skip: d.ignored.covers}
	files, emptyFolders, err := listToSign(ctx, t)
	if err != nil {
		return d, err
	}
	if opts.EmptyFolder != nil {
		for _, name := range emptyFolders {
			opts.EmptyFolder(name)
		}
	}
	for _, file := range files {
		if opts.CheckFile != nil {
			if err := opts.CheckFile(file); err != nil {
				return d, err
			}
		}
		if opts.Store != nil {
			d.versions = append(d.versions, [2]string{file.Name, opts.Store.Version(file)})
		}
	}
	absolute, err := filepath.Abs(root)
	d.name, d.hash = filepath.Base(absolute), func() ([]resource, error) { return hashResources(ctx, t, files, opts) }
	return d, err
}

// newStatement returns the statement for a model's hashed resources, and the model's digest.
func newStatement(name string, resources []resource, ignored ignoreSet, opts SignOptions) (*statement, string, error) {
	p := predicate{Resources: resources, Serialization: serialization{
		Method: methodFiles, HashType: string(opts.Hash), ShardSize: float64(opts.ShardSize),
		AllowSymlinks: opts.AllowSymlinks, IgnorePaths: slices.Sorted(maps.Keys(ignored)),
	}}
	if opts.ShardSize > 0 {
		p.Serialization.Method = methodShards
	}
	m, err := newManifest(p)
	if err != nil {
		return nil, "", fmt.Errorf("the signature %w", err)
	}
	model := subject{Name: name}
	model.Digest.SHA256 = strings.TrimPrefix(m.digest, "sha256:")
	return &statement{Type: statementType, Subject: []subject{model}, PredicateType: PredicateType, Predicate: p}, m.digest, nil
}

// appendResources adds a file, or each of its shards, without a digest. spans has the bytes that each resource stands for.
func appendResources(resources []resource, spans []span, model, file string, size int64, opts SignOptions) ([]resource, []span, error) {
	if opts.ShardSize == 0 {
		return append(resources, resource{Name: file, Algorithm: string(opts.Hash)}), append(spans, wholeFile), nil
	}
	for start := int64(0); start < size; start += opts.ShardSize {
		if len(resources) == maxResources {
			return nil, nil, fmt.Errorf("model %q has more than the limit of %d shards of %d bytes; make them larger", model, maxResources, opts.ShardSize)
		}
		end := min(start+opts.ShardSize, size)
		spans = append(spans, span{start, end})
		resources = append(resources, resource{Name: fmt.Sprintf("%s:%d:%d", file, start, end), Algorithm: fmt.Sprintf("%s-sharded-%d", opts.Hash, opts.ShardSize)})
	}
	return resources, spans, nil
}

// hashResources returns each file, or each of its shards, in the files' order.
func hashResources(ctx context.Context, t *tree, files []Entry, opts SignOptions) (resources []resource, err error) {
	var spans []span
	var tasks []task
	for i, file := range files {
		if resources, spans, err = appendResources(resources, spans, t.root, file.Name, file.Info.Size(), opts); err != nil {
			return nil, err
		}
		for part := len(tasks); part < len(spans); part++ {
			tasks = append(tasks, task{file: i, part: part, bytes: spans[part].length(file.Info.Size())})
		}
	}
	return resources, runTasks(ctx, tasks, opts.Workers, opts.Progress, func(ctx context.Context, task task, read func(int64)) (err error) {
		file := files[task.file]
		if resources[task.part].Digest, err = hashPart(ctx, opts.Hash, file.Path, spans[task.part], file.Info.Size(), read); err != nil {
			return cmp.Or(ctx.Err(), error(accessError(ErrUnreadable, "file", t.displayPath(file.Name), err)))
		}
		return nil
	})
}

// listToSign returns the files in the order of model_signing: by path component.
func listToSign(ctx context.Context, t *tree) (files []Entry, emptyFolders []string, err error) {
	t.visit = func(e Entry, _ bool) error {
		switch {
		case e.Info.IsDir():
			if isEmptyFolder(e) {
				emptyFolders = append(emptyFolders, e.Name)
			}
			return nil
		case !e.Info.Mode().IsRegular():
			return newError(ErrUnreadable, "file", t.displayPath(e.Name), errNotRegular)
		case !utf8.ValidString(e.Name):
			return fmt.Errorf("the name of %q is not UTF-8, so a signature cannot hold it", t.displayPath(e.Name))
		case len(files) == maxResources:
			return fmt.Errorf("model %q has more files than the limit of %d", t.root, maxResources)
		}
		files = append(files, e)
		return nil
	}
	if err := t.walk(ctx); err != nil {
		return nil, nil, err
	}
	if len(files) == 0 {
		return nil, nil, newError(ErrNotFound, "model", t.root, errors.New("has no files to sign"))
	}
	return files, emptyFolders, nil
}

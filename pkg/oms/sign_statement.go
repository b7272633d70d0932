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

// buildStatement hashes the model into the statement that is signed.
func buildStatement(ctx context.Context, root, output string, opts SignOptions) (*statement, string, error) {
	ignored, err := newIgnoreSet(root, output, opts.IgnorePaths)
	if err != nil {
		return nil, "", err
	}
	t := &tree{root: root, allowSymlinks: opts.AllowSymlinks, skip: ignored.covers}
	files, err := listToSign(ctx, t)
	if err != nil {
		return nil, "", err
	}
	if opts.CheckFile != nil {
		for _, file := range files {
			if err := opts.CheckFile(file); err != nil {
				return nil, "", err
			}
		}
	}
	p := predicate{Serialization: serialization{
		Method: methodFiles, HashType: string(opts.Hash), ShardSize: float64(opts.ShardSize),
		AllowSymlinks: opts.AllowSymlinks, IgnorePaths: slices.Sorted(maps.Keys(ignored)),
	}}
	if opts.ShardSize > 0 {
		p.Serialization.Method = methodShards
	}
	if p.Resources, err = hashResources(ctx, t, files, opts); err != nil {
		return nil, "", err
	}
	m, err := newManifest(p)
	if err != nil {
		return nil, "", fmt.Errorf("the signature %w", err)
	}
	absolute, err := filepath.Abs(root)
	if err != nil {
		return nil, "", err
	}
	model := subject{Name: filepath.Base(absolute)}
	model.Digest.SHA256 = strings.TrimPrefix(m.digest, "sha256:")
	return &statement{Type: statementType, Subject: []subject{model}, PredicateType: predicateType, Predicate: p}, m.digest, nil
}

// hashResources returns each file, or each of its shards, in the files' order.
func hashResources(ctx context.Context, t *tree, files []Entry, opts SignOptions) ([]resource, error) {
	var resources []resource
	var spans []span
	var tasks []task
	add := func(file int, part span, name, algorithm string) {
		tasks = append(tasks, task{file: file, part: len(spans), bytes: part.length(files[file].Info.Size())})
		spans, resources = append(spans, part), append(resources, resource{Name: name, Algorithm: algorithm})
	}
	for i, file := range files {
		if opts.ShardSize == 0 {
			add(i, wholeFile, file.Name, string(opts.Hash))
			continue
		}
		for start := int64(0); start < file.Info.Size(); start += opts.ShardSize {
			if len(resources) == maxResources {
				return nil, fmt.Errorf("model %q has more than the limit of %d shards of %d bytes; make them larger", t.root, maxResources, opts.ShardSize)
			}
			end := min(start+opts.ShardSize, file.Info.Size())
			add(i, span{start, end}, fmt.Sprintf("%s:%d:%d", file.Name, start, end), fmt.Sprintf("%s-sharded-%d", opts.Hash, opts.ShardSize))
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
func listToSign(ctx context.Context, t *tree) ([]Entry, error) {
	var files []Entry
	t.visit = func(e Entry, _ bool) error {
		switch {
		case e.Info.IsDir():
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
		return nil, err
	}
	if len(files) == 0 {
		return nil, newError(ErrNotFound, "model", t.root, errors.New("has no files to sign"))
	}
	return files, nil
}

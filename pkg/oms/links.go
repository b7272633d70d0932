package oms

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// maxLinks is Linux's limit on the links that one path may lead through.
const maxLinks = 40

// linkError is a symbolic link that cannot be followed, for a reason that lies in the file tree.
type linkError struct {
	link, target, problem string
}

func (e *linkError) Error() string {
	return fmt.Sprintf("is behind the link %q to %q, which %s", e.link, e.target, e.problem)
}

// resolver follows links one step at a time, so that it can name a dead link and keep each step within bounds.
type resolver struct {
	// within, if set, must accept each step from the first link on.
	within func(path string) bool
	// through, if set, is told of each step before it is taken.
	through func(path string)
}

// resolve returns the absolute path without links that path leads to, and what is there.
func (r resolver) resolve(path string) (string, fs.FileInfo, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", nil, err
	}
	var last linkError
	refuse := func(problem string) (string, fs.FileInfo, error) {
		last.problem = problem
		return "", nil, &last
	}
	at, todo := splitRoot(path)
	ownSteps := len(todo) // how many of the last steps are the caller's, and no link's
	for links := 0; len(todo) > 0; {
		inLink := len(todo) > ownSteps
		next := filepath.Join(at, todo[0])
		todo = todo[1:]
		ownSteps = min(ownSteps, len(todo))
		if r.within != nil && links > 0 && !r.within(next) {
			return refuse("leads out of the model's volumes (make the link relative, and mount a folder that holds its target too)")
		}
		if r.through != nil {
			r.through(next)
		}
		info, err := os.Lstat(next)
		switch {
		case inLink && absent(err):
			return refuse("does not exist")
		case err != nil:
			return "", nil, err
		case info.Mode()&fs.ModeSymlink == 0:
			at = next
			continue
		}
		target, err := os.Readlink(next)
		if err != nil {
			return "", nil, err
		}
		last = linkError{link: next, target: target}
		if links++; links > maxLinks {
			return refuse("is part of a loop")
		}
		root, steps := splitRoot(target)
		if filepath.IsAbs(target) {
			at = root
		}
		todo = append(steps, todo...)
	}
	info, err := os.Lstat(at)
	return at, info, err
}

// splitRoot does not clean the path: ".." after a link is not the link's parent.
func splitRoot(path string) (root string, steps []string) {
	volume := filepath.VolumeName(path)
	return volume + string(filepath.Separator), strings.Split(filepath.ToSlash(path[len(volume):]), "/")
}

package oms

import (
	"errors"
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
	link, target string
	// destination is the absolute path that the link turns the resolved path into.
	destination string
	problem     error
}

func (e *linkError) Error() string {
	return fmt.Sprintf("is behind the link %q to %q, which %v", e.link, e.target, e.problem)
}

func (e *linkError) Unwrap() error { return e.problem }

// remedy says what to do about a link that is out of bounds, on the way to a "model", a "signature" or a "file".
func (e *linkError) remedy(noun string) string {
	const advice = "The agent has only the server's mounts at, above and below the paths of the model and its signature. " +
		"Keep the link and its target under one mount, and make the link relative"
	switch noun {
	case "model":
		return fmt.Sprintf("%s; or set the model's path, and the server's argument, to the link's target, %q", advice, e.destination)
	case "signature":
		return fmt.Sprintf("%s; or set the model's signature to the link's target, %q", advice, e.destination)
	}
	return fmt.Sprintf("%s; or replace the link with a copy of its target, %q", advice, e.destination)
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
	// The last link that was followed, and the folder and steps that it led to.
	var last linkError
	var lastFolder string
	var lastSteps []string
	refuse := func(problem error) (string, fs.FileInfo, error) {
		last.problem = problem
		last.destination = filepath.Join(lastFolder, filepath.Join(lastSteps...))
		return "", nil, &last
	}
	at, todo := splitRoot(path)
	ownSteps := len(todo) // So many steps at the end of todo come from the caller's path, not from a link.
	for links := 0; len(todo) > 0; {
		inLink := len(todo) > ownSteps
		next := filepath.Join(at, todo[0])
		todo = todo[1:]
		ownSteps = min(ownSteps, len(todo))
		if r.within != nil && links > 0 && !r.within(next) {
			return refuse(ErrLinkOutOfBounds)
		}
		if r.through != nil {
			r.through(next)
		}
		info, err := os.Lstat(next)
		switch {
		case inLink && isNotExist(err):
			return refuse(errors.New("does not exist"))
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
		links++
		if links > maxLinks {
			return refuse(errors.New("is part of a loop"))
		}
		root, steps := splitRoot(target)
		if filepath.IsAbs(target) {
			at = root
		}
		todo = append(steps, todo...)
		lastFolder, lastSteps = at, todo
	}
	info, err := os.Lstat(at)
	return at, info, err
}

// splitRoot does not clean the path: ".." after a link is not the link's parent.
func splitRoot(path string) (root string, steps []string) {
	volume := filepath.VolumeName(path)
	return volume + string(filepath.Separator), strings.Split(filepath.ToSlash(path[len(volume):]), "/")
}

package fetch

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// Selection chooses a model's files from a source. A pattern may match a file or one of its folders. Without a slash, it may match at any depth.
type Selection struct {
	// Include is empty for all files.
	Include, Exclude []string
	// Prefix comes before "include" and "exclude" in a message, as "--" does for a flag.
	Prefix string
	// Warn is told of what looks like a mistake.
	Warn func(warning string)
}

// IsFolder reports whether the file only marks a folder.
func (f File) IsFolder() bool { return strings.HasSuffix(f.Name, "/") }

// Select returns the chosen files of a source, and its empty folders. It leaves out what a signature would.
func Select(ctx context.Context, source Source, s Selection) ([]File, error) {
	for _, pattern := range slices.Concat(s.Include, s.Exclude) {
		if _, err := path.Match(pattern, ""); err != nil {
			return nil, fmt.Errorf("the pattern %q is malformed", pattern)
		}
	}
	files, err := s.list(ctx, source)
	if err != nil {
		return nil, err
	}
	files = slices.DeleteFunc(files, func(f File) bool { return oms.IsNeverListed(f.Name) })
	// A misspelt pattern would otherwise leave the weights out.
	for _, pattern := range s.Include {
		if !slices.ContainsFunc(files, func(f File) bool { return matches(pattern, f.Name) }) && !oms.IsNeverListed(pattern) {
			return nil, fmt.Errorf("%sinclude %q matches no file", s.Prefix, pattern)
		}
	}
	for _, pattern := range s.Exclude {
		if !slices.ContainsFunc(files, func(f File) bool { return matches(pattern, f.Name) }) && !oms.IsNeverListed(pattern) {
			s.Warn(fmt.Sprintf("%sexclude %q matches no file", s.Prefix, pattern))
		}
	}
	return withoutFilledFolders(files, func(f File) bool {
		matching := func(pattern string) bool { return matches(pattern, f.Name) }
		return (len(s.Include) == 0 || slices.ContainsFunc(s.Include, matching)) && !slices.ContainsFunc(s.Exclude, matching)
	})
}

func (s Selection) list(ctx context.Context, source Source) ([]File, error) {
	web, cannotList := source.(webFolder)
	if !cannotList {
		return List(ctx, source)
	}
	var names []string
	for _, pattern := range s.Include {
		names = append(names, strings.TrimPrefix(pattern, "./"))
	}
	if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return strings.ContainsAny(name, "*?[") }) {
		return nil, fmt.Errorf("%w, so name each file with %sinclude, without wildcards", errCannotList, s.Prefix)
	}
	return web.listNamed(ctx, slices.Compact(slices.Sorted(slices.Values(names))))
}

// withoutFilledFolders returns the chosen files, and the chosen folders that have nothing below them in the source.
func withoutFilledFolders(all []File, isChosen func(File) bool) (chosen []File, _ error) {
	filled := map[string]bool{}
	for _, file := range all {
		if !isChosen(file) {
			continue
		} else if name := strings.TrimSuffix(file.Name, "/"); !fs.ValidPath(name) || name == "." {
			return nil, fmt.Errorf("the source has the file %.200q, which is not a path inside the model; remove it, or exclude it", file.Name)
		}
		chosen = append(chosen, file)
	}
	for _, file := range all {
		for folder := path.Dir(path.Clean("/" + file.Name)); folder != "/"; folder = path.Dir(folder) {
			filled[folder[1:]] = true
		}
	}
	for _, file := range chosen {
		if filled[file.Name] && file.Size > 0 && slices.ContainsFunc(chosen, func(f File) bool { return strings.HasPrefix(f.Name, file.Name+"/") }) {
			return nil, fmt.Errorf("the source has both a file and a folder %.200q; remove one of them", file.Name)
		}
	}
	// Some tools mark a folder with an empty object of its name, without the slash.
	return slices.DeleteFunc(chosen, func(f File) bool { return filled[strings.TrimSuffix(f.Name, "/")] && (f.IsFolder() || f.Size == 0) }), nil
}

// matches takes a pattern that has been checked. One that begins with "./" or "/" matches only from the top.
func matches(pattern, name string) bool {
	pattern = strings.TrimSuffix(pattern, "/")
	atAnyDepth := !strings.Contains(pattern, "/")
	pattern = strings.TrimPrefix(strings.TrimPrefix(pattern, "./"), "/")
	for name = strings.TrimSuffix(name, "/"); name != "." && name != "/"; name = path.Dir(name) {
		candidate := name
		if atAnyDepth {
			candidate = path.Base(name)
		}
		if matched, _ := path.Match(pattern, candidate); matched {
			return true
		}
	}
	return false
}

package monitor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// maxWayLinks is Linux's limit on the links that one path may lead through.
const maxWayLinks = 40

// way is one look at how the kubelet would get to a mount's files, if it started a container now.
type way struct {
	// Source is where the volume's root lies in its file system. It changes when a hostPath is renamed.
	Source string
	// Steps begin with the volume's root, and have each folder and link that the subPath leads through.
	Steps []wayStep
	// End is the path without links that the way leads to, or empty if it leads nowhere.
	End string
}

type wayStep struct {
	Path         string
	Inode        uint64
	Mtime, Ctime int64
}

func stepAt(path string, info fs.FileInfo) wayStep {
	s := stampOf(info, nil)
	return wayStep{Path: path, Inode: s.inode, Mtime: s.mtime, Ctime: s.ctime}
}

// volumeRoot returns where the agent sees the root of a mount's volume.
func volumeRoot(mount agentapi.Mount) string { return cmp.Or(mount.VolumeRoot, mount.Path) }

func subPathOf(mount agentapi.Mount) string {
	return cmp.Or(mount.SubPath, os.Getenv(mount.SubPathEnv))
}

// errLeavesVolume is for a link that the kubelet follows on the node, and the agent cannot follow.
var errLeavesVolume = errors.New("is an absolute link, or leads out of the volume; make it a relative link within the volume")

// followWay resolves a mount's subPath as the kubelet does. It calls enter with each folder before it looks into it.
// With an error it returns the steps so far.
func followWay(mount agentapi.Mount, enter func(folder string)) (w way, err error) {
	root := volumeRoot(mount)
	info, err := os.Lstat(root)
	if err != nil {
		return w, err
	}
	w.Steps = []wayStep{stepAt(root, info)}
	at, todo := root, strings.Split(subPathOf(mount), "/")
	for links := 0; len(todo) > 0; {
		name := todo[0]
		next := filepath.Join(at, name)
		todo = todo[1:]
		if !agentapi.Contains(root, next) {
			return w, fmt.Errorf("a link in the subPath %w", errLeavesVolume)
		}
		if name == "" || name == "." || name == ".." {
			at = next
			continue
		}
		enter(at)
		if info, err = os.Lstat(next); err != nil {
			return w, err
		}
		w.Steps = append(w.Steps, stepAt(next, info))
		if info.Mode()&fs.ModeSymlink == 0 {
			at = next
			continue
		}
		links++
		if links > maxWayLinks {
			return w, fs.ErrNotExist
		}
		target, err := os.Readlink(next)
		if err != nil {
			return w, err
		}
		if filepath.IsAbs(target) {
			if mount.HostPath == "" || !agentapi.Contains(mount.HostPath, target) {
				return w, fmt.Errorf("%q in the subPath %w", strings.TrimPrefix(next, root+"/"), errLeavesVolume)
			}
			at, target = root, strings.TrimPrefix(target, mount.HostPath)
		}
		todo = append(strings.Split(target, "/"), todo...)
	}
	w.End = at
	return w, nil
}

func (w way) has(path string) bool {
	return slices.ContainsFunc(w.Steps[min(1, len(w.Steps)):], func(s wayStep) bool { return s.Path == path })
}

// hasSameSteps reports whether the way leads through the same folders and links as in an earlier look, from the step at an index on.
func (w way) hasSameSteps(earlier way, from int) bool {
	stableInodes := !renumbersInodes(w.Steps[0].Path)
	return slices.EqualFunc(w.Steps[from:], earlier.Steps[from:], func(a, b wayStep) bool { return a.Path == b.Path && (a.Inode == b.Inode || !stableInodes) })
}

// showsRename reports whether a step may have been renamed, and renamed back, since an earlier look at the same steps.
// A rename moves a step's ctime and its parent's mtime. So do two changes to the contents of those two folders,
// which leave the step's mtime equal to its ctime. They count too if strict is true.
func (w way) showsRename(earlier way, strict bool) bool {
	changedFolders := map[string]bool{}
	for i, step := range w.Steps {
		if step.Ctime != earlier.Steps[i].Ctime && changedFolders[filepath.Dir(step.Path)] && (strict || step.Ctime != step.Mtime) {
			return true
		}
		changedFolders[step.Path] = step.Mtime != earlier.Steps[i].Mtime
	}
	return false
}

// isSameFile reports whether two paths show the same file or folder.
func isSameFile(a, b string) (bool, error) {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	if err := cmp.Or(errFirst, errSecond); err != nil {
		return false, err
	}
	return os.SameFile(first, second) || renumbersInodes(a) && stampOf(first, nil).matches(stampOf(second, nil)), nil
}

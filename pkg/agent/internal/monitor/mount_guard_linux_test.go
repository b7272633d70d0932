package monitor

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// mountBySubPath has the server mount the model by the subPath current/llm. A test cannot mount, so the folder "current"
// holds a link to the model's folder, and that folder stays in place as a mount would. The end-to-end tests have real mounts.
func mountBySubPath(r *rig) {
	volume := filepath.Dir(r.Dir)
	if _, err := os.Stat(volume + "/llm-signed"); err != nil {
		require.NoError(r, os.CopyFS(volume+"/llm-signed", os.DirFS(r.Dir)))
	}
	folder, err := filepath.EvalSymlinks(r.Dir)
	require.NoError(r, err)
	r.Dir, r.config.Models[0].Path = folder, folder
	r.config.Mounts = agentapi.Mounts{{Path: folder, VolumeRoot: volume, SubPath: "current/llm"}}
	require.NoError(r, os.Mkdir(volume+"/current", 0o755))
	r.point(throughSubPath(r), "../"+filepath.Base(folder))
}

func throughSubPath(r *rig) string { return filepath.Dir(r.Dir) + "/current/llm" }

// swapSubPath exchanges the folder "current" for one that leads to a folder beside the model.
func swapSubPath(r *rig, folder string) {
	next := r.TempDir()
	require.NoError(r, os.Symlink("../"+folder, next+"/llm"))
	require.NoError(r, unix.Renameat2(unix.AT_FDCWD, next, unix.AT_FDCWD, filepath.Dir(throughSubPath(r)), unix.RENAME_EXCHANGE))
}

// awaitNewCtime returns once a change would get a later ctime than all before it. The kernel's clock for that is coarse.
func awaitNewCtime(r *rig) time.Time {
	probe := filepath.Join(r.config.StateDir, "clock")
	now := func() int64 {
		require.NoError(r, os.WriteFile(probe, []byte("tick"), 0o644))
		return stampOf(os.Stat(probe)).ctime
	}
	first := now()
	for now() == first {
		runtime.Gosched()
	}
	return time.Unix(0, first)
}

func (r *rig) expectCondemned(d time.Duration, says string) {
	r.Helper()
	r.expectFault(d, false, agentapi.FaultTampered, says)
	require.True(r, r.after(2*interval).NeedsReplacement)
	r.expectFault(0, false, agentapi.FaultTampered, says)
}

func TestASubPathThatChangesBeforeTheStartKeepsTheServerFromStarting(t *testing.T) {
	for name, play := range map[string]func(r *rig){
		"before the agent's first look": func(r *rig) {
			swapSubPath(r, newFolder(r, model.Weights, goodWeights))
			r.start()
		},
		"and back, during the first check": func(r *rig) {
			r.slowDown(slowHash)
			r.start()
			swapSubPath(r, newFolder(r, model.Weights, badWeights))
			swapSubPath(r, "llm")
		},
		"to nowhere": func(r *rig) {
			require.NoError(r, os.Remove(throughSubPath(r)))
			r.start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				mountBySubPath(r)
				r.inotify = true
				play(r)
				r.expectCondemned(0, `the subPath "current/llm" of the mount at`)
				assert.False(t, r.tracker.serverMayRun())
			})
		})
	}
}

func TestASubPathThatLeadsToBadFilesEndsThePodWhateverTheSettings(t *testing.T) {
	for name, set := range map[string]func(r *rig){
		"the defaults":       func(*rig) {},
		"Resume":             func(r *rig) { r.config.Replace = false },
		"a higher threshold": func(r *rig) { r.config.FailureThreshold = 3 },
		"no later checks":    func(r *rig) { r.config.Continuous = false },
		"no events":          func(r *rig) { r.inotify = false },
		"no gate":            func(r *rig) { r.config.Gates = nil },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				mountBySubPath(r)
				r.inotify, r.config.Gates, r.config.Replace = true, make([]agentapi.Gate, 1), true
				set(r)
				r.start()
				r.expectReady(soon)
				r.slowDown(slowHash)
				swapSubPath(r, newFolder(r, model.Weights, badWeights))
				r.after(map[bool]time.Duration{false: blindPeriod}[r.inotify])
				assert.False(t, r.serves(), "while the new folder is hashed")
				r.expectCondemned(slowHash, model.Weights+`" differs`)
			})
		})
	}
}

func TestWithAThresholdOfZeroABadSubPathIsReportedAndThePodIsRetired(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		mountBySubPath(r)
		r.config.FailureThreshold = 0
		r.start()
		swapSubPath(r, newFolder(r, model.Weights, badWeights))
		r.expectFault(soon, true, agentapi.FaultTampered, "leads to new files that do not verify")
		assert.NotEmpty(t, r.after(0).Retire)
	})
}

func TestASubPathThatLeadsToASignedModelRetiresThePodAndBothFoldersStayWatched(t *testing.T) {
	for _, folder := range []string{"llm", "next"} {
		withRig(t, func(t *testing.T, r *rig) {
			mountBySubPath(r)
			next := model.Of(t, filepath.Dir(r.Dir)+"/next", map[string]string{model.Weights: "newer"})
			next.Key = r.Key
			next.Sign()
			r.startWatched()
			swapSubPath(r, "next")
			r.expectGate(0, "hold")
			r.expectGate(slowHash+soon, "release")
			v := r.after(maxHold)
			assert.True(t, v.Ready && v.Verified(), "%+v", v)
			assert.Contains(t, v.Retire, "leads to new files")
			assert.Equal(t, r.Digest, v.Models[0].Digest)
			require.Len(t, v.Models[0].Earlier, 1)
			assert.Equal(t, next.Digest, v.Models[0].Earlier[0].Digest)

			model.Flip(t, filepath.Join(filepath.Dir(r.Dir), folder, model.Weights))
			r.expectFault(0, false, agentapi.FaultTampered, "was written to")
		})
	}
}

func TestAPodWhoseNewFolderTakesLongToHashLeavesAndReturns(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		mountBySubPath(r)
		r.startWatched()
		r.slowDown(2 * maxHold)
		swapSubPath(r, newFolder(r, model.Weights, goodWeights))
		r.expectGate(maxHold+soon, "hold", "shut", "release")
		r.expectGate(maxHold, "open")
	})
}

func TestASubPathThatIsSwappedAndSwappedBackEndsThePod(t *testing.T) {
	swapAndBack := func(r *rig) {
		awaitNewCtime(r)
		current, aside := filepath.Dir(throughSubPath(r)), filepath.Dir(r.Dir)+"/aside"
		require.NoError(r, os.Rename(current, aside))
		require.NoError(r, os.Mkdir(current, 0o755))
		require.NoError(r, os.Remove(current))
		require.NoError(r, os.Rename(aside, current))
	}
	for name, c := range map[string]struct {
		play func(r *rig)
		says string
	}{
		"before the agent reads an event": {func(r *rig) { r.startWatched(); swapAndBack(r) }, "more than once"},
		"with no event":                   {func(r *rig) { r.start(); swapAndBack(r) }, "more than once"},
		"while the agent is down":         {func(r *rig) { r.start(); r.stop(); swapAndBack(r); r.start() }, "while the agent was not running"},
		"by two renames onto a link": {func(r *rig) {
			r.startWatched()
			r.point(throughSubPath(r), "../elsewhere")
			r.point(throughSubPath(r), "../llm")
		}, "more than once"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(_ *testing.T, r *rig) {
				mountBySubPath(r)
				c.play(r)
				r.expectCondemned(scanPeriod, c.says)
			})
		})
	}
}

func TestAKeyOfAConfigMapThatIsMountedIntoTheModelMayBeUpdated(t *testing.T) {
	for _, c := range []struct {
		name, content  string
		ready, retired bool
	}{{"template", "new", true, false}, {"config.json", "{}", true, true}, {"config.json", "[]", false, false}} {
		withRig(t, func(t *testing.T, r *rig) {
			r.Write("template", "old")
			r.Options.IgnorePaths = []string{"template"}
			r.Sign()
			volume := t.TempDir()
			require.NoError(t, errors.Join(os.Mkdir(volume+"/..1", 0o755), os.Mkdir(volume+"/..2", 0o755)))
			require.NoError(t, errors.Join(os.Link(r.Path(c.name), volume+"/..1/key"), os.WriteFile(volume+"/..2/key", []byte(c.content), 0o644)))
			r.point(volume+"/..data", "..1")
			r.point(volume+"/key", "..data/key")
			r.config.Mounts = append(agentapi.Mounts{{Path: r.Path(c.name), Projected: true, VolumeRoot: volume, SubPath: "key"}}, r.config.Mounts...)
			r.startWatched()
			r.point(volume+"/..data", "..2")
			v := r.after(2 * maxHold)
			assert.Equal(t, [2]bool{c.ready, c.retired}, [2]bool{r.serves(), v.Retire != ""}, "%v: %+v", c, v)
		})
	}
}

func TestWorkBesideTheWayChangesNothing(t *testing.T) {
	for _, inotify := range []bool{true, false} {
		withRig(t, func(t *testing.T, r *rig) {
			mountBySubPath(r)
			r.inotify = inotify
			r.startGated(0)
			// This is what other pods' fetchers do in a cache, and what fsGroup does.
			volume := filepath.Dir(r.Dir)
			for _, folder := range []string{volume, volume + "/current"} {
				awaitNewCtime(r)
				require.NoError(t, os.MkdirAll(folder+"/partial/more", 0o755))
				require.NoError(t, os.Rename(folder+"/partial", folder+"/other"))
				require.NoError(t, os.RemoveAll(folder+"/other"))
			}
			r.expectGate(soon)
			for _, folder := range []string{volume, volume + "/current", r.Dir} {
				require.NoError(t, os.Chmod(folder, 0o775))
			}
			r.expectGate(soon)
			r.start()
			r.expectReady(soon)
			assert.Empty(t, r.after(0).Retire)
		})
	}
}

func TestAnAbsoluteLinkInASubPathIsFollowedOnlyWhereTheNodesPathIsKnown(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		mountBySubPath(r)
		r.point(throughSubPath(r), "/on/the/node/llm")
		r.config.Mounts[0].HostPath, r.mountedAt = "/on/the/node", awaitNewCtime(r)
		r.start()
		r.expectReady(0)
		r.config.Mounts[0].HostPath = ""
		r.start()
		r.expectCondemned(0, "make it a relative link")
	})
}

func TestAHostPathThatIsRenamedEndsThePod(t *testing.T) {
	for name, play := range map[string]func(r *rig, renameAndBack func()){
		"before the agent's first look": func(r *rig, renameAndBack func()) { renameAndBack(); r.start() },
		"while the agent runs":          func(r *rig, renameAndBack func()) { r.start(); r.expectReady(0); renameAndBack() },
		"while the agent is down":       func(r *rig, renameAndBack func()) { r.start(); r.stop(); renameAndBack(); r.start() },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.inotify, r.mountedAt = true, awaitNewCtime(r)
				r.config.Mounts = agentapi.Mounts{{Path: r.Dir, HostPath: "/on/the/node"}}
				play(r, func() {
					require.NoError(t, os.Rename(r.Dir, r.Dir+"-aside"))
					require.NoError(t, os.Rename(r.Dir+"-aside", r.Dir))
				})
				r.expectCondemned(0, "renamed or replaced on the node")
			})
		})
	}
}

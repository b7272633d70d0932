package monitor

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// twoStepUpdates prepare updates that leave the model incomplete between their two steps.
var twoStepUpdates = map[string]func(r *rig) (first, second func()){
	"a signature that is written in place": func(r *rig) (first, second func()) {
		signature := model.Read(r, r.Path("model.sig"))
		return func() { r.Write("model.sig", "") }, func() { r.Write("model.sig", signature) }
	},
	"a link that is removed and made again": func(r *rig) (first, second func()) {
		require.NoError(r, os.CopyFS(r.Dir+"-2", os.DirFS(r.Dir)))
		require.NoError(r, os.Rename(r.Dir, r.Dir+"-1"))
		r.point(r.Dir, "llm-1")
		return func() { require.NoError(r, os.Remove(r.Dir)) }, func() { require.NoError(r, os.Symlink("llm-2", r.Dir)) }
	},
	"a folder that is moved aside for another": func(r *rig) (first, second func()) {
		require.NoError(r, os.CopyFS(r.Dir+"-2", os.DirFS(r.Dir)))
		return func() { require.NoError(r, os.Rename(r.Dir, r.Dir+"-1")) }, func() { require.NoError(r, os.Rename(r.Dir+"-2", r.Dir)) }
	},
	"a ConfigMap that gains a key": func(r *rig) (first, second func()) {
		volume := r.TempDir()
		require.NoError(r, os.CopyFS(volume+"/..2026_1", os.DirFS(r.Dir)))
		r.point(volume+"/..data", "..2026_1")
		for _, name := range []string{"model.sig", model.Weights, "config.json", "tokenizer"} {
			r.point(volume+"/"+name, "..data/"+name)
		}
		r.Write("added", "new")
		r.Sign()
		require.NoError(r, os.CopyFS(volume+"/..2026_2", os.DirFS(r.Dir)))
		r.config.Models[0].Path, r.config.Mounts = volume, agentapi.Mounts{{Path: volume, Projected: true}}
		return func() { r.point(volume+"/..data", "..2026_2") }, func() { r.point(volume+"/added", "..data/added") }
	},
}

func TestAScanBetweenTheTwoStepsOfAnUpdateRevokesNothing(t *testing.T) {
	for name, prepare := range twoStepUpdates {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(_ *testing.T, r *rig) {
				first, second := prepare(r)
				r.startWatched()
				first()
				r.expectGate(updateGrace/2, "hold")
				second()
				r.expectGate(slowHash+soon, "release")
				r.expectReady(0)
			})
		})
	}
}

func TestAnUpdateThatStopsHalfwayFailsTheCheck(t *testing.T) {
	for name, prepare := range twoStepUpdates {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				first, second := prepare(r)
				r.startWatched()
				first()
				require.False(t, r.after(updateGrace+2*minRest).Ready)
				second()
				r.expectReplacement(slowHash + soon)
			})
		})
	}
}

func TestAnUnsignedFileBehindASwitchedLinkFailsTheCheckAtOnce(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		require.NoError(t, os.Rename(r.Dir, r.Dir+"-signed"))
		switchModel(r, model.Weights, goodWeights)
		r.startWatched()
		switchModel(r, "adapter.json", "{}")
		r.expectFault(0, false, agentapi.FaultTampered, "is not in the signature")
	})
}

func TestANewFolderThatCannotBeListedIsNotTakenForAnOutage(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.startWatched()
		// Root may list any folder, but not by a path this long. The scan ends there, before it finds the file.
		folder := r.TempDir()
		root, err := os.OpenRoot(folder)
		require.NoError(t, err)
		defer root.Close()
		require.NoError(t, root.MkdirAll(strings.Repeat(strings.Repeat("a", 250)+"/", 17), 0o755))
		require.NoError(t, root.WriteFile("plugin.py", []byte("unsigned"), 0o644))

		require.NoError(t, os.Rename(folder, r.Path("extra")))
		r.expectFault(soon, false, agentapi.FaultUnreadable, "too long")
		r.Remove("extra")
		r.expectReplacement(soon)
	})
}

func TestANameThatChangesAndChangesBackWhileTheAgentIsDownGetsThePodReplaced(t *testing.T) {
	for name, c := range map[string]struct {
		change   func(r *rig, first string)
		replaced bool
	}{
		"an unsigned file": {func(r *rig, _ string) { r.Write("tokenizer/adapter", ""); r.Remove("tokenizer/adapter") }, true},
		"a link":           {func(r *rig, first string) { r.point(r.Dir, "elsewhere"); r.point(r.Dir, filepath.Base(first)) }, true},
		"a neighbour":      {func(r *rig, first string) { require.NoError(r, os.Mkdir(first+"-next", 0o755)) }, false},
	} {
		withRig(t, func(t *testing.T, r *rig) {
			first := linkModel(r)
			r.startGated(0)
			r.stop()
			awaitNewCtime(r)
			c.change(r, first)
			r.start()
			assert.Equal(t, c.replaced, r.after(soon).NeedsReplacement, name)
		})
	}
}

func TestAWriteThroughAMappingIsFoundWhenItsWriterEnds(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		f, err := os.OpenFile(r.Path(model.Weights), os.O_RDWR, 0)
		require.NoError(t, err)
		mapped, err := unix.Mmap(int(f.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		require.NoError(t, err)
		mapped[0] = goodWeights[0] // Only a page's first write moves the file's times.
		r.inotify = true
		r.start()
		mapped[0] ^= 1
		require.NoError(t, errors.Join(unix.Munmap(mapped), f.Close()))
		r.expectFault(0, false, agentapi.FaultTampered, "differs")
	})
}

func TestANewEmptyFolderRevokesNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.startWatched()
		require.NoError(t, os.Mkdir(r.Path("extra"), 0o755))
		r.expectGate(soon)
		r.Remove("extra")
		r.expectGate(soon)
	})
}

func TestAStreamOfSignaturesCannotKeepABadFileFromFailing(t *testing.T) {
	for name, disturb := range map[string]func(r *rig){
		"touched": func(r *rig) { touch(r, r.Path("model.sig"), true) },
		"written in place": func(r *rig) {
			first, second := twoStepUpdates["a signature that is written in place"](r)
			first()
			r.after(updateGrace / 2)
			second()
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(_ *testing.T, r *rig) {
				r.startWatched()
				r.silently(func() { r.Flip(model.Weights) }) // It keeps the mtime, so the agent sees only new attributes.
				for range 3 * slowHash / time.Second {
					disturb(r)
					r.after(time.Second)
				}
				r.expectFault(soon, false, agentapi.FaultTampered, model.Weights+`" differs`)
			})
		})
	}
}

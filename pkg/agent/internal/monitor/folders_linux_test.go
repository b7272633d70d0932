package monitor

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
)

const earlierFolder = "appeared in a folder that has left the model"

// folderDepartures start the agent, have the model's folder leave, and return where that folder then is.
var folderDepartures = map[string]func(r *rig) string{
	"a switch": func(r *rig) string {
		old := linkModel(r)
		r.startWatched()
		switchModel(r, model.Weights, goodWeights)
		return old
	},
	"a rename": func(r *rig) string {
		first, second := twoStepUpdates["a folder that is moved aside for another"](r)
		r.startWatched()
		first()
		second()
		return r.Dir + "-1"
	},
	"another snapshot of the same blobs": func(r *rig) string {
		blobs := linkModel(r)
		for _, snapshot := range []string{r.Dir + "-1", r.Dir + "-2"} {
			require.NoError(r, os.MkdirAll(snapshot+"/tokenizer", 0o755))
			for _, name := range append([]string{"model.sig"}, signedNames...) {
				target, err := filepath.Rel(filepath.Dir(snapshot+"/"+name), blobs+"/"+name)
				require.NoError(r, err)
				r.point(snapshot+"/"+name, target)
			}
		}
		r.point(r.Dir, "llm-1")
		r.config.Models[0].AllowSymlinks = true
		r.startWatched()
		r.point(r.Dir, "llm-2")
		return r.Dir + "-1"
	},
}

func TestANameThatAppearsInAFolderThatHasLeftTheModelRevokesForGood(t *testing.T) {
	for how, leave := range folderDepartures {
		for what, add := range map[string]func(r *rig, old string){
			"a signed name": func(r *rig, old string) { r.renameOnto(old+"/"+model.Weights, badWeights) },
			"a new folder":  func(r *rig, old string) { require.NoError(r, os.Mkdir(old+"/extra", 0o755)) },
			"a file in a sub-folder, which is then deleted": func(r *rig, old string) {
				require.NoError(r, os.WriteFile(old+"/tokenizer/plugin.py", nil, 0o644))
				require.NoError(r, os.RemoveAll(old+"/tokenizer"))
			},
		} {
			t.Run(how+", "+what, func(t *testing.T) {
				withRig(t, func(_ *testing.T, r *rig) {
					old := leave(r)
					r.expectReady(slowHash + soon)
					add(r, old)
					r.expectCondemned(0, earlierFolder)
				})
			})
			t.Run(how+", "+what+", before the next scan", func(t *testing.T) {
				withRig(t, func(_ *testing.T, r *rig) {
					add(r, leave(r))
					r.expectCondemned(slowHash+soon, earlierFolder)
				})
			})
		}
	}
}

func TestIgnoredNamesAndRemovalsInAFormerFolderAreHarmless(t *testing.T) {
	for how, leave := range folderDepartures {
		t.Run(how, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				old := leave(r)
				r.expectReady(slowHash + soon)
				r.renameOnto(old+"/model.sig", "another signature")
				require.NoError(t, os.MkdirAll(old+"/.git/objects", 0o755))
				r.expectReady(soon)
				require.NoError(t, os.RemoveAll(old))
				r.expectReady(soon)
				assert.Empty(t, r.after(0).Retire)
				r.start()
				assert.Equal(t, how != "a rename", r.after(slowHash+soon).Retire != "", "a restart can miss only a former path")
			})
		})
	}
}

func TestAFolderThatReturnsIsCheckedAsTheModel(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		old := folderDepartures["a switch"](r)
		r.expectReady(slowHash + soon)
		second, err := filepath.EvalSymlinks(r.Dir)
		require.NoError(t, err)
		r.point(r.Dir, filepath.Base(old))
		r.expectReady(slowHash + soon)
		r.renameOnto(r.Path(model.Weights), goodWeights)
		r.expectReady(slowHash + soon)
		assert.Empty(t, r.after(0).Retire)
		r.renameOnto(second+"/adapter", "")
		r.expectCondemned(0, earlierFolder)
	})
}

func TestAFolderThatLeftBeforeTheServerStartedDoesNotMatter(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		old := linkModel(r)
		r.Write(model.Weights, badWeights)
		r.inotify, r.config.Replace = true, true
		r.start()
		switchModel(r, model.Weights, goodWeights)
		r.expectReady(soon)
		r.renameOnto(old+"/adapter", "")
		r.expectReady(soon)
	})
}

func TestAPodIsRetiredWhereAFormerFolderCannotBeWatched(t *testing.T) {
	for name, c := range map[string]struct {
		play func(r *rig)
		says string
	}{
		"no events": {func(r *rig) {
			linkModel(r)
			r.startGated(0)
			departures["a switch"](r)
		}, "earlier copy of folder"},
		"a restart of the agent": {func(r *rig) {
			old := folderDepartures["a switch"](r)
			r.expectReady(slowHash + soon)
			for _, name := range signedNames {
				require.NoError(r, os.Remove(old+"/"+name))
			}
			r.expectReady(soon)
			r.start()
		}, "has restarted"},
		"too many": {func(r *rig) {
			old := linkModel(r)
			for i := range maxFormerFolders {
				require.NoError(r, os.Mkdir(fmt.Sprint(old, "/", i), 0o755))
			}
			r.startWatched()
			departures["a switch"](r)
		}, "more than 1024 folders"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				c.play(r)
				r.expectReady(slowHash + soon)
				assert.Contains(t, r.after(0).Retire, c.says)
			})
		})
	}
}

func TestWithoutEventsTheRemovalOfAnEmptyFolderRetiresNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		require.NoError(t, os.Mkdir(r.Path("extra"), 0o755))
		r.startGated(0)
		r.Remove("extra")
		r.expectReady(soon)
		assert.Empty(t, r.after(0).Retire)
	})
}

func TestAFolderThatANewSignatureIgnoresHasNotLeft(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		require.NoError(t, os.Mkdir(r.Path(".cache"), 0o755))
		r.startWatched()
		r.Options.IgnorePaths = []string{".cache"}
		r.Sign()
		r.expectReady(slowHash + soon)
		r.Write(".cache/lock", "")
		r.expectReady(soon)
	})
}

func TestANewFolderThatLeavesBeforeItIsWatchedRevokes(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		linkModel(r)
		r.startWatched()
		require.NoError(t, os.Mkdir(r.Path("extra"), 0o755))
		departures["a switch"](r)
		r.expectCondemned(slowHash+soon, earlierFolder)
	})
}

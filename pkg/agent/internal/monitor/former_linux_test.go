package monitor

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

const earlierCopy = "its earlier copy was written to"

// linkModel makes the model's path a link to the folder that it returns.
func linkModel(r *rig) string {
	require.NoError(r, os.Rename(r.Dir, r.Dir+"-signed"))
	first := newFolder(r, model.Weights, goodWeights)
	r.point(r.Dir, first)
	return filepath.Join(filepath.Dir(r.Dir), first)
}

// openWeights returns what writes into the weights as they are now, whatever becomes of their name.
func openWeights(r *rig) (write func(), file *os.File) {
	file, err := os.OpenFile(r.Path(model.Weights), os.O_WRONLY, 0)
	require.NoError(r, err)
	r.Cleanup(func() { _ = file.Close() })
	return func() {
		_, err := file.WriteString(badWeights)
		require.NoError(r, err)
	}, file
}

var departures = map[string]func(r *rig){
	"a rename": func(r *rig) { r.renameOnto(r.Path(model.Weights), goodWeights) },
	"a switch": func(r *rig) { switchModel(r, model.Weights, goodWeights) },
	"a switch and a deletion": func(r *rig) {
		old, err := filepath.EvalSymlinks(r.Dir)
		require.NoError(r, err)
		switchModel(r, model.Weights, goodWeights)
		require.NoError(r, os.RemoveAll(old))
	},
}

func TestAWriteIntoAFileThatHasLeftTheModelRevokesAtOnceAndForGood(t *testing.T) {
	for name, leave := range departures {
		for _, through := range []string{"a descriptor", "a hard link"} {
			t.Run(name+", through "+through, func(t *testing.T) {
				withRig(t, func(t *testing.T, r *rig) {
					linkModel(r)
					write, _ := openWeights(r)
					if through == "a hard link" {
						link := r.hardLink()
						write = func() { model.Flip(t, link) }
					}
					r.startWatched()
					leave(r)
					r.expectReady(2 * interval)
					assert.Empty(t, r.after(0).Retire)
					write()
					r.expectCondemned(0, earlierCopy)
				})
			})
		}
	}
}

func TestFilesThatLeaveAndAreDeletedNeverUseUpThePod(t *testing.T) {
	for _, name := range []string{"a rename", "a switch and a deletion"} {
		withRig(t, func(t *testing.T, r *rig) {
			linkModel(r)
			r.startWatched()
			for range 5 {
				departures[name](r)
				r.expectReady(slowHash + soon)
			}
			assert.Len(t, r.watchers[0].files, len(signedFiles), "the watches of deleted files are gone")
			assert.Empty(t, r.after(0).Retire, name)
			r.start()
			r.expectReady(slowHash + soon)
			assert.Equal(t, name != "a rename", r.after(0).Retire != "", "after %s, a restart can miss only a former path", name)
		})
	}
}

func TestAFileThatLeftBeforeTheServerStartedDoesNotMatter(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Write(model.Weights, badWeights)
		link := r.hardLink()
		r.inotify, r.config.Replace = true, true
		r.start()
		r.renameOnto(r.Path(model.Weights), goodWeights)
		r.expectReady(soon)
		model.Flip(t, link)
		r.expectReady(soon)
		assert.Empty(t, r.after(0).Retire)
	})
}

func TestWithoutEventsAFileBehindASwitchedLinkIsStillChecked(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		old := linkModel(r)
		r.startGated(0)
		switchModel(r, model.Weights, goodWeights)
		r.expectReady(soon)
		touch(t, old+"/"+model.Weights, true)
		r.expectReady(soon)
		assert.Contains(t, r.after(0).Retire, "earlier copy of folder", "the file is known to be unchanged, and its folder is not")
		model.Flip(t, old+"/"+model.Weights)
		r.expectCondemned(scanPeriod, earlierCopy)
	})
}

func TestAPodIsRetiredWhereAFormerFileCannotBeWatched(t *testing.T) {
	for name, c := range map[string]struct {
		play func(r *rig)
		says string
	}{
		"no events": {func(r *rig) { r.startGated(0); departures["a rename"](r) }, "cannot tell"},
		"a restart of the agent": {func(r *rig) {
			r.startWatched()
			departures["a switch"](r)
			r.expectReady(slowHash + soon)
			r.start()
		}, "has restarted"},
		"a descriptor that may have been mapped": {func(r *rig) {
			_, file := openWeights(r)
			r.startWatched()
			departures["a rename"](r)
			r.after(0)
			require.NoError(r, file.Close())
		}, "cannot tell"},
		"the removal of a second name, which can end the watch of an open file": {func(r *rig) {
			link := r.hardLink()
			r.startWatched()
			departures["a rename"](r)
			r.after(0)
			require.NoError(r, os.Remove(link))
		}, "cannot tell"},
		"too many": {func(r *rig) {
			for i := range maxFormerFiles / 2 {
				r.Write(fmt.Sprint("part-", i), "")
			}
			r.Sign()
			require.NoError(r, os.RemoveAll(r.Dir+"-signed"))
			require.NoError(r, os.CopyFS(r.Dir+"-signed", os.DirFS(r.Dir)))
			r.inotify = true
			r.startGated(0)
			for range 2 {
				require.Empty(r, r.after(soon).Retire)
				departures["a switch"](r)
			}
		}, "more than 1024 files"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				linkModel(r)
				c.play(r)
				r.expectReady(slowHash + soon)
				assert.Contains(t, r.after(0).Retire, c.says)
				r.start()
				assert.Contains(t, r.after(0).Retire, c.says, "after a restart")
			})
		})
	}
}

func TestWithResumeAWriteIntoAFormerFileRetiresThePod(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		write, _ := openWeights(r)
		r.inotify = true
		r.start()
		departures["a rename"](r)
		r.expectGate(soon, "open")
		write()
		r.expectGate(soon, "shut", "open")
		assert.Contains(t, r.after(0).Retire, earlierCopy)
	})
}

func TestTheVerdictListsEveryModelThatTheServerMayHaveLoaded(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.inotify = true
		r.start()
		var earlier []agentapi.SignedModel
		for version := 1; version < maxLoaded; version++ {
			v := r.after(0)
			require.Empty(t, v.Retire)
			earlier = append(earlier, agentapi.SignedModel{Digest: v.Models[0].Digest, Signer: v.Models[0].Signer})
			next := model.Of(t, fmt.Sprint(r.Dir, version), map[string]string{model.Weights: fmt.Sprint(version)})
			next.Key = r.Key
			next.Sign()
			require.NoError(t, unix.Renameat2(unix.AT_FDCWD, next.Dir, unix.AT_FDCWD, r.Dir, unix.RENAME_EXCHANGE))
			require.NoError(t, os.RemoveAll(next.Dir))
			r.expectReady(soon)
			r.start()
			require.Equal(t, earlier, r.after(0).Models[0].Earlier, "also after a restart")
		}
		assert.Contains(t, r.after(0).Retire, "so many versions")
		r.Flip(model.Weights)
		assert.Len(t, r.after(0).Models[0].Earlier, maxLoaded, "a failed check names no model of its own")
	})
}

func TestTheVerdictHasTheLatestRunOfFailuresSinceTheStart(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.inotify, r.config.FailureThreshold = true, 0
		r.Flip(model.Weights)
		r.start()
		r.Flip(model.Weights)
		assert.Zero(t, r.after(soon).FailedAt)
		for range 2 {
			failedAt := time.Now().Unix()
			r.Flip(model.Weights)
			v := r.after(interval)
			assert.Equal(t, [2]int64{failedAt, 0}, [2]int64{v.FailedAt, v.PassedAt})
			r.Flip(model.Weights)
			r.after(soon)
			r.start()
			v = r.after(0)
			assert.Equal(t, [2]int64{failedAt, failedAt + 60}, [2]int64{v.FailedAt, v.PassedAt})
		}
		assert.Zero(t, testing.AllocsPerRun(10, func() { _ = r.tracker.Verdict() }))
	})
}

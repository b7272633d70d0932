package monitor

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/modelkeel/modelkeel/internal/test/model"
)

const earlierPath = "was put at a path that has left the model"

// linkToBlob makes the weights a link to a new file outside the model, as a Hugging Face cache does, and returns that file.
func linkToBlob(r *rig, name string) string {
	blob := filepath.Join(filepath.Dir(r.Dir), "blobs", name)
	require.NoError(r, os.MkdirAll(filepath.Dir(blob), 0o755))
	require.NoError(r, os.WriteFile(blob, []byte(goodWeights), 0o644))
	r.point(r.Path(model.Weights), "../blobs/"+name)
	r.config.Models[0].AllowSymlinks = true
	return blob
}

// pathDepartures start the agent, have a path leave the model, and return that path.
var pathDepartures = map[string]func(r *rig) string{
	"a folder": folderDepartures["a switch"],
	"a folder above the model": func(r *rig) string {
		old := linkModel(r)
		require.NoError(r, os.Mkdir(r.Dir+"-release", 0o755))
		require.NoError(r, os.Rename(old, r.Dir+"-release/model"))
		r.point(r.Dir, "llm-release/model")
		r.startWatched()
		departures["a switch"](r)
		return r.Dir + "-release"
	},
	"a link's target with an ignored name": func(r *rig) string {
		r.Write("first", goodWeights)
		r.Write("second", goodWeights)
		r.config.Models[0].AllowSymlinks, r.config.Models[0].IgnorePaths = true, []string{"first", "first.old", "second"}
		r.point(r.Path(model.Weights), "first")
		r.startWatched()
		r.point(r.Path(model.Weights), "second")
		return r.Path("first")
	},
	"a link's target": func(r *rig) string {
		old := linkToBlob(r, "first")
		r.startWatched()
		linkToBlob(r, "second")
		return old
	},
}

func TestWhateverIsPutAtAPathThatHasLeftTheModelRevokesForGood(t *testing.T) {
	for what, leave := range pathDepartures {
		for how, vacate := range map[string]func(path string) error{
			"moved":   func(path string) error { return os.Rename(path, path+".old") },
			"deleted": os.RemoveAll,
		} {
			t.Run(what+", "+how, func(t *testing.T) {
				withRig(t, func(t *testing.T, r *rig) {
					old := leave(r)
					r.expectReady(slowHash + soon)
					require.NoError(t, vacate(old))
					r.expectReady(2 * interval)
					assert.Empty(t, r.after(0).Retire)
					require.NoError(t, os.Mkdir(old, 0o755))
					require.NoError(t, os.Remove(old))
					r.expectCondemned(0, earlierPath)
				})
			})
			t.Run(what+", "+how+", with no event", func(t *testing.T) {
				withRig(t, func(t *testing.T, r *rig) {
					old := leave(r)
					r.expectReady(slowHash + soon)
					require.NoError(t, vacate(old))
					r.expectReady(soon)
					r.silently(func() { r.renameOnto(old, badWeights) })
					r.expectCondemned(soon, earlierPath)
				})
			})
			t.Run(what+", "+how+", before the next scan", func(t *testing.T) {
				withRig(t, func(t *testing.T, r *rig) {
					old := leave(r)
					require.NoError(t, vacate(old))
					r.renameOnto(old, badWeights)
					assert.True(t, r.after(slowHash+soon).NeedsReplacement)
				})
			})
		}
	}
}

func TestAPathThatIsFilledByTheSwapOfAFolderAboveItRevokes(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		old := linkToBlob(r, "first")
		r.startWatched()
		linkToBlob(r, "second")
		r.expectReady(slowHash + soon)
		blobs := model.Of(t, r.Dir+"-blobs", map[string]string{"first": badWeights, "second": goodWeights})
		require.NoError(t, unix.Renameat2(unix.AT_FDCWD, blobs.Dir, unix.AT_FDCWD, filepath.Dir(old), unix.RENAME_EXCHANGE))
		r.expectCondemned(soon, earlierPath)
	})
}

func TestAPathThatReturnsToTheModelMayGetSignedFilesAgain(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		old := pathDepartures["a link's target"](r)
		r.expectReady(slowHash + soon)
		r.point(r.Path(model.Weights), "../blobs/first")
		r.expectReady(slowHash + soon)
		r.renameOnto(old, goodWeights)
		r.expectReady(slowHash + soon)
		assert.Empty(t, r.after(0).Retire)
	})
}

func TestAPathThatLeftBeforeTheServerStartedDoesNotMatter(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		old := linkToBlob(r, "first")
		model.Flip(t, old)
		r.inotify, r.config.Replace = true, true
		r.start()
		linkToBlob(r, "second")
		r.expectReady(soon)
		r.renameOnto(old, badWeights)
		r.expectReady(soon)
	})
}

func TestAPodIsRetiredWhereAFormerPathMayBeFilledUnseen(t *testing.T) {
	for says, miss := range map[string]func(r *rig){
		"has restarted": (*rig).start,
		"cannot tell what has been put there": func(r *rig) {
			neighbour := r.Dir + "-neighbour"
			for range maxEarlyEvents/2 + 1 {
				require.NoError(r, os.Mkdir(neighbour, 0o755))
				require.NoError(r, os.Remove(neighbour))
			}
		},
	} {
		withRig(t, func(t *testing.T, r *rig) {
			old := pathDepartures["a folder"](r)
			r.expectReady(slowHash + soon)
			require.NoError(t, os.RemoveAll(old))
			r.expectReady(soon)
			miss(r)
			r.expectReady(slowHash + soon)
			assert.Contains(t, r.after(0).Retire, says)
		})
	}
}

func TestAPathThatNowOnlyLeadsToTheModelThroughALinkRevokes(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		a, b, first := r.Dir+"-a", r.Dir+"-b", linkModel(r)
		require.NoError(t, errors.Join(os.Mkdir(a, 0o755), os.Rename(first, a+"/v1"), os.Symlink("v1", a+"/current")))
		require.NoError(t, errors.Join(os.CopyFS(b+"/x/sub", os.DirFS(a+"/v1")), os.Symlink("x", b+"/v1"), os.Symlink("v1/sub", b+"/current")))
		r.renameOnto(b+"/x/"+model.Weights, badWeights)
		r.point(r.Dir, "llm-a/current")
		r.startWatched()
		require.NoError(t, unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE))
		r.expectCondemned(soon, earlierPath)
	})
}

func TestALinkAboveTheModelMayBecomeAFolder(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		first := linkModel(r)
		require.NoError(t, errors.Join(os.CopyFS(r.Dir+"-r1/model", os.DirFS(first)), os.CopyFS(r.Dir+"-r2/model", os.DirFS(first))))
		r.point(r.Dir+"-release", "llm-r1")
		r.point(r.Dir, "llm-release/model")
		r.startWatched()
		require.NoError(t, unix.Renameat2(unix.AT_FDCWD, r.Dir+"-r2", unix.AT_FDCWD, r.Dir+"-release", unix.RENAME_EXCHANGE))
		r.expectReady(slowHash + soon)
		assert.Empty(t, r.after(0).Retire)
	})
}

package monitor

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

const (
	goodWeights = model.Answer + "\n"
	slowHash    = 10 * time.Second
)

var badWeights = strings.ToUpper(goodWeights)

// startWatched starts with inotify, a gate and the default recovery. Each later hash takes slowHash.
func (r *rig) startWatched() {
	r.Helper()
	r.inotify, r.config.Interval = true, time.Hour
	r.startGated(slowHash)
}

// touch sets both times as plain `touch` does. Without the access time it is `touch -m`.
func touch(t require.TestingT, path string, accessTime bool) {
	info, err := os.Stat(path)
	require.NoError(t, err)
	var atime time.Time
	mtime := info.ModTime().Add(time.Second)
	if accessTime {
		atime = mtime
	}
	require.NoError(t, os.Chtimes(path, atime, mtime))
}

// hardLink returns another name of the weights, in a folder that the agent does not watch.
func (r *rig) hardLink() string {
	link := filepath.Join(r.TempDir(), "link")
	require.NoError(r, os.Link(r.Path(model.Weights), link))
	return link
}

func TestAWriteFailsTheCheckBeforeAnyHash(t *testing.T) {
	for name, write := range map[string]func(r *rig){
		"a bad byte":                  func(r *rig) { r.Flip(model.Weights) },
		"a bad byte, undone":          func(r *rig) { r.Flip(model.Weights); r.Flip(model.Weights) },
		"through a hard link, undone": func(r *rig) { link := r.hardLink(); model.Flip(r, link); model.Flip(r, link) },
		"the same bytes":              func(r *rig) { r.Write(model.Weights, goodWeights) },
		"a truncation":                func(r *rig) { require.NoError(r, os.Truncate(r.Path(model.Weights), 1<<40)) },
		"only the mtime, set":         func(r *rig) { touch(r, r.Path(model.Weights), false) },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(_ *testing.T, r *rig) {
				r.startWatched()
				write(r)
				r.expectFault(0, false, agentapi.FaultTampered, model.Weights+`" was written to`)
				r.expectGate(0, "shut")
				r.Write(model.Weights, goodWeights)
				r.expectReplacement(slowHash + soon)
			})
		})
	}
}

func TestAWriteFailsEveryNameThatLeadsToTheFile(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		blob := filepath.Join(filepath.Dir(r.Dir), "blob")
		require.NoError(t, os.Rename(r.Path(model.Weights), blob))
		r.point(r.Path("a"), "../blob")
		r.point(r.Path("b"), "../blob")
		r.Options.AllowSymlinks = true
		r.Sign()
		r.startWatched()
		touch(t, blob, true)
		touch(t, blob, true)
		r.expectGate(3 * slowHash)
		model.Flip(t, blob)
		r.expectFault(0, false, agentapi.FaultTampered, "was written to")
	})
}

func TestWithResumeAPodReturnsOnceTheWrittenFileIsHashed(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.inotify = true
		r.start()
		r.slowDown(slowHash)
		r.Write(model.Weights, goodWeights)
		r.expectFault(slowHash-time.Second, false, agentapi.FaultTampered, "was written to")
		r.expectReady(soon)
	})
}

func TestAnotherSizeFailsTheCheckAndIsNotRead(t *testing.T) {
	for name, grow := range map[string]func(r *rig){
		"with no event": func(r *rig) {
			r.silently(func() { require.NoError(r, os.Truncate(r.Path(model.Weights), 1<<40)) })
		},
		"by a rename": func(r *rig) {
			staged := filepath.Join(r.TempDir(), "staged")
			require.NoError(r, os.WriteFile(staged, nil, 0o644))
			require.NoError(r, os.Truncate(staged, 1<<40))
			require.NoError(r, os.Rename(staged, r.Path(model.Weights)))
		},
		"in a copy that the link is switched to": func(r *rig) {
			require.NoError(r, os.CopyFS(r.Dir+"-2", os.DirFS(r.Dir+"-1")))
			require.NoError(r, os.Truncate(r.Dir+"-2/"+model.Weights, 1<<40))
			r.point(r.Dir, "llm-2")
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				require.NoError(t, os.Rename(r.Dir, r.Dir+"-1"))
				r.point(r.Dir, "llm-1")
				r.inotify = true
				r.start()
				firstCheck := r.bytes
				grow(r)
				r.expectFault(scanPeriod, false, agentapi.FaultTampered, model.Weights+`" has changed in size`)
				r.expectFault(2*interval, false, agentapi.FaultTampered, model.Weights+`" has changed in size`)
				assert.Less(t, r.bytes, 4*firstCheck)
			})
		})
	}
}

func TestAScanReportsAnotherSizeWithoutWaitingForAHash(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.startWatched()
		r.silently(func() { require.NoError(t, os.Truncate(r.Path(model.Weights), 1)) })
		r.expectFault(scanPeriod, false, agentapi.FaultTampered, "has changed in size")
	})
}

func TestARenamedFileIsHashedAheadOfAnyBacklogAndBeforeTheNextScan(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const files = 50
		for i := range files {
			r.Write(fmt.Sprint("part-", i), "small")
		}
		r.Sign()
		r.startWatched()
		r.beforeRead(func(name string, progress func(int64)) {
			if name != model.Weights {
				slowly(r.Context(), time.Hour, progress)
			}
		})
		for i := range files {
			if change := func() { touch(t, r.Path(fmt.Sprint("part-", i)), true) }; i%2 == 0 {
				change()
			} else {
				r.silently(change)
			}
		}
		r.expectReady(scanPeriod)
		r.renameOnto(r.Path(model.Weights), badWeights)
		r.expectFault(0, false, agentapi.FaultTampered, model.Weights+`" differs`)
	})
}

func TestTheSameContentRenamedIntoPlaceIsHeldAndRevokesNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.startWatched()
		for range 3 {
			r.renameOnto(r.Path(model.Weights), goodWeights)
			r.expectGate(0, "hold")
			touch(t, r.Path(model.Weights), true)
			r.expectGate(slowHash, "release")
		}
		r.expectReady(2 * slowHash)
	})
}

func TestAFileThatIsGoneBeforeItWasHashedFailsTheCheck(t *testing.T) {
	for name, between := range map[string]func(r *rig){
		"during its hash":                 func(r *rig) { r.after(slowHash / 2) },
		"before the agent reads an event": func(*rig) {},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(_ *testing.T, r *rig) {
				r.startWatched()
				r.renameOnto(r.Path(model.Weights), badWeights)
				between(r)
				r.renameOnto(r.Path(model.Weights), goodWeights)
				r.expectFault(0, false, agentapi.FaultTampered, "changed again before it could be hashed")
				r.expectReplacement(2*slowHash + soon)
			})
		})
	}
}

func TestALinkRenamedOntoAFileIsNotFollowed(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.inotify = true
		r.start()
		outside := filepath.Join(t.TempDir(), "outside")
		require.NoError(t, os.WriteFile(outside, []byte(goodWeights), 0o644))
		r.point(r.Path(model.Weights), outside)
		r.expectFault(0, false, agentapi.FaultTampered, "is not a regular file")
		assert.Equal(t, 1, r.reads[model.Weights])
		r.renameOnto(r.Path(model.Weights), goodWeights)
		r.expectReady(soon)
	})
}

func TestAFileThatComesOrGoesForAMomentFailsTheCheck(t *testing.T) {
	for says, change := range map[string]func(r *rig){
		`adapter.json" is not in the signature`: func(r *rig) { r.Write("tokenizer/adapter.json", "{}"); r.Remove("tokenizer/adapter.json") },
		`config.json" is signed but missing`:    func(r *rig) { r.Remove("config.json"); r.renameOnto(r.Path("config.json"), "{}") },
	} {
		withRig(t, func(t *testing.T, r *rig) {
			r.startWatched()
			change(r)
			assert.Contains(t, r.after(0).Models[0].Message, says)
			r.expectReplacement(slowHash + soon)
		})
	}
}

func TestASwitchToAnotherSignedModelRevokesNothingThoughTheOldOneIsDeleted(t *testing.T) {
	for name, move := range map[string]func(r *rig, next string) (old string){
		"a link": func(r *rig, next string) string {
			r.point(r.Dir, filepath.Base(next))
			return r.Dir + "-1"
		},
		"a folder": func(r *rig, next string) string {
			require.NoError(r, unix.Renameat2(unix.AT_FDCWD, next, unix.AT_FDCWD, r.Dir+"-1", unix.RENAME_EXCHANGE))
			return next
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				require.NoError(t, os.Rename(r.Dir, r.Dir+"-1"))
				r.point(r.Dir, "llm-1")
				r.startWatched()
				touch(t, r.Path(model.Weights), true) // A hash of the old model is under way.
				next := model.Of(t, r.Dir+"-2", map[string]string{model.Weights: "newer", "other.bin": "new"})
				next.Key = r.Key
				next.Sign()
				r.expectGate(slowHash - time.Second)

				require.NoError(t, os.RemoveAll(move(r, next.Dir)))
				r.expectGate(0, "hold")
				r.expectGate(slowHash+soon, "release")
				assert.Equal(t, next.Digest, r.after(0).Models[0].Digest)

				r.Flip("other.bin")
				r.expectFault(0, false, agentapi.FaultTampered, "was written to")
			})
		})
	}
}

func TestALinkThatIsSwitchedAndSwitchedBackFailsTheCheck(t *testing.T) {
	for _, pause := range []time.Duration{-1, 0, slowHash / 2} {
		withRig(t, func(t *testing.T, r *rig) {
			// The link is neither the model's path nor in the model.
			root := filepath.Dir(r.Dir)
			require.NoError(t, os.CopyFS(root+"/good/llm", os.DirFS(r.Dir)))
			r.Flip(model.Weights)
			require.NoError(t, os.CopyFS(root+"/bad/llm", os.DirFS(r.Dir)))
			r.point(root+"/current", "good")
			r.config.Models[0].Path = root + "/current/llm"
			r.startWatched()

			r.point(root+"/current", "bad")
			if pause >= 0 {
				r.expectReady(pause)
			}
			r.point(root+"/current", "good")
			r.expectReplacement(2*slowHash + soon)
		})
	}
}

func TestASwitchThatPutsAnUnhashedVersionOutOfReachFailsTheCheck(t *testing.T) {
	for name, hide := range map[string]func(r *rig){
		"a file, by a folder": func(r *rig) {
			r.renameOnto(r.Path("tokenizer/vocab.txt"), corrupted("tokenizer/vocab.txt"))
			swapTokenizer(r, signedFiles["tokenizer/vocab.txt"])
		},
		"a folder, by a link": func(r *rig) {
			swapTokenizer(r, corrupted("tokenizer/vocab.txt"))
			switchModel(r, model.Weights, goodWeights)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				require.NoError(t, os.Rename(r.Dir, r.Dir+"-signed"))
				switchModel(r, model.Weights, goodWeights)
				r.startWatched()
				hide(r)
				r.expectReplacement(2*slowHash + soon)
			})
		})
	}
}

func TestAWriteDuringTheScanThatFollowsASwitchIsNotLost(t *testing.T) {
	m := model.New(t, filepath.Join(t.TempDir(), "llm"))
	config := configFor(t, m)
	s := newStorage(config.Models[0], config, nil, nil)
	var last checkResult
	monitor := newMonitor(s, config, newLanes(), NewTracker(config, "uid", slog.New(slog.DiscardHandler), nil), func(result checkResult) { last = result }, nil)

	monitor.scanning = true
	began, found := monitor.ledger.now(), s.scan(t.Context(), nil, nil, layout{}, &job{})
	monitor.handleEvent(event{kind: eventWritten, path: m.Path(model.Weights)})
	monitor.scanning = false
	monitor.finishScan(found, began, false)
	assert.Contains(t, last.Message, "was written to")
}

func TestAnUpdateOfAProjectedVolumeRevokesNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		volume := filepath.Join(t.TempDir(), "volume")
		// These are the steps of the kubelet's atomic writer.
		project := func(version int) {
			dated := fmt.Sprintf("..2026_%d", version)
			require.NoError(t, os.CopyFS(filepath.Join(volume, dated), os.DirFS(r.Dir)))
			require.NoError(t, os.Symlink(dated, volume+"/..data_tmp"))
			require.NoError(t, os.Rename(volume+"/..data_tmp", volume+"/..data"))
			for _, name := range []string{"model.sig", model.Weights, "config.json", "tokenizer"} {
				_ = os.Symlink("..data/"+name, filepath.Join(volume, name))
			}
			require.NoError(t, os.RemoveAll(fmt.Sprintf("%s/..2026_%d", volume, version-1)))
		}
		project(0)
		r.config.Models[0].Path, r.config.Mounts = volume, agentapi.Mounts{{Path: volume, Projected: true}}
		r.startWatched()
		for version := 1; version <= 3; version++ {
			r.Write(model.Weights, strconv.Itoa(version))
			r.Sign()
			project(version)
			r.expectGate(slowHash+soon, "hold", "release")
			assert.Equal(t, r.Digest, r.after(0).Models[0].Digest)
		}
	})
}

func TestANewMtimeWithNoEventIsHeldAndHashed(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.startWatched()
		restore := func() {
			r.Write(model.Weights, goodWeights)
			touch(t, r.Path(model.Weights), true)
		}
		r.silently(restore)
		r.expectGate(scanPeriod, "hold")
		r.expectGate(slowHash, "release")

		r.silently(func() { r.Write(model.Weights, badWeights) })
		r.expectGate(scanPeriod, "hold")
		r.silently(restore)
		r.expectFault(scanPeriod, false, agentapi.FaultTampered, "changed again before it could be hashed")
	})
}

func TestNewAttributesAreHashedAndHoldNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.startWatched()
		changeAttributes := func() {
			for range 2 * slowHash / time.Second {
				touch(t, r.Path(model.Weights), true)
				require.NoError(t, os.Chmod(r.Path(model.Weights), 0o640))
				require.NoError(t, os.Chown(r.Path(model.Weights), os.Getuid(), os.Getgid()))
				r.after(time.Second)
			}
		}
		changeAttributes()
		r.expectGate(2 * slowHash)

		// Nor does a stream of them keep a bad file from being hashed.
		r.silently(func() { r.Flip(model.Weights) })
		changeAttributes()
		r.expectFault(0, false, agentapi.FaultTampered, "differs")
	})
}

func TestAfterAnOverflowEveryChangedFileIsHashed(t *testing.T) {
	limit, err := strconv.Atoi(strings.TrimSpace(model.Read(t, "/proc/sys/fs/inotify/max_queued_events")))
	require.NoError(t, err)
	withRig(t, func(t *testing.T, r *rig) {
		r.Write(".git/unused", "")
		r.Write(".gitignore", "")
		r.inotify = true
		r.start()
		for i := range limit + 1 {
			require.NoError(t, os.Chmod(r.Path([]string{".git", ".gitignore"}[i%2]), 0o755))
		}
		r.Flip(model.Weights)
		r.expectFault(scanPeriod/2, false, agentapi.FaultTampered, model.Weights+`" differs`)
	})
}

func TestIgnoredFilesAndNeighboursCauseNoWork(t *testing.T) {
	m := model.New(t, filepath.Join(t.TempDir(), "llm"))
	config := configFor(t, m)
	config.Models[0].IgnorePaths = []string{"log"}
	s := newStorage(config.Models[0], config, nil, nil)
	monitor := newMonitor(s, config, newLanes(), NewTracker(config, "uid", slog.New(slog.DiscardHandler), nil), func(result checkResult) { t.Errorf("reported %+v", result) }, nil)
	monitor.finishScan(s.scan(t.Context(), nil, nil, layout{}, &job{}), monitor.ledger.now(), false)

	for _, path := range []string{m.Path("log"), m.Path(".git"), m.Dir + "-next"} {
		for _, kind := range []eventKind{eventAppeared, eventWritten, eventAttributes, eventRemoved} {
			monitor.handleEvent(event{kind: kind, path: path})
		}
	}
	assert.False(t, monitor.scanRequested)
	monitor.handleEvent(event{kind: eventAppeared, path: m.Path("model.sig")})
	assert.True(t, monitor.scanRequested)
}

func TestSigningAServedModelAgainHoldsAndHashesNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.startWatched()
		for range 3 {
			r.Sign()
			r.Sign()
			r.expectGate(soon)
		}
		assert.Equal(t, 1, r.reads[model.Weights])
	})
}

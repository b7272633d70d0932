package agent

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/modelkeel/modelkeel/internal/test/model"
	_ "github.com/modelkeel/modelkeel/internal/test/property"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// signedFiles is the content of the model that model.New makes.
var signedFiles = map[string]string{model.Weights: goodWeights, "config.json": "{}", "tokenizer/vocab.txt": "a\nb\n"}

var signedNames = slices.Sorted(maps.Keys(signedFiles))

// corrupted has the size of the signed content.
func corrupted(name string) string { return "#" + signedFiles[name][1:] }

// switchModel points the model's link at a fresh copy of the signed model, in which one file has the given content.
func switchModel(r *rig, name, content string) {
	folder, err := os.MkdirTemp(filepath.Dir(r.Dir), "llm-")
	require.NoError(r, err)
	require.NoError(r, os.CopyFS(folder, os.DirFS(r.Dir+"-signed")))
	require.NoError(r, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o644))
	r.point(r.Dir, filepath.Base(folder))
}

// swapTokenizer exchanges the model's folder for a new one.
func swapTokenizer(r *rig, content string) {
	folder := r.TempDir()
	require.NoError(r, os.WriteFile(folder+"/vocab.txt", []byte(content), 0o644))
	require.NoError(r, unix.Renameat2(unix.AT_FDCWD, folder, unix.AT_FDCWD, r.Path("tokenizer"), unix.RENAME_EXCHANGE))
}

var changes = map[string]func(r *rig, name string){
	"chmod": func(r *rig, name string) { require.NoError(r, os.Chmod(r.Path(name), 0o640)) },
	"chown": func(r *rig, name string) { require.NoError(r, os.Chown(r.Path(name), os.Getuid(), os.Getgid())) },
	"touch": func(r *rig, name string) { touch(r, r.Path(name), true) },

	"write bad":  func(r *rig, name string) { r.Write(name, corrupted(name)) },
	"write good": func(r *rig, name string) { r.Write(name, signedFiles[name]) },
	"truncate":   func(r *rig, name string) { require.NoError(r, os.Truncate(r.Path(name), 1)) },
	"grow":       func(r *rig, name string) { require.NoError(r, os.Truncate(r.Path(name), 1<<40)) },

	"rename bad":  func(r *rig, name string) { r.renameOnto(r.Path(name), corrupted(name)) },
	"rename good": func(r *rig, name string) { r.renameOnto(r.Path(name), signedFiles[name]) },
	"switch bad":  func(r *rig, name string) { switchModel(r, name, corrupted(name)) },
	"switch good": func(r *rig, name string) { switchModel(r, name, signedFiles[name]) },
	"swap bad":    func(r *rig, _ string) { swapTokenizer(r, corrupted("tokenizer/vocab.txt")) },
	"swap good":   func(r *rig, _ string) { swapTokenizer(r, signedFiles["tokenizer/vocab.txt"]) },
}

// step is a change, and what the agent may do before the next one.
type step struct {
	Change, File string
	// Pause is noTurn, concurrent, or a time for which the agent runs.
	Pause time.Duration
}

const (
	noTurn     time.Duration = -2
	concurrent time.Duration = -1
)

func steps(kinds ...string) *rapid.Generator[[]step] {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
		return step{
			Change: rapid.SampledFrom(kinds).Draw(t, "change"),
			File:   rapid.SampledFrom(signedNames).Draw(t, "file"),
			Pause:  rapid.SampledFrom([]time.Duration{noTurn, concurrent, 0, minRest, time.Second, slowHash / 2, 3 * slowHash}).Draw(t, "pause"),
		}
	}), 1, 8)
}

// playChanges plays steps against an agent with the default settings and slow hashing, and then repairs the model.
// It reports whether a reader would have found bad bytes after some step, and returns the last verdict.
func playChanges(t *testing.T, script []step, repair string) (readBad bool, last agentapi.Verdict) {
	withRig(t, func(t *testing.T, r *rig) {
		require.NoError(t, os.Rename(r.Dir, r.Dir+"-signed"))
		switchModel(r, model.Weights, goodWeights)
		r.inotify, r.config.Replace = true, true
		r.start()
		r.expectReady(0)
		r.slowDown(slowHash)
		for _, s := range script {
			changes[s.Change](r, s.File)
			readBad = readBad || len(badFiles(r)) > 0
			switch {
			case strings.HasPrefix(s.Change, "sw"):
				// No event comes from a new folder until a scan has reached it. The manual lists that blind spot.
				r.after(max(s.Pause, 0))
			case s.Pause == concurrent:
				r.wake()
			case s.Pause != noTurn:
				r.after(s.Pause)
			}
		}
		for _, name := range badFiles(r) {
			changes[repair](r, name)
		}
		last = r.after(2 * interval)
	})
	return readBad, last
}

func badFiles(r *rig) (names []string) {
	for _, name := range signedNames {
		info, err := os.Stat(r.Path(name))
		require.NoError(r, err)
		if info.Size() != int64(len(signedFiles[name])) || model.Read(r, r.Path(name)) != signedFiles[name] {
			names = append(names, name)
		}
	}
	return names
}

func TestAPodThatCouldHaveLoadedBadBytesNeverEndsUpServing(t *testing.T) {
	harmless := []string{"chmod", "chown", "touch", "rename good", "switch good", "swap good"}
	// A write always revokes, so it would hide what the other changes leave open.
	for name, harmful := range map[string][]string{
		"writes":   {"write bad", "write good", "truncate", "grow", "rename bad"},
		"renames":  {"rename bad"},
		"switches": {"switch bad", "swap bad", "rename bad"},
	} {
		t.Run(name, func(t *testing.T) {
			rapid.Check(t, func(c *rapid.T) {
				script := steps(slices.Concat(harmful, harmless)...).Draw(c, "script")
				readBad, last := playChanges(t, script, rapid.SampledFrom([]string{"rename good", "switch good"}).Draw(c, "repair"))
				assert.True(c, last.Verified(), "the repaired model verifies: %+v", last)
				assert.False(c, readBad && last.Ready, "the pod serves")
			})
		})
	}
}

func TestChangesOfAttributesNeverRevoke(t *testing.T) {
	rapid.Check(t, func(c *rapid.T) {
		script := steps("chmod", "chown", "touch").Draw(c, "script")
		// Nor do they while a new version of the same content is being hashed.
		first := steps("touch", "rename good", "switch good", "swap good").Draw(c, "first")[0]
		_, last := playChanges(t, append([]step{first}, script...), "")
		// With the default recovery, a revocation would last.
		assert.True(c, last.Ready, "%+v", last)
	})
}

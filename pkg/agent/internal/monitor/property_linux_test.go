package monitor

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
	r.point(r.Dir, newFolder(r, name, content))
}

// newFolder makes such a copy beside the model, and returns its name.
func newFolder(r *rig, name, content string) string {
	folder, err := os.MkdirTemp(filepath.Dir(r.Dir), "llm-")
	require.NoError(r, err)
	require.NoError(r, os.CopyFS(folder, os.DirFS(filepath.Dir(r.Dir)+"/llm-signed")))
	require.NoError(r, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o644))
	return filepath.Base(folder)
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

	"subPath bad":  func(r *rig, name string) { swapSubPath(r, newFolder(r, name, corrupted(name))) },
	"subPath good": func(r *rig, name string) { swapSubPath(r, newFolder(r, name, signedFiles[name])) },
	"subPath back": func(r *rig, _ string) { swapSubPath(r, filepath.Base(r.config.Mounts[0].Path)) },
	"subPath write": func(r *rig, name string) {
		require.NoError(r, os.WriteFile(filepath.Join(throughSubPath(r), name), []byte(corrupted(name)), 0o644))
	},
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

// reader stands for a server that opens every file that it can reach, and never closes one.
type reader struct {
	// open has the descriptors by the files' names, the oldest first.
	open map[string][]*os.File
	// folders has the model's folder as it was at each read.
	folders []*os.Root
	// paths has the path without links of that folder at each read.
	paths   []string
	readBad bool
}

func (s *reader) read(r *rig, folders ...string) {
	root, err := os.OpenRoot(folders[0])
	require.NoError(r, err)
	r.Cleanup(func() { _ = root.Close() })
	path, err := filepath.EvalSymlinks(folders[0])
	require.NoError(r, err)
	s.folders, s.paths = append(s.folders, root), append(s.paths, path)
	for _, name := range signedNames {
		for _, folder := range folders {
			f, err := os.OpenFile(filepath.Join(folder, name), os.O_RDWR, 0)
			require.NoError(r, err)
			r.Cleanup(func() { _ = f.Close() })
			s.open[name] = append(s.open[name], f)
		}
		for _, f := range s.open[name] {
			content := make([]byte, len(signedFiles[name])+1)
			n, _ := f.ReadAt(content, 0)
			s.readBad = s.readBad || string(content[:n]) != signedFiles[name]
		}
	}
}

// writeInto writes a bad byte through one of the descriptors for a name, and undoes that.
func (s *reader) writeInto(r *rig, name string, index int) {
	for _, content := range []string{corrupted(name), signedFiles[name]} {
		_, err := s.open[name][index].WriteAt([]byte(content), 0)
		require.NoError(r, err)
	}
	s.readBad = true
}

// plantIn puts a bad file in place of a signed one, in one of the folders that the server holds.
func (s *reader) plantIn(r *rig, name string, index int) {
	require.NoError(r, s.folders[index].Remove(name))
	require.NoError(r, s.folders[index].WriteFile(name, []byte(corrupted(name)), 0o644))
	s.readBad = true
}

// refill puts a folder with a bad file at the first path that the server has resolved.
func (s *reader) refill(r *rig, name string) {
	other := filepath.Join(filepath.Dir(r.Dir), newFolder(r, name, corrupted(name)))
	require.NoError(r, unix.Renameat2(unix.AT_FDCWD, other, unix.AT_FDCWD, s.paths[0], unix.RENAME_EXCHANGE))
	s.readBad = true
}

// playChanges plays steps against an agent with the default settings and slow hashing, and then repairs the model.
// It reports whether the pod served after its server could have read bad bytes, and returns the last verdict.
func playChanges(t *testing.T, script []step, repair string) (servedBad bool, last agentapi.Verdict) {
	withRig(t, func(t *testing.T, r *rig) {
		require.NoError(t, os.Rename(r.Dir, r.Dir+"-signed"))
		switchModel(r, model.Weights, goodWeights)
		folders := []string{r.Dir}
		if slices.ContainsFunc(script, func(s step) bool { return strings.HasPrefix(s.Change, "subPath") }) {
			mountBySubPath(r)
			folders = []string{r.Dir, throughSubPath(r)}
		}
		r.inotify = true
		r.config.Gates, r.config.Replace = make([]agentapi.Gate, 1), true
		r.start()
		r.expectReady(0)
		r.slowDown(slowHash)
		server := reader{open: map[string][]*os.File{}}
		server.read(r, folders...)
		for _, s := range script {
			switch s.Change {
			case "write oldest":
				server.writeInto(r, s.File, 0)
			case "write earlier":
				server.writeInto(r, s.File, len(server.open[s.File])/2)
			case "plant oldest":
				server.plantIn(r, s.File, 0)
			case "plant earlier":
				server.plantIn(r, s.File, len(server.folders)/2)
			case "refill":
				server.refill(r, s.File)
			default:
				changes[s.Change](r, s.File)
			}
			server.read(r, folders...)
			// No event comes from a new folder until a scan has reached it. The manual lists that blind spot.
			if strings.HasPrefix(s.Change, "sw") || s.Change == "subPath good" || s.Change == "refill" {
				s.Pause = max(s.Pause, 0)
			}
			if s.Pause == concurrent {
				r.wake()
			} else if s.Pause != noTurn {
				r.after(s.Pause)
				servedBad = servedBad || server.readBad && r.serves()
			}
		}
		for _, name := range badFiles(r) {
			changes[repair](r, name)
		}
		last = r.after(2 * interval)
		servedBad = servedBad || server.readBad && last.Ready
	})
	return servedBad, last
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

func TestAPodThatCouldHaveLoadedBadBytesNeverServes(t *testing.T) {
	harmless := []string{"chmod", "chown", "touch", "rename good", "switch good", "swap good"}
	// A write always revokes, so it would hide what the other changes leave open.
	for name, c := range map[string]struct {
		changes []string
		// repairable is false if no repair reaches all that the server can read.
		repairable bool
	}{
		"writes":         {append([]string{"write bad", "write good", "truncate", "grow", "rename bad"}, harmless...), true},
		"renames":        {append([]string{"rename bad"}, harmless...), true},
		"switches":       {append([]string{"switch bad", "swap bad", "rename bad"}, harmless...), true},
		"former files":   {append([]string{"write oldest", "write earlier"}, harmless...), false},
		"former folders": {[]string{"plant oldest", "plant earlier", "switch good", "swap good", "rename good"}, false},
		"former paths":   {[]string{"refill", "switch good", "rename good", "touch"}, false},
		"subPaths":       {[]string{"subPath bad", "subPath good", "subPath back", "subPath write", "write oldest", "chmod", "rename good"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rapid.Check(t, func(r *rapid.T) {
				script, repair := steps(c.changes...).Draw(r, "script"), "rename good"
				if c.repairable {
					repair = rapid.SampledFrom([]string{"rename good", "switch good"}).Draw(r, "repair")
				}
				servedBad, last := playChanges(t, script, repair)
				assert.True(r, last.Verified() || !c.repairable && last.NeedsReplacement, "the repaired model verifies: %+v", last)
				assert.False(r, servedBad, "the pod serves")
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

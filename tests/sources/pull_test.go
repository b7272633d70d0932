//go:build integration

package sources

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/cli"
)

// asPlugin makes the test program the plugin, so that a test can kill it.
const asPlugin = "MODELKEEL_TEST_AS_PLUGIN"

func init() { //nolint:gochecknoinits // It must run before the flags are parsed.
	if filepath.Base(os.Args[0]) == "sigstore-kms-tests" {
		os.Exit(actAsKMSPlugin())
	}
	if os.Getenv(asPlugin) != "" {
		os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
	}
}

// versions is a web server with two signed versions of a model, whose files have the same names.
type versions struct {
	*user
	url string
	// before is called for each request, which fails if it returns false.
	before atomic.Pointer[func(*http.Request) bool]
}

const filesOfAVersion = 40

func newVersions(t *testing.T) *versions {
	t.Helper()
	v := &versions{user: newUser(t)}
	for _, version := range []string{"v1", "v2"} {
		for i := range filesOfAVersion {
			v.write(fmt.Sprintf("%s/%d/part.bin", version, i), strings.Repeat(fmt.Sprint(version, i), 10000))
		}
		v.must("sign", v.path(version), "--private-key", v.path("key"))
	}
	files := http.FileServer(http.Dir(v.home))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if before := v.before.Load(); before != nil && !(*before)(r) {
			w.WriteHeader(http.StatusTeapot)
			return
		}
		files.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	v.url = server.URL + "/"
	return v
}

func (v *versions) pull(version, dir string, flags ...string) []string {
	return v.pullArgs(v.url+version, dir, flags...)
}

// filesIn leaves out what a pull keeps for itself.
func filesIn(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(name, ".github/") {
			files[name] = model.Read(t, filepath.Join(dir, name))
		}
		return err
	}))
	return files
}

func (v *versions) has(dir, version string) bool {
	return maps.Equal(filesIn(v.T, dir), filesIn(v.T, v.path(version)))
}

func isDownload(r *http.Request) bool {
	return strings.HasSuffix(r.URL.Path, ".bin") && r.Header.Get("Range") != "bytes=0-0"
}

func TestPullReplacesNoFileOfTheUsers(t *testing.T) {
	v := newVersions(t)
	dir := v.path("mine")
	v.write("mine/7/part.bin", "my fine-tune")
	code, out := v.run(v.pull("v1", dir)...)
	assert.Equal(t, 2, code)
	assert.Regexp(t, `other content: "7/part.bin".*--overwrite`, out)
	assert.Equal(t, map[string]string{"7/part.bin": "my fine-tune"}, filesIn(t, dir))
	assert.NoDirExists(t, dir+"/.github")

	for _, name := range []string{".github", ".modelkeel-partial"} {
		other := t.TempDir()
		require.NoError(t, os.Symlink(".", other+"/"+name))
		code, _ = v.run(v.pull("v1", other)...)
		assert.Equal(t, 2, code)
		_, err := os.Readlink(other + "/" + name)
		require.NoError(t, err)
	}

	t.Log("nor one that appears during the download")
	require.NoError(t, os.RemoveAll(dir))
	v.before.Store(new(func(r *http.Request) bool {
		if isDownload(r) && strings.Contains(r.URL.Path, "/7/") {
			v.write("mine/7/part.bin", "my fine-tune")
		}
		return true
	}))
	code, _ = v.run(v.pull("v1", dir)...)
	assert.Equal(t, 2, code)
	assert.Equal(t, map[string]string{"7/part.bin": "my fine-tune"}, filesIn(t, dir))
	v.before.Store(nil)
	v.must(v.pull("v1", dir, "--overwrite")...)

	t.Log("a folder with this very signature is repaired, and one with another is not touched")
	model.Flip(t, dir+"/7/part.bin")
	v.must(v.pull("v1", dir)...)
	_, out = v.run(v.pull("v2", dir)...)
	assert.Contains(t, out, `other content: "model.sig"`)
	assert.True(t, v.has(dir, "v1"))
	assert.NoDirExists(t, dir+"/.github")
}

func TestAPullThatFailsLeavesTheOldModelVerifyingAndKeepsOutASecondPull(t *testing.T) {
	v := newVersions(t)
	dir := t.TempDir()
	old := v.must(v.pull("v1", dir)...)
	v.before.Store(new(func(r *http.Request) bool {
		if !isDownload(r) || !strings.Contains(r.URL.Path, "/9/") {
			return true
		}
		code, out := v.run(v.pull("v1", dir)...)
		assert.Equal(t, 2, code)
		assert.Contains(t, out, "another pull is using the folder")
		return false
	}))
	code, _ := v.run(v.pull("v2", dir, "--overwrite")...)
	require.Equal(t, 2, code)
	assert.Equal(t, old, v.must("verify", dir, "--public-key", v.path("key.pub")))
	_, out := v.run("sign", dir, "--private-key", v.path("key"))
	assert.Contains(t, out, "has not finished")

	var downloads atomic.Int32
	v.before.Store(new(func(r *http.Request) bool {
		if isDownload(r) {
			downloads.Add(1)
		}
		return true
	}))
	v.must(v.pull("v2", dir, "--overwrite")...)
	assert.True(t, v.has(dir, "v2"))
	assert.Less(t, int(downloads.Load()), filesOfAVersion, "it resumes")
}

func TestAPullThatIsKilledAnywhereLeavesAWholeVersionOrResumes(t *testing.T) {
	v := newVersions(t)
	random := rand.New(rand.NewPCG(1, 2))
	start := func(args []string) (*exec.Cmd, <-chan struct{}) {
		cmd, ended := exec.CommandContext(t.Context(), os.Args[0], args...), make(chan struct{})
		cmd.Env = append(os.Environ(), asPlugin+"=true")
		require.NoError(t, cmd.Start())
		go func() {
			_ = cmd.Wait()
			close(ended)
		}()
		return cmd, ended
	}
	outcomes := map[string]int{}
	for round := range 40 {
		dir := t.TempDir()
		v.before.Store(nil)
		v.must(v.pull("v1", dir)...)
		// The kill comes at a request, or when a file has its new content.
		var requests atomic.Int32
		lastRequest, watched := random.Int32N(4*filesOfAVersion), fmt.Sprintf("%s/%d/part.bin", dir, random.IntN(filesOfAVersion))
		v.before.Store(new(func(*http.Request) bool { return requests.Add(1) > 0 }))
		before, err := os.Stat(watched)
		require.NoError(t, err)
		first, firstEnded := start(v.pull("v2", dir, "--overwrite"))
		var second *exec.Cmd
		secondEnded := firstEnded
		if round%2 == 1 {
			second, secondEnded = start(v.pull([]string{"v1", "v2"}[random.IntN(2)], dir, "--overwrite"))
		}
		for due, deadline := false, time.Now().Add(time.Minute); !due; { // A poll with pauses would miss the renames.
			now, _ := os.Stat(watched)
			due = requests.Load() >= lastRequest || !os.SameFile(before, now) || first.Process.Signal(syscall.Signal(0)) != nil
			require.True(t, time.Now().Before(deadline))
		}
		_ = first.Process.Signal([]syscall.Signal{syscall.SIGKILL, syscall.SIGINT}[random.IntN(2)]) // It may have ended.
		<-firstEnded
		<-secondEnded

		outcome := "a mix"
		for _, version := range []string{"v1", "v2"} {
			if v.has(dir, version) {
				outcome = version
				v.must("verify", dir, "--public-key", v.path("key.pub"))
			}
		}
		outcomes[outcome]++
		if second != nil && second.ProcessState.Success() && second.Args[2] == v.url+"v2" {
			assert.Equal(t, "v2", outcome, "nothing may spoil a pull that has succeeded")
		}
		for name, content := range filesIn(t, dir) {
			assert.True(t, content == model.Read(t, v.path("v1/"+name)) || content == model.Read(t, v.path("v2/"+name)), "%s is of neither version", name)
		}
		v.must(v.pull("v2", dir, "--overwrite")...)
		require.True(t, v.has(dir, "v2"), "round %d", round)
		require.NoDirExists(t, dir+"/.github")
	}
	t.Log(outcomes)
	assert.NotZero(t, outcomes["v1"], "no kill came in time")
}

func TestPullTakesAnUnsignedModel(t *testing.T) {
	v := newVersions(t)
	pull := func(dir string, flags ...string) []string {
		return append([]string{"pull", v.url + "llm", dir, "--insecure", "--unsigned", "--include", "config.json", "--include", model.Weights}, flags...)
	}
	dir := t.TempDir()
	digest := v.must(pull(dir)...)
	assert.Equal(t, digest, v.must(pull(dir, "--digest", digest)...))
	assert.Equal(t, digest, v.must("sign", dir, "--private-key", v.path("key"), "--signature", v.path("later.sig")))

	had := filesIn(t, dir)
	model.Flip(t, v.path("llm/"+model.Weights))
	for want, args := range map[string][]string{
		"not the pinned":               pull(dir, "--overwrite", "--digest", digest),
		`other content: "weights.bin"`: pull(dir),
		"leave out either":             pull(dir, "--public-key", v.path("key.pub")),
		"are for --unsigned":           v.pull("v1", dir, "--exclude", "x"),
		"with --unsigned":              {"pull", v.url + "llm", dir},
	} {
		code, out := v.run(args...)
		assert.NotZero(t, code, want)
		assert.Contains(t, out, want)
		assert.True(t, maps.Equal(had, filesIn(t, dir)), want)
	}
	assert.NotEqual(t, digest, v.must(pull(dir, "--overwrite")...))
}

func TestTritonsEmptyFolderIsNamedAndItsStubRuns(t *testing.T) {
	v := newVersions(t)
	v.write("repository/python/stub", "#!/bin/sh\necho ran")
	v.write("repository/ensemble/config.pbtxt", "")
	require.NoError(t, os.Mkdir(v.path("repository/ensemble/1"), 0o755))
	out := v.must("sign", v.path("repository"), "--private-key", v.path("key"))
	assert.Regexp(t, `^warning: the folder "ensemble/1" is empty.*put a file in it.*\nsha256:`, out)

	dir := t.TempDir()
	v.must(v.pull("repository", dir)...)
	printed, err := exec.CommandContext(t.Context(), dir+"/python/stub").Output()
	require.NoError(t, err)
	assert.Equal(t, "ran\n", string(printed))
	info, err := os.Stat(dir + "/ensemble/config.pbtxt")
	require.NoError(t, err)
	assert.Zero(t, info.Mode()&0o111)
}

package fetch

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// listed is a source in memory. Each file has the same content.
type listed struct {
	Source
	files   []File
	content string
	// failAt is the start of a range that fails, or 0.
	failAt int64
}

func (l *listed) timeouts() timeouts                   { return timeouts{stallTimeout, stallTimeout} }
func (l *listed) List(context.Context) ([]File, error) { return append([]File{}, l.files...), nil }

func (l *listed) Read(_ context.Context, _ string, start, end int64) (Reply, error) {
	if start > 0 && start == l.failAt {
		return Reply{}, os.ErrInvalid
	}
	contentRange := strings.Replace(byteRange(start, end), "=", " ", 1) + "/" + strconv.Itoa(len(l.content))
	return Reply{Body: io.NopCloser(strings.NewReader(l.content[start:end])), ContentRange: contentRange}, nil
}

func (l *listed) fetchInto(t *testing.T, dir string) (resumed int64, _ error) {
	t.Helper()
	files, err := Select(t.Context(), l, Selection{})
	require.NoError(t, err)
	root, err := os.OpenRoot(dir)
	require.NoError(t, err)
	defer root.Close()
	_, err = Job{
		Unsigned: Unsigned{Files: files, Accept: func(oms.FileList) error { return nil }},
		Source:   l, Root: root, Folder: "model", Staging: "partial", Replace: ReplaceAll,
		MakeRoom: func(total, needed int64) error { resumed = total - needed; return nil },
	}.Run(t.Context())
	return resumed, err
}

func TestSelect(t *testing.T) {
	source := &listed{}
	for name := range strings.FieldsSeq("a.bin b.json onnx/ onnx/a.bin sub/onnx/c sub/b.json ensemble ensemble/1/ model.sig .gitattributes") {
		source.files = append(source.files, File{Name: name})
	}
	for _, c := range []struct{ include, exclude, want string }{
		{"", "", "a.bin b.json onnx/a.bin sub/onnx/c sub/b.json ensemble/1/"},
		{"", "onnx ensemble", "a.bin b.json sub/b.json"},
		{"", "./onnx/ *.json", "a.bin sub/onnx/c ensemble/1/"},
		{"*.bin sub/*.json", "onnx/*", "a.bin sub/b.json"},
		{"/b.json", "typo", `b.json warning:exclude "typo" matches no file`},
		{"*.gguf", "", `include "*.gguf" matches no file`},
		{"[", "", `the pattern "[" is malformed`},
	} {
		var got, warnings []string
		warn := func(warning string) { warnings = append(warnings, "warning:"+warning) }
		files, err := Select(t.Context(), source, Selection{Include: strings.Fields(c.include), Exclude: strings.Fields(c.exclude), Warn: warn})
		for _, file := range files {
			got = append(got, file.Name)
		}
		if err != nil {
			got = append(got, err.Error())
		}
		assert.Equal(t, c.want, strings.Join(append(got, warnings...), " "), c)
	}
	_, err := Select(t.Context(), &listed{files: []File{{Name: "../x"}}}, Selection{})
	assert.ErrorContains(t, err, "not a path inside the model")
}

func TestAFileWithoutAHashResumesOnlyAsTheSameVersionAndSinceTheSameBoot(t *testing.T) {
	usual := bootID
	defer func() { bootID = usual }()
	for name, c := range map[string]struct {
		tag, nextTag, nextBoot string
		resumes                bool
	}{
		"the same":     {"a", "a", "1", true},
		"a new object": {"a", "b", "1", false},
		"no tag":       {"", "", "1", false},
		"a power cut":  {"a", "a", "2", false},
	} {
		dir := t.TempDir()
		source := &listed{files: []File{{Name: "w", Size: weightsSize, Tag: c.tag}}, content: randomText(1, weightsSize), failAt: 40 * testRange}
		bootID = func() string { return "1" }
		_, err := source.fetchInto(t, dir)
		require.ErrorIs(t, err, os.ErrInvalid)
		source.files[0].Tag, source.failAt, bootID = c.nextTag, 0, func() string { return c.nextBoot }
		resumed, err := source.fetchInto(t, dir)
		require.NoError(t, err)
		assert.Equal(t, c.resumes, resumed > 0, name)
		assert.Equal(t, map[string]string{"w": source.content}, contentOf(t, dir+"/model"))
	}
}

func TestAnUnsignedFileMustHaveTheHashThatItsSourceLists(t *testing.T) {
	dir := t.TempDir()
	source := &listed{files: []File{{Name: "w", Size: 3, SHA256: strings.Repeat("1", 64)}, {Name: "ensemble/1/"}}, content: "bad"}
	_, err := source.fetchInto(t, dir)
	require.ErrorIs(t, err, oms.ErrTampered)
	assert.Empty(t, contentOf(t, dir))

	source.files[0].SHA256 = ""
	for range 2 {
		_, err = source.fetchInto(t, dir)
		require.NoError(t, err)
		assert.DirExists(t, dir+"/model/ensemble/1")
	}
}

func TestAFileAndAFolderOfOneNameAreRefused(t *testing.T) {
	source := &listed{files: []File{{Name: "a", Size: 1}, {Name: "a/b", Size: 1}}}
	_, err := Select(t.Context(), source, Selection{})
	assert.ErrorContains(t, err, `both a file and a folder "a"`)
}

func TestAWebServerCannotPassOffAnythingElseAsAnUnsignedFile(t *testing.T) {
	var requests atomic.Int32
	for want, handler := range map[string]http.HandlerFunc{
		"was replaced": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("ETag", strconv.Itoa(int(requests.Add(1))))
		},
		"compressed": func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Encoding", "gzip") },
		"a web page": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/html; charset=utf-8")
		},
	} {
		web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			handler(w, r)
			_, _ = w.Write([]byte("content"))
		}))
		defer web.Close()
		source, err := newWebFolder(uri.URI{Location: web.URL + "/"}, Options{Insecure: true})
		require.NoError(t, err)
		_, err = Select(t.Context(), source, Selection{Include: []string{"weights.bin"}})
		if err == nil {
			_, err = source.Read(t.Context(), "weights.bin", 0, 7)
		}
		assert.ErrorContains(t, err, want)
	}
}

func TestAnEmptyFolderStaysWhileAPodMayNeedIt(t *testing.T) {
	r := newRig(t)
	require.NoError(t, os.MkdirAll(r.path("ensemble/1"), 0o755))
	require.NoError(t, os.WriteFile(r.path("ensemble/extra"), nil, 0o644))
	require.NoError(t, r.fetchWith(t.Context(), func(j *Job) { j.KeepEmptyFolders = true }))
	assert.DirExists(t, r.path("ensemble/1"))
	assert.NoFileExists(t, r.path("ensemble/extra"))
}

func TestAFileIsSignedOnlyWithTheHashThatItsSourceLists(t *testing.T) {
	source := &listed{files: []File{{Name: "w", Size: 3, SHA256: strings.Repeat("1", 64)}}, content: "bad"}
	signer := func(context.Context, string, []byte) ([]byte, error) { return nil, nil }
	for _, opts := range []oms.SignOptions{{}, {Hash: oms.BLAKE3, ShardSize: 2}} {
		_, err := oms.SignStreams(t.Context(), "llm", Streams(source, "", source.files), signer, opts)
		assert.ErrorContains(t, err, "does not have the hash that the source lists")
	}
}

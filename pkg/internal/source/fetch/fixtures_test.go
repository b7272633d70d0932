package fetch

import (
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/source"
	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

const (
	testRange = 4096
	// weightsSize has more ranges than there are connections, and a last one that is short.
	weightsSize = 40*testRange + 17
)

// usualStallTimeout is the value that the product has.
var usualStallTimeout = stallTimeout

func TestMain(m *testing.M) {
	rangeSize, firstRetry = testRange, time.Millisecond
	if errors.Join(os.Setenv("AWS_EC2_METADATA_DISABLED", "true"), os.Unsetenv("HF_HUB_ETAG_TIMEOUT"), os.Unsetenv("HF_HUB_DOWNLOAD_TIMEOUT")) != nil {
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func randomText(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

// rig is a signed model on a Hub, and a volume to fetch it into. Its tests set variables, and so do not run in parallel.
type rig struct {
	*testing.T
	hub    *source.HuggingFace
	model  *model.Model
	volume string
	uri    string
	opts   Options
	known  map[string]Stamp
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{T: t, hub: source.NewHuggingFace(t, "127.0.0.1"), volume: t.TempDir(), uri: "hf://" + source.HFRepository, opts: Options{Insecure: true}}
	r.model = model.Of(t, t.TempDir(), map[string]string{
		model.Weights: randomText(1, weightsSize), "config.json": "{}", "empty": "", "a b/ü%2F#?.bin": randomText(2, 2000),
	})
	r.hub.Publish("main", r.model.Dir)
	for name, value := range r.hub.Env() {
		t.Setenv(name, value)
	}
	return r
}

func (r *rig) source() Source {
	r.Helper()
	uri, err := uri.Parse(r.uri, true)
	require.NoError(r, err)
	s, err := Open(r.Context(), uri, r.opts)
	require.NoError(r, err)
	return s
}

func (r *rig) fetch() error { return r.fetchWith(r.Context(), func(*Job) {}) }

func (r *rig) fetchWith(ctx context.Context, change func(*Job)) error {
	r.Helper()
	s := r.source()
	signature, err := signatureFile(ctx, s, oms.DefaultSignature)
	if err != nil {
		return err
	}
	trust, err := oms.PublicKeys([]byte(r.model.Key.Public))
	require.NoError(r, err)
	signed, err := oms.OpenSignature("/models/llm", signature, trust, oms.Options{})
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(r.volume)
	require.NoError(r, err)
	defer root.Close()
	job := Job{Model: signed, Source: s, Root: root, Folder: "model", Staging: "partial", Replace: ReplaceAll, Known: r.known, LimitPageCache: true}
	change(&job)
	r.known, err = job.Run(ctx)
	return err
}

func (r *rig) path(name string) string { return filepath.Join(r.volume, "model", name) }

func contentOf(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && name != oms.DefaultSignature {
			require.True(t, entry.Type().IsRegular(), name)
			files[name] = model.Read(t, filepath.Join(dir, name))
		}
		return err
	}))
	return files
}

// mustFetch checks that the volume then has the model, and nothing else.
func (r *rig) mustFetch() {
	r.Helper()
	require.NoError(r, r.fetch())
	require.True(r, maps.Equal(contentOf(r.T, r.model.Dir), contentOf(r.T, r.path("."))), "the files differ")
	require.NoDirExists(r, r.volume+"/partial")
}

// requireOnlyGoodFiles checks that each file under a final name is whole.
func (r *rig) requireOnlyGoodFiles(want map[string]string) {
	r.Helper()
	for name, content := range contentOf(r.T, r.path(".")) {
		require.Equal(r, sha256.Sum256([]byte(want[name])), sha256.Sum256([]byte(content)), name)
	}
}

// cutAfter passes on so many bytes of a response, and then calls end.
type cutAfter struct {
	http.ResponseWriter
	left int
	end  func()
}

func (c *cutAfter) Write(p []byte) (int, error) {
	n, _ := c.ResponseWriter.Write(p[:min(len(p), c.left)])
	c.left -= n
	if n < len(p) {
		c.ResponseWriter.(http.Flusher).Flush()
		c.end()
		return n, http.ErrAbortHandler
	}
	return n, nil
}

package fetch

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/modelkeel/modelkeel/internal/test/source"
	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
)

const hfURI = "hf://" + source.HFRepository

var hfFiles = map[string]string{"config.json": "{}", "empty": "", "onnx/model.onnx": randomText(4, 3000), "weights.bin": randomText(5, 10*testRange)}

// hfRig is a repository without a signature, behind a mirror.
type hfRig struct {
	*testing.T
	hf *source.HuggingFace
}

func newHFRig(t *testing.T, mirror source.Mirror) hfRig {
	t.Helper()
	r := hfRig{t, source.NewHuggingFace(t, "127.0.0.1")}
	r.publish("main", hfFiles)
	t.Setenv("HF_ENDPOINT", r.hf.NewMirror(t, mirror))
	t.Setenv("HF_TOKEN", source.HFToken)
	t.Setenv("HUGGING_FACE_HUB_TOKEN", "")
	t.Setenv("HF_TOKEN_PATH", t.TempDir()+"/none")
	return r
}

func (r hfRig) publish(revision string, files map[string]string) {
	dir := r.TempDir()
	for name, content := range files {
		require.NoError(r, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(r, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	r.hf.Publish(revision, dir)
}

// open takes the commit of an earlier fetch, if there is one.
func (r hfRig) open(text string, pinned ...string) Source {
	r.Helper()
	from, err := uri.Parse(text, true)
	require.NoError(r, err)
	for _, commit := range pinned {
		from = from.At(commit)
	}
	s, err := Open(r.Context(), from, Options{Insecure: true})
	require.NoError(r, err)
	return s
}

// readAll lists the files, and then reads all ranges of all of them at once.
func (r hfRig) readAll(s Source) (map[string]string, error) {
	files, err := List(r.Context(), s)
	if err != nil {
		return nil, err
	}
	var group errgroup.Group
	buffers := map[string][]byte{}
	for _, file := range files {
		buffer := make([]byte, file.Size)
		buffers[file.Name] = buffer
		for start := int64(0); start < file.Size; start += testRange {
			group.Go(func() error {
				content := &stream{ctx: r.Context(), source: s, file: file, next: start, end: min(start+testRange, file.Size)}
				defer content.Close()
				_, err := io.ReadFull(content, buffer[start:content.end])
				return err
			})
		}
	}
	err = group.Wait()
	contents := map[string]string{}
	for name, buffer := range buffers {
		contents[name] = string(buffer)
	}
	return contents, err
}

func (r hfRig) mustRead(s Source, want map[string]string) {
	r.Helper()
	got, err := r.readAll(s)
	require.NoError(r, err)
	require.True(r, assert.ObjectsAreEqual(want, got), "the files differ")
	require.False(r, r.hf.TokenLeaked.Load())
}

func TestAListFromHuggingFaceHasHashesAndTagsAndSettlesTheCommit(t *testing.T) {
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(hfFiles["weights.bin"])))
	for name, row := range map[string]struct {
		mirror      source.Mirror
		hash        string
		tagIsCommit bool
	}{
		"the tree":        {hash: hash},
		"the description": {mirror: source.Mirror{Lacks: "/tree/"}, hash: hash},
		"upper case":      {mirror: source.Mirror{Replaces: map[string]string{hash: strings.ToUpper(hash)}}, hash: hash},
		"a masked hash":   {mirror: source.Mirror{Replaces: map[string]string{hash: strings.Repeat("*", 64)}}},
		"only names":      {mirror: source.Mirror{Replaces: map[string]string{`"(lfs|oid|size)"`: `"other-$1"`}}, tagIsCommit: true},
	} {
		r := newHFRig(t, row.mirror)
		s, commit := r.open(hfURI), r.hf.Commit("main")
		files, err := List(t.Context(), s)
		require.NoError(t, err, name)
		require.Len(t, files, len(hfFiles), name)
		assert.Equal(t, commit, s.Version(), name)
		assert.Equal(t, File{Name: "config.json", Size: 2, Tag: files[0].Tag}, files[0], name)
		assert.Equal(t, File{Name: "weights.bin", Size: 10 * testRange, SHA256: row.hash, Tag: files[3].Tag}, files[3], name)
		assert.Len(t, files[3].Tag, 40, name)
		assert.Equal(t, row.tagIsCommit, files[3].Tag == commit, name)

		r.publish("main", map[string]string{"config.json": "[]"})
		r.mustRead(s, hfFiles)
		assert.EqualValues(t, len(hfFiles), r.hf.Resolves.Load(), "%s: one resolve for each file", name)
	}
}

func TestAnAddressThatHasExpiredIsRenewedOnceForAllRanges(t *testing.T) {
	r := newHFRig(t, source.Mirror{})
	s := r.open(hfURI)
	r.mustRead(s, hfFiles)
	for range 3 {
		before := r.hf.Resolves.Load()
		r.hf.Expire()
		r.mustRead(s, hfFiles)
		assert.EqualValues(t, 2, r.hf.Resolves.Load()-before, "two files lie in the storage")
	}
}

func TestAnAddressThatIsGoodForOneRequestIsNotShared(t *testing.T) {
	var serial atomic.Int64
	r := newHFRig(t, source.Mirror{Edit: func(response *http.Response) {
		if response.StatusCode == http.StatusFound {
			response.Header.Set("Location", fmt.Sprint(response.Header.Get("Location"), "&serial=", serial.Add(1)))
		}
	}})
	var used sync.Map
	r.hf.Intercept(func(w http.ResponseWriter, request *http.Request, serve http.HandlerFunc) {
		if _, again := used.LoadOrStore(request.URL.Query().Get("serial"), true); again {
			w.WriteHeader(http.StatusForbidden)
		} else {
			serve(w, request)
		}
	})
	r.mustRead(r.open(hfURI), hfFiles)
}

func TestTheHEADWithinADownloadGetsTheTimeForMetadata(t *testing.T) {
	stallTimeout = 100 * time.Millisecond
	defer func() { stallTimeout = usualStallTimeout }()
	var heads atomic.Int32
	r := newHFRig(t, source.Mirror{Intercept: func(w http.ResponseWriter, request *http.Request, serve http.HandlerFunc) {
		if request.Method == http.MethodHead && strings.HasSuffix(request.URL.Path, "weights.bin") {
			heads.Add(1)
			select {
			case <-time.After(time.Second): // The cache fills for longer than all attempts at a download last.
			case <-request.Context().Done():
				return
			}
		}
		serve(w, request)
	}})
	_, err := r.readAll(r.open(hfURI))
	require.ErrorContains(t, err, "needs more seconds in HF_HUB_ETAG_TIMEOUT")

	t.Setenv("HF_HUB_ETAG_TIMEOUT", "1500000000")
	heads.Store(0)
	r.mustRead(r.open(hfURI), hfFiles)
	assert.EqualValues(t, 1, heads.Load())
}

func TestAnInterruptEndsARequestThatHasNoTimeLimit(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	ended := make(chan struct{})
	r := newHFRig(t, source.Mirror{Intercept: func(_ http.ResponseWriter, request *http.Request, _ http.HandlerFunc) {
		interrupt()
		<-request.Context().Done()
		close(ended)
	}})
	t.Setenv("HF_HUB_ETAG_TIMEOUT", "1500000000")
	_, err := List(ctx, r.open(hfURI))
	require.ErrorIs(t, err, context.Canceled)
	select {
	case <-ended:
	case <-time.After(time.Minute):
		require.Fail(t, "the request is still open")
	}
}

func TestWhatFollowsASlashIsABranchOrAFolderAlsoAtAPinnedCommit(t *testing.T) {
	folder := map[string]string{"model.onnx": hfFiles["onnx/model.onnx"]}
	for _, mirror := range []source.Mirror{{}, {Lacks: "/revision/"}} {
		for revision, want := range map[string]map[string]string{"v1": folder, "feature/onnx": hfFiles} {
			r := newHFRig(t, mirror)
			r.publish(revision, hfFiles)
			text := hfURI + "@" + strings.TrimSuffix(revision, "/onnx") + "/onnx"
			first := r.open(text)
			r.mustRead(first, want)

			r.publish(revision, map[string]string{"onnx/other": "other"})
			later := r.open(text, first.Version())
			r.mustRead(later, want)
			assert.Equal(t, first.Version(), later.Version())
		}
	}

	t.Log("the pinned commit outlives its branch")
	for revision, want := range map[string]map[string]string{"v1/onnx": folder, "feature/x": hfFiles} {
		r := newHFRig(t, source.Mirror{})
		r.mustRead(r.open(hfURI+"@"+revision, r.hf.Commit("main")), want)
	}
}

func TestAMirrorThatServesOnlyBranchesGivesNoMixOfCommits(t *testing.T) {
	r := newHFRig(t, source.Mirror{ServesFiles: true, Lacks: `/revision/|/[0-9a-f]{40}`})
	s := r.open(hfURI)
	r.mustRead(s, hfFiles)
	r.publish("main", hfFiles)
	_, err := r.readAll(s)
	assert.ErrorContains(t, err, `"main" has moved during the download`)
}

func answering(status int, header ...string) source.Interceptor {
	return func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
	}
}

func TestEachRefusalByHuggingFaceIsNamed(t *testing.T) {
	for want, row := range map[string]struct {
		mirror  source.Mirror
		storage source.Interceptor
		suffix  string
		env     map[string]string
	}{
		"invalid, revoked or expired; check that HF_TOKEN": {env: map[string]string{"HF_TOKEN": "secret"}},
		"check that HUGGING_FACE_HUB_TOKEN is valid":       {env: map[string]string{"HF_TOKEN": "", "HUGGING_FACE_HUB_TOKEN": "secret"}},
		"forbidden (403)":                {mirror: source.Mirror{Intercept: answering(403, "X-Error-Message", "secret")}},
		"has been disabled":              {mirror: source.Mirror{Intercept: answering(403, "X-Error-Message", "Access to this resource is disabled.")}},
		"more requests with a token":     {mirror: source.Mirror{Intercept: answering(429)}, env: map[string]string{"HF_TOKEN": ""}},
		"has the mirror's whole path":    {mirror: source.Mirror{Lacks: "/"}},
		"may be a login page":            {mirror: source.Mirror{Replaces: map[string]string{"^": "<html>"}}},
		"not a path inside the model":    {mirror: source.Mirror{Replaces: map[string]string{"config.json": "../x"}}},
		"must pass on the query":         {mirror: source.Mirror{Replaces: map[string]string{`"path":"[^"]*"`: `"path":"a"`, "siblings": "other"}}},
		"compresses with br":             {mirror: source.Mirror{Edit: func(r *http.Response) { r.Header.Set("Content-Encoding", "br") }}},
		`no revision "v2/onnx" or "v2"`:  {suffix: "@v2/onnx"},
		`no folder "gguf/"`:              {suffix: "/gguf"},
		`"weights.bin" is a file`:        {suffix: "/weights.bin"},
		"check that proxies allow 127.0": {storage: answering(403)},
		"egress rules and proxies must":  {storage: func(http.ResponseWriter, *http.Request, http.HandlerFunc) { panic(http.ErrAbortHandler) }},
	} {
		t.Run(want, func(t *testing.T) {
			r := newHFRig(t, row.mirror)
			r.hf.Intercept(row.storage)
			for name, value := range row.env {
				t.Setenv(name, value)
			}
			_, err := r.readAll(r.open(hfURI + row.suffix))
			require.ErrorContains(t, err, want)
			assert.NotRegexp(t, "secret|signed-|"+source.HFToken, err.Error())
		})
	}
}

func TestAPrivateRepositoryBehindARedirectNeedsThatHostAsTheEndpoint(t *testing.T) {
	var r hfRig
	r = newHFRig(t, source.Mirror{Intercept: func(w http.ResponseWriter, request *http.Request, _ http.HandlerFunc) {
		http.Redirect(w, request, r.hf.URL+request.URL.RequestURI(), http.StatusPermanentRedirect)
	}})
	_, err := Stat(t.Context(), r.open(hfURI), "config.json")
	assert.ErrorContains(t, err, "401 Unauthorized and gets no token")
}

func TestARateLimitWithRequestsLeftWaitsForRetryAfter(t *testing.T) {
	r := newHFRig(t, source.Mirror{Intercept: answering(429, "RateLimit", `"api";r=2500;t=290`, "Retry-After", "2")})
	_, err := r.open(hfURI).Size(t.Context(), "config.json")
	var transient transientError
	require.ErrorAs(t, err, &transient)
	assert.Equal(t, 2*time.Second, transient.wait)
}

func TestCredentialsStayOnTheEndpointsServer(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"https://a.test", "https://A.test:443/x"}:  true,
		{"http://a.test", "https://a.test/x"}:       true,
		{"https://a.test", "http://a.test/x"}:       false,
		{"https://a.test", "https://a.test:8443/x"}: false,
		{"http://a.test:81", "https://a.test/x"}:    false,
		{"https://a.test", "https://cdn.a.test/x"}:  false,
	} {
		from, _ := url.Parse(pair[0])
		to, _ := url.Parse(pair[1])
		assert.Equal(t, want, staysOnServer(from, to), pair)
	}
}

package fetcher

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/fetcher/internal/cache"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// unsignedRig has a model without its signature. r.model.Digest is what signing it gives.
func unsignedRig(t *testing.T) *rig {
	t.Helper()
	r := newRig(t, 5000)
	r.model.Write("config.json", "{}")
	r.model.Sign()
	r.model.Remove("model.sig")
	r.Model = agentapi.Model{Path: "/models/llm", Unsigned: true, PinFile: t.TempDir() + "/name"}
	r.Shared = false
	return r
}

// serveFromWeb moves the model to a source that has no versions and announces no hashes. It returns the count of requests.
func (r *rig) serveFromWeb() *atomic.Int32 {
	var requests atomic.Int32
	files := http.FileServer(http.Dir(r.model.Dir))
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		requests.Add(1)
		files.ServeHTTP(w, request)
	}))
	r.Cleanup(web.Close)
	r.URI, r.Include = web.URL, []string{model.Weights, "config.json"}
	return &requests
}

// storePin does what the controller would.
func (r *rig) storePin() agentapi.Pin {
	pin := agentapi.ParseProposals(r.proposal)["name"]
	r.write(r.Model.PinFile, pin.String())
	return pin
}

func TestAnUnsignedModelIsPinnedWithTheDigestThatSigningGives(t *testing.T) {
	r := unsignedRig(t)
	r.model.Write("onnx/model.onnx", "unwanted")
	r.model.Write(".gitattributes", "never listed")
	r.Exclude = []string{"onnx"}
	r.mustFetch()
	pin := r.storePin()
	assert.Equal(t, r.model.Digest, pin.Digest)
	assert.Len(t, pin.Version, 40)
	assert.NoDirExists(t, r.path(r.Version.Model()+"/onnx"))

	r.moveBranch()
	r.Volume = t.TempDir()
	r.mustFetch()
	assert.Empty(t, r.proposal)
	model.Flip(t, r.path(r.Version.Model()+"/"+model.Weights))
	err := r.verify()
	require.ErrorIs(t, err, oms.ErrTampered)
	assert.ErrorContains(t, err, "differs from what was pinned")
}

func TestALaterPodRefusesOtherContentAndOtherNames(t *testing.T) {
	for name, change := range map[string]func(r *rig){
		"content": func(r *rig) { r.model.Flip(model.Weights) },
		"names": func(r *rig) { // The digest stays the same.
			require.NoError(r, os.Rename(r.model.Path("config.json"), r.model.Path("conftest.py")))
			r.Include = []string{model.Weights, "conftest.py"}
		},
	} {
		r := unsignedRig(t)
		r.serveFromWeb()
		r.mustFetch()
		r.storePin()
		change(r)
		r.Volume = t.TempDir()
		failure := r.attempt()
		assert.Regexp(t, "^fetch: .*another model than at its first fetch.*refetch", failure, name)
		assert.NotContains(t, failure, "sign")
		assert.NoFileExists(t, r.path(r.Version.Model()+"/"+model.Weights))
	}
}

func TestAnUnsignedModelInACacheIsSharedAndRepaired(t *testing.T) {
	r := unsignedRig(t)
	requests := r.serveFromWeb()
	r.Shared, r.Model.Digest = true, "sha256:"+strings.Repeat("0", 64)
	assert.Regexp(t, "^tampered: .*has the digest "+r.model.Digest+", not the pinned", r.attempt())
	r.Model.Digest = r.model.Digest
	r.mustFetch()
	r.storePin()
	costOf := func(change func()) int32 {
		change()
		requests.Store(0)
		r.mustFetch()
		return requests.Load()
	}
	weights, list := r.path(r.Version.Model()+"/"+model.Weights), r.path(r.Version.Meta()+"/"+r.SignatureName)
	assert.Zero(t, costOf(func() {}), "a warm cache")
	assert.EqualValues(t, 2, costOf(func() { model.Flip(t, weights) }), "the size and the content of the bad file")
	assert.EqualValues(t, 2, costOf(func() { r.write(list, strings.Replace(model.Read(t, list), "config.json", "conftest.py", 1)) }), "the source's names")

	t.Log("a change of the patterns needs another digest")
	kept := r.Fetch
	release, err := cache.Hold(r.Volume, r.Version)
	require.NoError(t, err)
	r.Model.PinFile, r.Include = t.TempDir()+"/name", []string{model.Weights}
	assert.Contains(t, r.attempt(), "other files have another digest")
	release()
	r.Fetch = kept

	t.Log("another server, whose source has other content, leaves the cached model whole")
	r.model.Flip(model.Weights)
	first := r.Fetch
	r.Model.PinFile, r.SignatureName = t.TempDir()+"/name", "other.json"
	require.NoError(t, os.Remove(r.path(r.Version.Meta()+"/record.json")))
	assert.Regexp(t, "^tampered", r.attempt())
	r.Fetch = first
	require.NoError(t, r.verify())
}

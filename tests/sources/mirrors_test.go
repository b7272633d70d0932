//go:build integration

package sources

import (
	"cmp"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/source"
)

// deviation is one way in which a mirror differs from Hugging Face.
type deviation struct {
	source.Mirror
	// storage sees the requests to the storage of large files.
	storage source.Interceptor
	// user comes before the host in HF_ENDPOINT.
	user string
	// namesCommit puts the commit in the URI, in place of the branch.
	namesCommit bool
	// hfFails is a part of what `hf download` prints, if it cannot download the repository.
	hfFails string
	// pullFails and signFails are parts of our messages. The rule is that they are empty unless hfFails is set.
	pullFails, signFails string
}

const (
	treeRoute     = `/api/models/.*/tree/`
	revisionRoute = `/api/models/.*/revision/`
)

func refusing(status int, refuses func(*http.Request) bool) source.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if refuses(r) {
			w.WriteHeader(status)
		} else {
			serve(w, r)
		}
	}
}

func hasRange(r *http.Request) bool { return r.Header.Get("Range") != "" }

func partsAs200(response *http.Response) {
	if response.StatusCode == http.StatusPartialContent {
		response.StatusCode = http.StatusOK
	}
}

var deviations = map[string]deviation{
	"308 to another server of the same name": {Mirror: source.Mirror{HandsOnTo: "localhost"}},
	// hf follows that only to its own list of names, such as huggingface.co.
	"308 to another host":    {Mirror: source.Mirror{HandsOnTo: "127.0.0.1"}, hfFails: "X-Repo-Commit"},
	"a path prefix":          {Mirror: source.Mirror{Prefix: "/repository/models"}},
	"a link to the upstream": {Mirror: source.Mirror{LinksUpstream: true}},
	"a link to the upstream, and the query ignored": {Mirror: source.Mirror{LinksUpstream: true, Intercept: func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		r.URL.RawQuery = ""
		serve(w, r)
	}}},
	"a password in the endpoint": {user: source.User + ":" + source.Password + "@", Mirror: source.Mirror{LinksUpstream: true, ServesFiles: true,
		Intercept: func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			_, password, _ := r.BasicAuth()
			r.Header.Set("Authorization", "Bearer "+strings.Replace(password, source.Password, source.HFToken, 1))
			serve(w, r)
		},
	}},

	"no X-Repo-Commit": {Mirror: source.Mirror{Drops: []string{"X-Repo-Commit"}}, hfFails: "X-Repo-Commit"},
	"no X-Repo-Commit and no revisions, with a commit in the URI": {
		Mirror: source.Mirror{Drops: []string{"X-Repo-Commit"}, Lacks: revisionRoute}, namesCommit: true, hfFails: "X-Repo-Commit",
	},
	"no X-Repo-Commit and no revisions": {
		Mirror:  source.Mirror{Drops: []string{"X-Repo-Commit"}, Lacks: revisionRoute},
		hfFails: "404", pullFails: "name a commit after the @", signFails: "name a commit after the @",
	},
	"no revisions":           {Mirror: source.Mirror{Lacks: revisionRoute}, hfFails: "404"},
	"no tree":                {Mirror: source.Mirror{Lacks: treeRoute}, hfFails: "404"},
	"no tree and no sizes":   {Mirror: source.Mirror{Lacks: treeRoute, Replaces: map[string]string{`,"size":\d+`: ""}}, hfFails: "404"},
	"files only at a commit": {Mirror: source.Mirror{Lacks: `/(resolve|tree)/main`}},
	"files only at a branch, and no API": {
		Mirror:  source.Mirror{ServesFiles: true, Lacks: `/api/|/resolve/[0-9a-f]{40}/`},
		hfFails: "404", signFails: "that the mirror serves /api/",
	},
	"sizes of 0 in the list": {Mirror: source.Mirror{Replaces: map[string]string{`"size":\d+`: `"size":0`}}},
	"the sizes of LFS pointers in the list": {
		Mirror: source.Mirror{Replaces: map[string]string{`"lfs":{[^}]*},([^}]*)"size":\d+`: `$1"size":133`}},
	},

	"no X-Linked-Size, and an address signed only for GET": {
		Mirror:  source.Mirror{Drops: []string{"X-Linked-Size"}},
		storage: refusing(http.StatusForbidden, func(r *http.Request) bool { return r.Method != http.MethodGet }),
	},
	"no Content-Length, and ranges ignored": {Mirror: source.Mirror{ServesFiles: true, DropsFromRequest: []string{"Range"}, Drops: []string{"Content-Length"}}},
	"weak ETags": {Mirror: source.Mirror{ServesFiles: true, Edit: func(response *http.Response) {
		response.Header.Set("ETag", "W/"+response.Header.Get("ETag"))
	}}},
	"no ETags":                  {Mirror: source.Mirror{Drops: []string{"ETag", "X-Linked-Etag"}}, hfFails: "ETag"},
	"gzip":                      {Mirror: source.Mirror{ServesFiles: true, Compresses: true}},
	"gzip, and no API":          {Mirror: source.Mirror{ServesFiles: true, Compresses: true, Lacks: `/api/`}, hfFails: "404", signFails: "serves /api/"},
	"ranges refused":            {storage: refusing(http.StatusNotImplemented, hasRange)},
	"a range with status 200":   {Mirror: source.Mirror{ServesFiles: true, Edit: partsAs200}},
	"a range without its label": {Mirror: source.Mirror{ServesFiles: true, Edit: partsAs200, Drops: []string{"Content-Range"}}},
}

// start returns the endpoint of a mirror whose branch main has the files of a folder.
func (d deviation) start(t *testing.T, dir string) (hf *source.HuggingFace, endpoint, uri string) {
	t.Helper()
	hf = source.NewHuggingFace(t, loopback)
	hf.Publish("main", dir)
	hf.Intercept(d.storage)
	uri = "hf://" + source.HFRepository
	if d.namesCommit {
		uri += "@" + hf.Commit("main")
	}
	return hf, strings.Replace(hf.NewMirror(t, d.Mirror), "://", "://"+d.user, 1), uri
}

// newMirrorUser has weights of only two ranges, since each row downloads them several times.
func newMirrorUser(t *testing.T) *user {
	t.Helper()
	u := newUser(t)
	u.write("llm/"+model.Weights, model.Read(t, u.path("llm/"+model.Weights))[:16<<20+1000])
	u.digest = u.must("sign", u.path("llm"), "--private-key", u.path("key"))
	t.Setenv("HF_TOKEN", source.HFToken)
	return u
}

func TestWhatHFDownloadsFromAMirrorWeDoToo(t *testing.T) {
	shared := newMirrorUser(t)
	for name, d := range deviations {
		t.Run(name, func(t *testing.T) {
			require.False(t, d.hfFails == "" && cmp.Or(d.pullFails, d.signFails) != "", "the row breaks the rule")
			u := &user{T: t, home: shared.home, digest: shared.digest}
			// hf has a mirror of its own, because it does give the token to other servers.
			theirs, endpoint, uri := d.start(t, u.path("llm"))
			var printed strings.Builder
			theirDir := t.TempDir()
			download := theirs.HFDownloadFrom(t, endpoint, uri, "--local-dir", theirDir)
			download.Stdout, download.Stderr = &printed, &printed
			require.NoError(t, download.Start())

			ours, endpoint, uri := d.start(t, u.path("llm"))
			t.Setenv("HF_ENDPOINT", endpoint)
			u.expect(d.pullFails, u.pullArgs(uri, t.TempDir())...)
			u.expect(d.signFails, "sign", uri, "--insecure", "--private-key", u.path("key"), "--signature", t.TempDir()+"/remote.sig")
			assert.False(t, ours.TokenLeaked.Load())

			if err := download.Wait(); d.hfFails != "" {
				assert.Error(t, err)
				assert.Contains(t, printed.String(), d.hfFails)
			} else {
				require.NoError(t, err, printed.String())
				u.expect("", "verify", theirDir, "--public-key", u.path("key.pub"), "--ignore-paths", ".cache")
			}
		})
	}
}

// expect checks that a command prints the model's digest or, if failure is set, fails with that.
func (u *user) expect(failure string, args ...string) {
	u.Helper()
	code, out := u.run(args...)
	assert.Equal(u, failure != "", code != 0, "%s: %s", args[0], out)
	assert.Contains(u, out, cmp.Or(failure, u.digest), args[0])
	assert.NotContains(u, out, source.HFToken)
}

func TestAURIWithAFolderMeansWhatItDoesForHF(t *testing.T) {
	u := newMirrorUser(t)
	hf := source.NewHuggingFace(t, loopback)
	repository := t.TempDir()
	require.NoError(t, os.CopyFS(repository+"/small/llm", os.DirFS(u.path("llm"))))
	hf.Publish("feature/x", repository)
	endpoint, uri := hf.NewMirror(t, source.Mirror{}), "hf://models/"+source.HFRepository+"@feature%2Fx/small/llm/"

	dir := t.TempDir()
	out, err := hf.HFDownloadFrom(t, endpoint, uri, "--local-dir", dir).CombinedOutput()
	require.NoError(t, err, string(out))
	u.expect("", "verify", dir+"/small/llm", "--public-key", u.path("key.pub"))

	u.setenv(map[string]string{"HF_ENDPOINT": endpoint, "HF_TOKEN": "", "HUGGING_FACE_HUB_TOKEN": source.HFToken})
	u.pullAndSign(uri)
}

//go:build integration

package sources

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/source"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

func (u *user) attachArgs(uri, key string) []string {
	return []string{"sign", uri, "--insecure", "--attach", "--private-key", u.path(key)}
}

func (u *user) oras(args ...string) string {
	u.Helper()
	cmd := exec.CommandContext(u.Context(), source.Program(u, "oras", "oras"), append(args, "--plain-http")...)
	cmd.Dir = u.home
	out, err := cmd.CombinedOutput()
	require.NoError(u, err, string(out))
	return string(out)
}

// attachesTo checks a registry that the user may push to.
func (u *user) attachesTo(to *source.Registry) {
	u.must("keygen", "--private-key", u.path("other"), "--public-key", u.path("other.pub"))
	require.NoError(u, os.Rename(u.path("llm/model.sig"), u.path("model.sig")))
	uri := to.Push("llm:v1", u.path("llm"))
	reference := strings.TrimPrefix(uri, "oci://")
	u.refused(1, uri, `no signature "model.sig", and none is attached`)

	assert.Equal(u, u.digest, u.must(u.attachArgs(uri, "other")...))
	u.refused(1, uri, `no attached signature is accepted \(1 tried\).*not made with the trusted key`)
	u.must(u.attachArgs(uri, "key")...)
	u.must(u.attachArgs(uri, "other")...)
	u.write("junk.json", "{}")
	u.oras("attach", reference, "--artifact-type", oms.MediaType, "junk.json:"+oms.MediaType)
	u.oras("attach", reference, "--artifact-type", "application/spdx+json", "junk.json")
	dir := u.TempDir()
	assert.Equal(u, u.digest, u.must(u.pullArgs(uri, dir)...))
	assert.Equal(u, u.digest, u.must("verify", dir, "--public-key", u.path("key.pub")))
	assert.Equal(u, 5, strings.Count(u.oras("discover", reference, "--format", "go-template={{range .referrers}}found {{end}}"), "found"))

	u.Log("a signature that oras has attached counts too, also beside a model.sig of a key that is no longer trusted")
	u.must("sign", u.path("llm"), "--private-key", u.path("other"))
	uri = to.Push("llm:v2", u.path("llm"))
	u.refused(1, uri, "not made with the trusted key")
	u.oras("attach", strings.TrimPrefix(uri, "oci://"), "--artifact-type", oms.MediaType, "model.sig:"+oms.MediaType)
	assert.Equal(u, u.digest, u.must(u.pullArgs(uri, u.TempDir())...))
}

func TestAttachWithTheFallbackTag(t *testing.T) {
	u := newUser(t)
	to := source.NewRegistry(t, loopback)
	u.write(".docker/config.json", to.DockerConfig(source.Password))
	t.Setenv("DOCKER_CONFIG", u.path(".docker"))
	u.attachesTo(to)
}

func TestAttachWithTheReferrersAPI(t *testing.T) {
	u := newUser(t)
	var readOnly atomic.Bool
	handler := registry.New(registry.WithReferrersSupport(true), registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.False(t, r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/sha256-"), "the fallback tag is written")
		assert.False(t, readOnly.Load() && strings.Contains(r.URL.Path, "/blobs/sha256"), "a file is read")
		if readOnly.Load() && r.Method == http.MethodPost {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		if r.Method == http.MethodPut {
			w.Header().Set("OCI-Subject", "sha256:"+strings.Repeat("0", 64)) // That tells oras of the API, and this registry leaves it out.
		}
		handler.ServeHTTP(w, r)
	}))
	defer server.Close()
	to := source.RegistryAt(t, server.Listener.Addr().String())
	u.attachesTo(to)

	readOnly.Store(true)
	for uri, want := range map[string]string{"oci://" + to.Host + "/llm:v1": "refuses a push", server.URL + "/llm/": "only an oci:// source"} {
		code, out := u.run(u.attachArgs(uri, "key")...)
		assert.Equal(t, 2, code)
		assert.Contains(t, out, want)
	}
}

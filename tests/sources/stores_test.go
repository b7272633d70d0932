//go:build integration

package sources

import (
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/source"
)

// upload copies a folder to a prefix of a store, and returns its URI.
type upload func(prefix, dir string) (uri string)

// proxyHosts leads the user's requests for the hosts to their handlers, and has the user trust them and the other CAs.
func (u *user) proxyHosts(hosts map[string]http.Handler, otherCAs ...byte) {
	u.write("ca.pem", string(source.ProxyHosts(u, hosts))+string(otherCAs))
	u.flags = []string{"--ca-bundle", u.path("ca.pem")}
}

// checkKServeURIs checks the advice for a URI that names one object, or nothing.
func (u *user) checkKServeURIs(upload upload) {
	u.Helper()
	u.write("single/model.tar.gz", "an archive")
	u.write("single/model.gguf", "a model")
	uri := upload("single", u.path("single"))
	for name, want := range map[string]string{"/model.tar.gz": "names one archive.*unpack it", "/model.gguf": "names one object.*name the folder"} {
		u.refused(2, uri+name, want)
		_, out := u.run(u.signArgs(uri+name, u.path("single.sig"))...)
		assert.Regexp(u, want, out)
	}
	_, out := u.run(u.signArgs(uri+"/model", u.path("single.sig"))...)
	assert.Contains(u, out, `no files under "single/model/"`)
}

// replacing stands before a store. Below the prefix "replaced/", it uploads other weights of the same size just before they are first read.
func (u *user) replacing(store http.Handler, upload upload) http.Handler {
	u.write("other/"+model.Weights, strings.Repeat("x", len(model.Read(u, u.path("llm/"+model.Weights)))))
	var prefixes sync.Map
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, key, _ := strings.Cut(r.URL.Path, "/replaced/")
		if path.Base(key) == model.Weights && r.Header.Get("Range")+r.Header.Get("X-Ms-Range") != "" {
			once, _ := prefixes.LoadOrStore(key, new(sync.Once))
			once.(*sync.Once).Do(func() { upload("replaced/"+path.Dir(key), u.path("other")) })
		}
		store.ServeHTTP(w, r)
	})
}

// checkOneVersion needs the store to be behind [user.replacing]. `pull` asks for each file's size first, and `sign` goes by the list.
func (u *user) checkOneVersion(upload upload) {
	u.Helper()
	u.refused(2, upload("replaced/pull", u.path("llm")), "replaced or deleted during the download")
	_, out := u.run(u.signArgs(upload("replaced/sign", u.path("llm")), u.path("replaced.sig"))...)
	assert.Contains(u, out, "replaced or deleted during the download")
}

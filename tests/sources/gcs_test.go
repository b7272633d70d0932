//go:build integration

package sources

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/storage/v1"

	"github.com/modelkeel/modelkeel/internal/test/source"
)

func TestGCS(t *testing.T) {
	store := source.NewGCS(t, loopback)
	u := newUser(t)
	uri := store.Upload("team/llm", u.path("llm"))
	store.Upload("team/llm-2", u.path("llm/tokenizer"))
	front := httptest.NewServer(u.replacing(source.Forward(t, store.URL, nil), store.Upload))
	defer front.Close()
	u.proxyHosts(nil)
	t.Setenv("STORAGE_EMULATOR_HOST", strings.TrimPrefix(front.URL, "http://"))

	u.pullAndSign(uri)
	u.refused(1, uri+"-2", `no signature "model.sig"`)
	u.refused(2, "gs://other/llm", `no bucket "other"`)
	u.checkKServeURIs(store.Upload)
	u.checkOneVersion(store.Upload)
	_, out := u.run("pull", uri, t.TempDir(), "--public-key", u.path("key.pub"))
	assert.Contains(t, out, "plain http is not allowed")

	var packed bytes.Buffer
	require.NoError(t, gzip.NewWriter(&packed).Close())
	u.write("packed", packed.String())
	store.Put(&storage.Object{Name: "team/llm/config.json", ContentEncoding: "gzip"}, u.path("packed"))
	u.refused(2, uri, "stored with Content-Encoding: gzip")
	_, out = u.run(u.signArgs(uri, u.path("packed.sig"))...)
	assert.Contains(t, out, "stored with Content-Encoding: gzip")
}

// googleTokens gives the token that the path names. Its refusal repeats a credential.
func googleTokens(w http.ResponseWriter, r *http.Request) {
	token := strings.TrimPrefix(r.URL.Path, "/")
	if token == "refused" || r.FormValue("assertion") == "" && r.FormValue("subject_token") != source.Password {
		http.Error(w, `{"error": "invalid_grant", "error_description": "`+source.Password+`"}`, http.StatusBadRequest)
		return
	}
	fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, token)
}

func TestGoogleIdentities(t *testing.T) {
	store := source.NewGCS(t, loopback)
	u := newUser(t)
	uri := store.Upload("llm", u.path("llm"))
	forward := source.Forward(t, store.URL, nil)
	u.proxyHosts(map[string]http.Handler{
		"oauth2.googleapis.com": http.HandlerFunc(googleTokens),
		"storage.googleapis.com": http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch r.Header.Get("Authorization") {
			case "Bearer reader":
				r.Host = strings.TrimPrefix(store.URL, "http://")
				forward.ServeHTTP(w, r)
			case "Bearer redirected":
				http.Redirect(w, r, "https://elsewhere.test/", http.StatusFound)
			case "":
				w.WriteHeader(http.StatusUnauthorized)
			default:
				w.WriteHeader(http.StatusForbidden)
			}
		}),
	})
	u.refused(2, uri, "not public, and no credentials were found; give a service account's JSON")

	t.Log("a service account's key")
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	useKey := func(token string) {
		u.write("google.json", fmt.Sprintf(`{"type": "service_account", "client_email": "a@tests.iam.gserviceaccount.com", "private_key": %q, "token_uri": %q}`,
			pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), "https://oauth2.googleapis.com/"+token))
	}
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", u.path("google.json"))
	useKey("reader")
	u.pullAndSign(uri)
	_, out := u.run("pull", uri, t.TempDir(), "--public-key", u.path("key.pub"))
	assert.Regexp(t, "asking for a Google token.*--ca-bundle", out)
	for token, want := range map[string]string{"stranger": "grant roles/storage.objectViewer", "refused": `token was refused \(400\)`, "redirected": "answered 302"} {
		useKey(token)
		u.refused(2, uri, want)
	}
	u.write("google.json", `{"type": "`+source.Password+`"}`)
	u.refused(2, uri, "Google credentials cannot be read")

	t.Log("an emulator gets no token")
	useKey("reader")
	t.Setenv("STORAGE_EMULATOR_HOST", "https://storage.googleapis.com")
	u.refused(2, uri, "no credentials are sent to STORAGE_EMULATOR_HOST")
	t.Setenv("STORAGE_EMULATOR_HOST", "")

	t.Log("federation with the pod's token, which may come from a file but not from a program")
	federate := func(from string) {
		u.write("google.json", `{"type": "external_account", "audience": "tests", "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
			"token_url": "https://oauth2.googleapis.com/reader", "credential_source": `+from+`}`)
	}
	u.write("token", source.Password)
	federate(fmt.Sprintf(`{"file": %q}`, u.path("token")))
	u.must(u.pullArgs(uri, t.TempDir())...)
	federate(fmt.Sprintf(`{"executable": {"command": "touch %s"}}`, u.path("ran")))
	u.refused(2, uri, "names a program")
	assert.NoFileExists(t, u.path("ran"))

	t.Log("Workload Identity on GKE")
	var isBound atomic.Bool
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/computeMetadata/v1/instance/service-accounts/default/token", r.URL.Path)
		if !isBound.Load() {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		fmt.Fprint(w, `{"access_token": "reader", "token_type": "Bearer", "expires_in": 3600}`)
	}))
	defer metadata.Close()
	u.setenv(map[string]string{"GOOGLE_APPLICATION_CREDENTIALS": "", "GCE_METADATA_HOST": metadata.Listener.Addr().String()})
	u.refused(2, uri, "no credentials were found") // NO_GCE_CHECK is still set.
	t.Setenv("NO_GCE_CHECK", "")
	u.refused(2, uri, "Workload Identity binds the pod's service account")
	isBound.Store(true)
	u.must(u.pullArgs(uri, t.TempDir())...)
}

//go:build integration

package sources

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/internal/test/source"
)

// entra gives a token to a client that shows the password. Only the client "reader" gets one for storage. A refusal repeats the password.
func entra(w http.ResponseWriter, r *http.Request) {
	const tenant = "https://login.microsoftonline.com/tenant"
	switch {
	case r.Method == http.MethodGet:
		fmt.Fprintf(w, `{"tenant_discovery_endpoint": "%s/v2.0/.well-known/openid-configuration", "issuer": "%[1]s/v2.0",
			"authorization_endpoint": "%[1]s/authorize", "token_endpoint": "%[1]s/token"}`, tenant)
	case r.FormValue("client_assertion")+r.FormValue("client_secret") != source.Password:
		http.Error(w, `{"error": "invalid_client", "error_description": "AADSTS700213: not `+source.Password+`"}`, http.StatusUnauthorized)
	default:
		audience, now := "https://elsewhere.test", time.Now().Unix()
		if r.FormValue("client_id") == "reader" {
			audience = "https://storage.azure.com"
		}
		encode := base64.RawURLEncoding.EncodeToString
		claims := fmt.Appendf(nil, `{"iss": "https://sts.windows.net/tenant/", "aud": %q, "iat": %d, "nbf": %[2]d, "exp": %d}`, audience, now-60, now+3600)
		fmt.Fprintf(w, `{"access_token": "%s.%s.c2ln", "token_type": "Bearer", "expires_in": 3600}`, encode([]byte(`{"alg": "RS256"}`)), encode(claims))
	}
}

func TestAzure(t *testing.T) {
	store := source.NewAzure(t, loopback)
	u := newUser(t)
	uri := store.Upload("team/llm", u.path("llm"))
	store.Upload("team/llm-2", u.path("llm/tokenizer"))
	u.proxyHosts(map[string]http.Handler{
		source.User + ".blob.core.windows.net": u.replacing(source.Forward(t, store.URL, store.CA), store.Upload),
		"login.microsoftonline.com":            http.HandlerFunc(entra),
		"moved.blob.core.windows.net":          http.RedirectHandler("https://elsewhere.test/", http.StatusFound),
	}, store.CA...)
	pull := func() {
		t.Helper()
		assert.Equal(t, u.digest, u.must(u.pullArgs(uri, t.TempDir())...))
	}
	u.refused(2, uri, "AZURE_STORAGE_ACCOUNT must be")
	t.Setenv("AZURE_STORAGE_ACCOUNT", source.User)
	u.refused(2, uri, "not public, and no credentials were found; give AZURE_STORAGE_KEY")

	t.Run("a key", func(t *testing.T) {
		t.Setenv("AZURE_STORAGE_ACCESS_KEY", source.AzureKey)
		u.pullAndSign(uri)
		u.refused(1, uri+"-2", `no signature "model.sig"`)
		u.refused(2, "az://other/llm", `no container "other"`)
		u.checkKServeURIs(store.Upload)
		u.checkOneVersion(store.Upload)
		_, out := u.run("pull", uri, t.TempDir(), "--public-key", u.path("key.pub"))
		assert.Contains(t, out, "--ca-bundle")
		t.Setenv("AZURE_STORAGE_KEY", "d3Jvbmc=")
		u.refused(2, uri, "check AZURE_STORAGE_ACCOUNT and AZURE_STORAGE_KEY")
		t.Setenv("AZURE_STORAGE_ACCOUNT", "moved")
		u.refused(2, uri, "answered 302")
	})
	t.Run("a SAS token", func(t *testing.T) {
		t.Setenv("AZURE_STORAGE_SERVICE_ENDPOINT", store.URL+"/"+source.User)
		token := store.SASToken(time.Now().Add(time.Hour))
		t.Setenv("AZURE_STORAGE_SAS_TOKEN", "?"+token)
		u.pullAndSign(uri)
		t.Setenv("AZURE_STORAGE_SAS_TOKEN", store.SASToken(time.Now().Add(-time.Hour)))
		u.refused(2, uri, "AZURE_STORAGE_SAS_TOKEN has not expired")

		t.Setenv("AZURE_STORAGE_SAS_TOKEN", token)
		t.Setenv("AZURE_STORAGE_SERVICE_ENDPOINT", strings.Replace(store.URL, "https", "http", 1))
		_, out := u.run("pull", uri, t.TempDir(), "--public-key", u.path("key.pub"))
		assert.Contains(t, out, "plain http is not allowed")
		assert.NotContains(t, out, "sig=")
	})
	t.Run("a connection string", func(t *testing.T) {
		t.Setenv("AZURE_STORAGE_CONNECTION_STRING", "DefaultEndpointsProtocol=https;AccountName="+source.User+";AccountKey="+source.AzureKey+";EndpointSuffix=core.windows.net")
		pull()
	})
	t.Run("a service principal", func(t *testing.T) {
		for name, value := range map[string]string{"AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "reader", "AZURE_CLIENT_SECRET": source.Password} {
			t.Setenv(name, value)
		}
		pull()
	})

	t.Log("a workload identity, with the variables that AKS gives a pod")
	u.setenv(map[string]string{
		"AZURE_TOKEN_CREDENTIALS": "WorkloadIdentityCredential", "AZURE_AUTHORITY_HOST": "https://login.microsoftonline.com/",
		"AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "reader", "AZURE_FEDERATED_TOKEN_FILE": u.path("token"),
	})
	u.write("token", "another pod's")
	u.refused(2, uri, `token was refused \(AADSTS700213\)`)
	u.write("token", source.Password)
	pull()
	u.write("store.pem", string(store.CA))
	t.Setenv("AZURE_STORAGE_SERVICE_ENDPOINT", store.URL+"/"+source.User)
	_, out := u.run("pull", uri, t.TempDir(), "--public-key", u.path("key.pub"), "--ca-bundle", u.path("store.pem"))
	assert.Regexp(t, "token service is not trusted.*--ca-bundle", out)
	t.Setenv("AZURE_CLIENT_ID", "stranger")
	u.refused(2, uri, "Storage Blob Data Reader")

	t.Log("a public container, with an identity that has no role, and with none")
	store.MakePublic()
	pull()
	u.setenv(source.NoMetadata)
	u.pullAndSign(uri)
	u.refused(1, uri+"-2", `no signature "model.sig"`)
}

//go:build integration && sigstore

package sources

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/signing"
	"github.com/modelkeel/modelkeel/internal/test/source"
)

var recordKeyless = flag.Bool("record", false, "write the signature of model.KeylessVector again")

const pipeline = "pipeline@example.com"

func TestKeyless(t *testing.T) {
	sigstore, python := signing.NewSigstore(t), source.Program(t, "python", "model_signing")
	other := signing.NewSigstore(t)
	u := newUser(t)
	for _, name := range []string{"SIGSTORE_ID_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_URL", "GITHUB_ACTIONS", "GITLAB_CI"} {
		t.Setenv(name, "")
	}
	token := sigstore.Issuer.Token(pipeline, time.Hour)
	keyless := func(flags ...string) []string {
		return append([]string{"--keyless", "--signing-config", sigstore.SigningConfig, "--trusted-root", sigstore.TrustedRoot}, flags...)
	}
	signs := func(dir string, flags ...string) {
		t.Helper()
		out := u.must(append([]string{"sign", dir}, keyless(flags...)...)...)
		assert.Regexp(t, "^Your identity will be public.*\nSigning as the identity "+pipeline, out)
		assert.NotContains(t, out, "eyJ")
		u.must("verify", dir, "--identity", pipeline, "--identity-provider", sigstore.Issuer.URL, "--trusted-root", sigstore.TrustedRoot)
	}
	signs(u.path("llm"), "--identity-token", token)
	out, err := exec.CommandContext(t.Context(), python, "verify", "sigstore", u.path("llm"), "--signature", u.path("llm/model.sig"),
		"--trust_config", sigstore.TrustConfig, "--identity", pipeline, "--identity_provider", sigstore.Issuer.URL).CombinedOutput()
	require.NoError(t, err, string(out))
	assert.Contains(t, string(out), "Verification succeeded")

	u.write("token", "\uFEFF"+token+"\r\n")
	signs(u.path("llm"), "--identity-token", u.path("token"))
	u.write("llm/token", token)
	_, printed := u.run(append([]string{"sign", u.path("llm")}, keyless("--identity-token", u.path("llm/token"))...)...)
	assert.Contains(t, printed, "lies in the model's folder")
	require.NoError(t, os.Remove(u.path("llm/token")))

	for pattern, flags := range map[string][]string{
		"there is no identity":                       keyless(),
		"the identity token expired at":              keyless("--identity-token", sigstore.Issuer.Token(pipeline, -time.Minute)),
		"an issuer that this Sigstore trusts":        keyless("--identity-token", other.Issuer.Token(pipeline, time.Hour)),
		"not from an authority in the trusted root":  keyless("--identity-token", token, "--trusted-root", other.TrustedRoot),
		"neither an OIDC token nor a file [^@]*$":    keyless("--identity-token", source.Password),
		"needs both --signing-config and --trusted-": {"--keyless", "--identity-token", token, "--signing-config", ""},
		"are for --keyless":                          {"--identity-token", token, "--private-key", u.path("key")},
		"either --keyless or --private-key":          keyless("--private-key", u.path("key")),
	} {
		u.refusesBeforeHashing(pattern, flags...)
	}

	t.Log("GitHub Actions")
	t.Setenv("GITHUB_ACTIONS", "true")
	u.refusesBeforeHashing(regexp.QuoteMeta("id-token: write"), keyless()...)
	github := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer "+source.Password, r.Header.Get("Authorization"))
		assert.Equal(t, "api-version=2.0&audience=sigstore", r.URL.RawQuery)
		fmt.Fprintf(w, `{"count": 1, "value": %q}`, token)
	}))
	defer github.Close()
	u.setenv(map[string]string{"ACTIONS_ID_TOKEN_REQUEST_URL": github.URL + "/idtoken?api-version=2.0", "ACTIONS_ID_TOKEN_REQUEST_TOKEN": source.Password})
	signs(u.path("llm"))

	t.Log("GitLab")
	u.setenv(map[string]string{"ACTIONS_ID_TOKEN_REQUEST_URL": "", "SIGSTORE_ID_TOKEN": token})
	small := model.New(t, u.path("small"))
	signs(small.Dir)
	if *recordKeyless {
		model.RecordKeylessVector(t, small.Dir, sigstore.TrustedRoot, pipeline, sigstore.Issuer.URL)
	}
}

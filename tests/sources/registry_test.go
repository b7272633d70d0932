//go:build integration

package sources

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/source"
)

// usePullSecret gives the user a pull Secret with these passwords, as the fetcher gets one.
func (u *user) usePullSecret(passwords map[string]string) {
	var entries []string
	for key, password := range passwords {
		entries = append(entries, fmt.Sprintf(`%q: {"username": %q, "password": %q}`, key, source.User, password))
	}
	u.write(".dockerconfigjson", `{"auths": {`+strings.Join(entries, ", ")+`}}`)
	u.Setenv("MODELKEEL_PULL_SECRET", u.path(".dockerconfigjson"))
}

func TestAPullSecretsMatchesAreTriedInTurn(t *testing.T) {
	u := newUser(t)
	registry := source.NewRegistry(t, loopback)
	registry.Push("team/llm:v1", u.path("llm"))
	forward := source.Forward(t, "http://"+registry.Host, nil)
	u.proxyHosts(map[string]http.Handler{"index.docker.io": forward, "eu.example.io": forward})

	u.usePullSecret(map[string]string{"docker.io": source.Password, "eu.example.io/team": "expired", "*.example.io": source.Password})
	u.pullAndSign("oci://docker.io/team/llm:v1")
	u.pullAndSign("oci://eu.example.io/team/llm:v1")
	u.usePullSecret(map[string]string{"eu.example.io/team": source.Password, "eu.example.io": "expired"})
	u.refused(2, "oci://eu.example.io/team/llm:v2", `no "v2" in it`)
	u.usePullSecret(map[string]string{"eu.example.io/team": "expired", "eu.example.io/other": source.Password})
	u.refused(2, "oci://eu.example.io/team/llm:v1", "refuses the credentials for eu.example.io")
	u.refused(2, "oci://docker.io/team/llm:v1", "none were found")
}

func TestECRTakesTheAWSIdentity(t *testing.T) {
	const host = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"
	u := newUser(t)
	registry := source.NewRegistry(t, loopback)
	registry.Push("llm:v1", u.path("llm"))
	u.proxyHosts(map[string]http.Handler{
		host: source.Forward(t, "http://"+registry.Host, nil),
		// The role's name becomes the key's, and that chooses what ECR answers.
		"sts.us-east-1.amazonaws.com": http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "the pod's", r.FormValue("WebIdentityToken"))
			fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
				<SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`, r.FormValue("RoleArn"))
		}),
		"api.ecr.eu-west-1.amazonaws.com": http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			password := "for another account"
			if signature := r.Header.Get("Authorization"); strings.Contains(signature, "=barred/") {
				http.Error(w, `{"__type": "AccessDeniedException", "message": "`+source.Password+`"}`, http.StatusBadRequest)
				return
			} else if regexp.MustCompile(`=reader/\d+/eu-west-1/ecr/`).MatchString(signature) {
				password = source.Password
			}
			fmt.Fprintf(w, `{"authorizationData": [{"authorizationToken": %q}]}`, base64.StdEncoding.EncodeToString([]byte(source.User+":"+password)))
		}),
	})
	uri := "oci://" + host + "/llm:v1"
	u.refused(2, uri, "ECR needs an AWS identity or a pull Secret")
	u.usePullSecret(map[string]string{host: source.Password})
	u.must(u.pullArgs(uri, t.TempDir())...)
	u.usePullSecret(map[string]string{host: "expired"})
	u.refused(2, uri, "refuses the credentials.*no credentials were found")

	u.write("token", "the pod's")
	u.setenv(map[string]string{"AWS_WEB_IDENTITY_TOKEN_FILE": u.path("token"), "AWS_ROLE_ARN": "reader"})
	u.pullAndSign(uri)
	for role, want := range map[string]string{"barred": "allow it ecr:GetAuthorizationToken", "stranger": "allow it ecr:BatchGetImage"} {
		t.Setenv("AWS_ROLE_ARN", role)
		u.refused(2, uri, want)
	}
}

// followAdvice runs the commands in the refusal of a URI, the last of them in a folder, and returns the URI that they push.
func (u *user) followAdvice(uri, folder string) string {
	u.Helper()
	_, refusal := u.run(u.pullArgs(uri, u.TempDir())...)
	assert.NotContains(u, refusal, "image volume")
	commands := regexp.MustCompile("`(.+?)`").FindAllStringSubmatch(refusal, -1)
	require.Len(u, commands, 2, refusal)
	script := strings.NewReplacer("oras push", "oras push --plain-http", "blob fetch", "blob fetch --plain-http").Replace(commands[0][1] + " && cd " + folder + " && " + commands[1][1])
	cmd := exec.CommandContext(u.Context(), "sh", "-c", script)
	cmd.Dir, cmd.Env = u.TempDir(), append(os.Environ(), "PATH="+filepath.Dir(source.Program(u, "oras", "oras"))+":"+os.Getenv("PATH"))
	out, err := cmd.CombinedOutput()
	require.NoError(u, err, string(out))
	return uri[:strings.LastIndex(uri, ":")] + ":files"
}

func TestArtifactsOfOtherShapes(t *testing.T) {
	u := newUser(t)
	registry := source.NewRegistry(t, loopback)
	u.write(".docker/config.json", registry.DockerConfig(source.Password))
	t.Setenv("DOCKER_CONFIG", u.path(".docker"))

	t.Log("a folder pushed as tar")
	u.pullAndSign(u.followAdvice(registry.PushArgs("folder:v1", u.home, "llm"), "llm"))

	t.Log("a raw layer with no name, and one that has it in ModelPack's older annotation")
	u.write("gguf/model.gguf", "GGUF")
	digest := u.must("sign", u.path("gguf"), "--private-key", u.path("key"))
	for _, uri := range []string{
		u.followAdvice(registry.PushLayer("unnamed:v1", "GGUF", "application/vnd.docker.ai.gguf.v3", nil), "."),
		registry.PushLayer("older:v1", "GGUF", "application/vnd.cnai.model.weight.v1.raw", map[string]string{"org.cnai.model.filepath": "model.gguf"}),
	} {
		assert.Equal(t, digest, u.must(u.pullArgs(uri, t.TempDir(), "--signature", u.path("gguf/model.sig"))...))
	}
}

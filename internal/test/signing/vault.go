package signing

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/modelkeel/modelkeel/internal/test/source"
)

const rootToken = "the-root-token-of-the-tests"

// Vault is HashiCorp Vault in its development mode, with the transit engine.
type Vault struct {
	url string
	tb  testing.TB
}

// NewVault starts the server.
func NewVault(tb testing.TB) *Vault {
	tb.Helper()
	program := source.Program(tb, "vault", "vault")
	dir, address := tb.TempDir(), net.JoinHostPort(loopback, source.FreePorts(tb, loopback, 1)[0])
	// Clustering would take the next port too, which may not be free.
	require.NoError(tb, os.WriteFile(dir+"/vault.hcl", []byte("disable_clustering = true\n"), 0o600))
	source.Start(tb, dir, program, "server", "-dev", "-config=vault.hcl", "-dev-listen-address="+address, "-dev-root-token-id="+rootToken, "-dev-no-store-token")
	v := &Vault{url: "http://" + address, tb: tb}
	await(tb, v.url+"/v1/sys/mounts/secret", asRoot()) // Mounting this is the last step of its start.
	v.post("sys/mounts/transit", object{"type": "transit"})
	return v
}

// Env returns the variables that lead a client to the server, with a token that may do anything.
func (v *Vault) Env() map[string]string {
	return map[string]string{"VAULT_ADDR": v.url, "VAULT_TOKEN": rootToken}
}

// NewKey makes a key that cannot be exported, of a type such as ecdsa-p256 or rsa-2048, and returns its URI.
func (v *Vault) NewKey(name, transitType string) (uri string) {
	v.tb.Helper()
	v.post("transit/keys/"+name, object{"type": transitType})
	return "hashivault://" + name
}

// Token returns a token that may do only what a policy allows. The policy cannot be empty.
func (v *Vault) Token(policyHCL string) string {
	v.tb.Helper()
	name := fmt.Sprintf("%x", sha256.Sum256([]byte(policyHCL)))
	v.post("sys/policies/acl/"+name, object{"policy": policyHCL})
	return gjson.GetBytes(v.post("auth/token/create", object{"policies": []string{name}, "no_default_policy": true}), "auth.client_token").String()
}

func (v *Vault) post(path string, body object) []byte {
	v.tb.Helper()
	answer, err := call(v.tb.Context(), http.MethodPost, v.url+"/v1/"+path, asRoot(), encode(v.tb, body))
	require.NoError(v.tb, err)
	return answer
}

func asRoot() http.Header { return http.Header{"X-Vault-Token": {rootToken}} }

package signing

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"math/big"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	audience = "sigstore"
	keyID    = "tests"
)

var base64URL = base64.RawURLEncoding.EncodeToString

// Issuer is an OpenID provider that publishes its key, and has no login.
type Issuer struct {
	URL string
	tb  testing.TB
	key *rsa.PrivateKey
}

// NewIssuer starts the server.
func NewIssuer(tb testing.TB) *Issuer {
	tb.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(tb, err)
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	tb.Cleanup(server.Close)
	for path, document := range map[string]object{
		"/.well-known/openid-configuration": {
			"issuer": server.URL, "jwks_uri": server.URL + "/keys", "id_token_signing_alg_values_supported": []string{"RS256"},
			"response_types_supported": []string{"id_token"}, "subject_types_supported": []string{"public"},
		},
		"/keys": {"keys": []object{{
			"kty": "RSA", "use": "sig", "alg": "RS256", "kid": keyID, "n": base64URL(key.N.Bytes()), "e": base64URL(big.NewInt(int64(key.E)).Bytes()),
		}}},
	} {
		content := encode(tb, document)
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(content)
		})
	}
	return &Issuer{URL: server.URL, tb: tb, key: key}
}

// Token returns an identity token for Sigstore. With a negative lifetime, it has expired.
func (i *Issuer) Token(email string, lifetime time.Duration) string {
	i.tb.Helper()
	now := time.Now()
	signed := base64URL(encode(i.tb, object{"alg": "RS256", "typ": "JWT", "kid": keyID})) + "." + base64URL(encode(i.tb, object{
		"iss": i.URL, "aud": audience, "sub": email, "email": email, "email_verified": true,
		"iat": now.Add(min(0, 2*lifetime)).Unix(), "exp": now.Add(lifetime).Unix(),
	}))
	digest := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, i.key, crypto.SHA256, digest[:])
	require.NoError(i.tb, err)
	return signed + "." + base64URL(signature)
}

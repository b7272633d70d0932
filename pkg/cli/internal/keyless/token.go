package keyless

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

// TokenSource returns an OIDC token for the audience "sigstore". It is asked again if a long hash outlasts the first certificate.
type TokenSource func(context.Context) (string, error)

// AmbientToken returns the identity of the CI job that runs this program.
func AmbientToken() (TokenSource, error) {
	token, address := strings.TrimSpace(os.Getenv("SIGSTORE_ID_TOKEN")), os.Getenv("ACTIONS_ID_TOKEN_REQUEST_URL")
	switch {
	case token != "":
		return func(context.Context) (string, error) { return token, nil }, nil
	case address != "":
		return func(ctx context.Context) (string, error) { return askGitHub(ctx, address) }, nil
	case os.Getenv("GITHUB_ACTIONS") == "true":
		return nil, errors.New("the GitHub job has no identity; give it `permissions: {id-token: write}`")
	case os.Getenv("GITLAB_CI") == "true":
		return nil, errors.New("the GitLab job has no identity; give it `id_tokens: {SIGSTORE_ID_TOKEN: {aud: sigstore}}`")
	}
	return nil, errors.New("there is no identity to sign with; run in GitHub Actions or GitLab CI, or give --identity-token")
}

func askGitHub(ctx context.Context, address string) (string, error) {
	endpoint, err := url.Parse(address)
	if err != nil {
		return "", errors.New("ACTIONS_ID_TOKEN_REQUEST_URL is not a URL")
	}
	query := endpoint.Query()
	query.Set("audience", "sigstore")
	endpoint.RawQuery = query.Encode()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, endpoint.String(), nil) //nolint:gosec // The job's runner gives the address.
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN"))
	response, err := http.DefaultClient.Do(request) //nolint:gosec // As above.
	if err != nil {
		return "", fmt.Errorf("asking GitHub for the job's identity: %w", err)
	}
	defer response.Body.Close()
	var answer struct{ Value string }
	if response.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&answer) != nil {
		return "", fmt.Errorf("GitHub gave the job no identity token; it answered %s", response.Status)
	}
	return answer.Value, nil
}

// checkToken names the faults that Fulcio would not. It never quotes the token.
func checkToken(token string, now time.Time) error {
	var claims struct {
		Expiry float64 `json:"exp"`
	}
	_, rest, _ := strings.Cut(token, ".")
	encoded, _, isSigned := strings.Cut(rest, ".")
	payload, err := base64.RawURLEncoding.DecodeString(encoded)
	if !isSigned || err != nil || json.Unmarshal(payload, &claims) != nil {
		return errors.New("the identity token is not an OIDC token, which has three parts with dots between them")
	}
	if expiry := time.Unix(int64(claims.Expiry), 0); claims.Expiry != 0 && now.After(expiry) {
		return fmt.Errorf("the identity token expired at %s; get a new one", expiry.UTC().Format(time.RFC3339))
	}
	return nil
}

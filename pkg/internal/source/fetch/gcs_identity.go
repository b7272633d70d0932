package fetch

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/compute/metadata"
	"google.golang.org/api/storage/v1"
)

// GoogleCredentialsVariable names a file with the JSON of a service account, or of another identity at Google.
const GoogleCredentialsVariable = "GOOGLE_APPLICATION_CREDENTIALS" //nolint:gosec // A name, not a credential.

var errNoGoogleIdentity = errors.New("no credentials were found; give a service account's JSON in " + GoogleCredentialsVariable +
	", use Workload Identity, or run `gcloud auth application-default login`")

// googleTokenError is a failure to get a token, which has been explained.
type googleTokenError struct{ error }

// googleIdentity is a transport that adds the token of Google's Application Default Credentials, if there are any.
type googleIdentity struct {
	transport http.RoundTripper
	// isEmulator keeps the token from a host that is not Google's.
	isEmulator bool

	// The first request looks for credentials, which may take requests. It sets one of the other fields.
	once        sync.Once
	credentials *auth.Credentials
	// absence is why requests are anonymous, and malformed is why none is made.
	absence, malformed error
}

func (g *googleIdentity) RoundTrip(r *http.Request) (*http.Response, error) {
	g.once.Do(g.find)
	if g.malformed != nil {
		return nil, googleTokenError{g.malformed}
	}
	if g.credentials != nil {
		token, err := g.credentials.Token(r.Context())
		if err != nil {
			return nil, googleTokenError{explainGoogleToken(err)}
		}
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+token.Value)
	}
	return g.transport.RoundTrip(r)
}

func (g *googleIdentity) find() {
	if g.isEmulator {
		g.absence = errors.New("no credentials are sent to STORAGE_EMULATOR_HOST; remove that variable to reach Google")
		return
	}
	hasFile := hasGoogleCredentialsFile()
	// Google's libraries for Python and Java read NO_GCE_CHECK. The one for Go has no way to leave the metadata server alone.
	if !hasFile && strings.EqualFold(os.Getenv("NO_GCE_CHECK"), "true") {
		g.absence = errNoGoogleIdentity
		return
	}
	found, err := credentials.DetectDefault(&credentials.DetectOptions{Scopes: []string{storage.DevstorageReadOnlyScope}, Client: withoutRedirects(g.transport)})
	switch {
	case err == nil:
		g.credentials = found
	case hasFile: // The library's error could quote the key.
		g.malformed = errors.New("the Google credentials cannot be read; " + GoogleCredentialsVariable + " must give the JSON of a service account's key, or of a federated identity")
	default:
		g.absence = errNoGoogleIdentity
	}
}

func hasGoogleCredentialsFile() bool {
	home, _ := os.UserHomeDir() // Without a home, there is no such file.
	_, err := os.Stat(filepath.Join(home, ".config/gcloud/application_default_credentials.json"))
	return err == nil || os.Getenv(GoogleCredentialsVariable) != ""
}

const metadataRemedy = "check that Workload Identity binds the pod's service account, or for a public bucket set NO_GCE_CHECK=true"

// explainGoogleToken leaves out the token service's answer, which may repeat what it was sent.
func explainGoogleToken(err error) error {
	if sending, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("asking for a Google token: %w", requestError(sending))
	}
	if strings.Contains(err.Error(), "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES") { // The library has no type for this.
		return errors.New("the Google credentials' credential_source names a program, which a pod never runs; name a token's file there, " +
			"or on your own machine set GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1")
	}
	var status int
	if refused, ok := errors.AsType[*auth.Error](err); ok && refused.Response != nil {
		status = refused.Response.StatusCode
	}
	remedy := "check that the service account and its key still exist, or that the identity pool trusts the pod's token"
	if refused, ok := errors.AsType[*metadata.Error](err); ok {
		status, remedy = refused.Code, metadataRemedy
	} else if errors.As(err, new(metadata.NotDefinedError)) {
		status, remedy = http.StatusNotFound, metadataRemedy
	}
	switch {
	case status == 0:
		// The library flattens many errors to text, so this may be the network's fault too.
		return transientError{error: errors.New("no Google token could be had; check that the token service can be reached, and " + remedy)}
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests:
		return fmt.Errorf("asking for a Google token: %w", statusError(status, nil))
	}
	return fmt.Errorf("the request for a Google token was refused (%d); %s", status, remedy)
}

package autoscaler

import (
	"errors"
	"fmt"
	"net/http"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// caller scrapes pods and calls webhooks. Its methods wait for the responses, so a reconcile must not call them.
type caller struct {
	// uncached reads the Services and Secrets that a spec names.
	uncached    client.Reader
	allowedURLs AllowedURLs
	limiters    namespaceLimiters
}

// checkStatus returns an error for any status but 200.
func checkStatus(response *http.Response) error {
	status := response.StatusCode
	if status == http.StatusOK {
		return nil
	}
	switch to, err := response.Location(); {
	case err != nil || status/100 != 3:
		return fmt.Errorf("the response has the status %d", status)
	case to.Host == response.Request.URL.Host || to.Host == response.Request.Host:
		return fmt.Errorf("the response redirects to %.100q, and redirects are not followed; set that path in the spec", to.EscapedPath())
	}
	return errors.New("the response redirects to another address, and redirects are not followed")
}

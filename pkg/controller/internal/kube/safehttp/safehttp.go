// Package safehttp makes HTTP calls to servers that a tenant controls: agents, metrics pages and webhooks.
package safehttp

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"
)

// Do sends a request to its own address and nowhere else: it uses no proxy and follows no redirect.
// tlsConfig may be nil. timeout is that of the request's context, for [SanitizeError].
func Do(request *http.Request, tlsConfig *tls.Config, timeout time.Duration) (*http.Response, error) {
	client := &http.Client{
		Transport:     &http.Transport{TLSClientConfig: tlsConfig, DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 16 << 10},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	defer client.CloseIdleConnections() // Otherwise a dial that hangs would outlive the request.
	response, err := client.Do(request) //nolint:gosec // Callers pass only a pod, a Service with a selector, or an allowed URL.
	if err != nil {
		return nil, SanitizeError(err, timeout)
	}
	return response, nil
}

// TooLargeError says that a response exceeds a limit. Its value is the limit, in bytes.
type TooLargeError int

func (e TooLargeError) Error() string { return fmt.Sprintf("the response is over %d MiB", int(e)>>20) }

// SanitizeError returns a fixed phrase for why a call failed. Go's own error may quote what the other
// side sent, and it names a local port that differs with each call, which would change the status every time.
func SanitizeError(err error, timeout time.Duration) error {
	var tooLarge TooLargeError
	switch {
	case errors.As(err, &tooLarge):
		return tooLarge
	case os.IsTimeout(err):
		return fmt.Errorf("no answer in %v", timeout)
	case errors.Is(err, syscall.ECONNREFUSED):
		return errors.New("connection refused")
	case errors.As(err, new(*net.DNSError)):
		return errors.New("the host name does not resolve")
	case errors.As(err, new(x509.HostnameError)):
		return errors.New("the server's certificate is for another name")
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return errors.New("the server's certificate is from a CA that is not trusted; check caBundle")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return errors.New("the server's certificate has expired or is otherwise not valid")
	case errors.Is(err, http.ErrSchemeMismatch):
		return errors.New("the server speaks http, not https")
	}
	return errors.New("the connection failed")
}

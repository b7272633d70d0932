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

// NewClient returns a client that goes to the address that it is given and nowhere else: no proxy, no redirect.
// It is for one call. Close its idle connections afterwards, or a dial that hangs outlives the request.
func NewClient(trust *tls.Config) *http.Client {
	return &http.Client{
		Transport:        &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 16 << 10},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// TooLargeError holds the limit, in bytes.
type TooLargeError int

func (e TooLargeError) Error() string { return fmt.Sprintf("its answer is over %d MiB", int(e)>>20) }

// SanitizeError says why a call failed. Go's own error may quote what the other side sent,
// and names a port that differs with each call, which would make each status a new one.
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
		return errors.New("its host name does not resolve")
	case errors.As(err, new(x509.HostnameError)):
		return errors.New("its certificate is for another name")
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return errors.New("its certificate is from a CA that is not trusted; check caBundle")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return errors.New("its certificate has expired or is otherwise not valid")
	case errors.Is(err, http.ErrSchemeMismatch):
		return errors.New("it speaks http, not https")
	}
	return errors.New("the connection failed")
}

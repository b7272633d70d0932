package fetch

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/dustin/go-humanize"
)

// ErrNoSuchFile is matched by the error for a file that the source does not have.
var ErrNoSuchFile = errors.New("the source has no such file")

// transientError is a failure that the same request may get past.
type transientError struct {
	error
	// wait is how long a rate limit asks to wait, or 0.
	wait time.Duration
}

func (e transientError) Unwrap() error { return e.error }

// errPending ends an attempt that has waited for a request with a time limit of its own. It does not count as a failure.
var errPending = errors.New("the source has not answered yet")

// errPlainHTTP refuses a request before it is sent.
var errPlainHTTP = errors.New("plain http is not allowed")

// requestError classifies the failure of a request that got no answer.
func requestError(err error) error {
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("%w; if a private CA has issued the certificate, add that CA with source.caBundle, or with --ca-bundle", err)
	case errors.As(err, new(*net.OpError)):
		// A registry at a private address is tried with both schemes, so this may come with errPlainHTTP.
	case errors.Is(err, errPlainHTTP), errors.Is(err, http.ErrSchemeMismatch), errors.As(err, new(tls.RecordHeaderError)):
		return fmt.Errorf("%w; use a source that speaks https, or allow plain http with source.insecure, or with --insecure", err)
	}
	return transientError{error: err}
}

// maxRateLimitWait is the longest wait that a source is granted at a time.
const maxRateLimitWait = 10 * time.Minute

// rateLimitReset finds the seconds in a header such as `RateLimit: "resolvers";r=0;t=55`.
// A limit with requests left is not the one that has refused the request, so its time says nothing.
var rateLimitReset = regexp.MustCompile(`;\s*r=0\s*;\s*t=([0-9]{1,9})\b`)

// statusError describes a response that no source has more to say about. It never quotes the body, which may repeat a credential.
func statusError(status int, header http.Header) error {
	err := fmt.Errorf("the source answered %d %s", status, http.StatusText(status))
	switch status {
	case http.StatusTooManyRequests:
		return transientError{err, rateLimitWait(header, time.Now())}
	case http.StatusRequestTimeout, http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return transientError{err, rateLimitWait(http.Header{"Retry-After": header["Retry-After"]}, time.Now())}
	case http.StatusNotFound:
		return ErrNoSuchFile
	}
	return err
}

// rateLimitWait returns how long the headers ask to wait, or 0 if they do not say.
func rateLimitWait(header http.Header, now time.Time) time.Duration {
	text := header.Get("Retry-After")
	if match := rateLimitReset.FindStringSubmatch(header.Get("RateLimit")); match != nil {
		text = match[1]
	}
	var wait time.Duration
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(text); err == nil {
		wait = date.Sub(now)
	}
	return min(max(wait, 0), maxRateLimitWait)
}

// A request is given up after so many failures in a row, or so many waits for a rate limit.
const (
	maxFailures = 6
	maxWaits    = 20
)

// firstRetry is the first of the growing pauses between attempts. Tests shorten it.
var firstRetry = 500 * time.Millisecond

// retry calls attempt until it succeeds, or fails in a way that is not transient.
func retry[T any](ctx context.Context, attempt func(context.Context) (T, error)) (T, error) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier = firstRetry, 2
	var failures, waits int
	return backoff.Retry(ctx, func() (T, error) {
		result, err := attempt(ctx)
		switch transient, ok := errors.AsType[transientError](err); {
		case err == nil:
			return result, nil
		case errors.Is(err, errPending):
			return result, &backoff.RetryAfterError{}
		case ok && transient.wait > 0 && waits < maxWaits:
			waits++
			return result, &backoff.RetryAfterError{Duration: transient.wait}
		case ok && failures+1 < maxFailures:
			failures++
			return result, err
		}
		return result, backoff.Permanent(err)
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
}

// withTimeout bounds each attempt at a request whose answer is small.
func withTimeout[T any](timeout time.Duration, attempt func(context.Context) (T, error)) func(context.Context) (T, error) {
	return func(ctx context.Context) (T, error) {
		ctx, cancel := context.WithTimeoutCause(ctx, timeout, errStalled)
		defer cancel()
		return attempt(ctx)
	}
}

// anyURL has a URL's scheme and its host as groups. A password would come between the two, and a signature after them.
var anyURL = regexp.MustCompile(`(?i)\b(https?|socks5h?)://(?:[^\s"/]*@)?([^\s"/?#]*)[^\s"]*`)

// redactedError has the text of an error, with each URL cut down to its scheme and host.
type redactedError struct{ error }

func (e redactedError) Error() string { return anyURL.ReplaceAllString(e.error.Error(), "$1://$2") }
func (e redactedError) Unwrap() error { return e.error }

// SourceError says what a failed request was for. Every error of a Source leaves this package through it.
func SourceError(err error, doing string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, redactedError{err})
}

// FormatBytes spells a size for a message, as in "1.5 GiB".
func FormatBytes(bytes int64) string { return humanize.IBytes(uint64(max(0, bytes))) }

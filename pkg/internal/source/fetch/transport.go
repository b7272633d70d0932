package fetch

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/modelkeel/modelkeel/pkg/internal/version"
)

// configure sets a transport up for parallel ranges, and for the environment as it is now.
func (o Options) configure(t *http.Transport) error {
	proxy := httpproxy.FromEnvironment().ProxyFunc() // Unlike http.ProxyFromEnvironment, this is not cached.
	t.Proxy = func(r *http.Request) (*url.URL, error) {
		// A cloud's metadata service has such an address. Through a proxy, it would be asked for the proxy's identity.
		if address, err := netip.ParseAddr(r.URL.Hostname()); err == nil && address.IsLinkLocalUnicast() {
			return nil, nil
		}
		return proxy(r.URL)
	}
	t.DisableCompression, t.MaxIdleConnsPerHost = true, connections
	// HTTP/2 would send all ranges through one connection, and sources limit the speed of each connection.
	t.Protocols = new(http.Protocols)
	t.Protocols.SetHTTP1(true)
	t.ForceAttemptHTTP2 = false
	if t.TLSClientConfig == nil {
		t.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	t.TLSClientConfig.NextProtos = nil
	if len(o.CABundle) == 0 {
		return nil
	}
	if t.TLSClientConfig.RootCAs == nil {
		roots, err := x509.SystemCertPool()
		if err != nil {
			return err
		}
		t.TLSClientConfig.RootCAs = roots
	}
	t.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(DecodeText(o.CABundle)))
	return CheckCABundle(o.CABundle)
}

func (o Options) newTransport() (http.RoundTripper, error) {
	t, err := o.newUnguardedTransport()
	return o.guard(t), err
}

// newUnguardedTransport is for a service on the node that gives out tokens, which is plain http.
func (o Options) newUnguardedTransport() (*http.Transport, error) {
	t := http.DefaultTransport.(*http.Transport).Clone()
	return t, o.configure(t)
}

// withoutRedirects returns a client for requests with a credential that must not follow a redirect to another host.
func withoutRedirects(transport http.RoundTripper) *http.Client {
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// guard sees every hop of a request. It refuses plain http unless that is allowed.
func (o Options) guard(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.URL.Scheme != "https" && !o.Insecure {
			return nil, errPlainHTTP
		}
		r = r.Clone(r.Context())
		r.Header.Del("Referer") // After a redirect it has the address before, which may be signed.
		return next.RoundTrip(r)
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func byteRange(start, end int64) string { return fmt.Sprintf("bytes=%d-%d", start, end-1) }

// send makes one request. wanted is a value of the Range header, or empty.
func send(ctx context.Context, client *http.Client, method, address, wanted string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "modelkeel/"+version.Version)
	request.Header.Set("Accept-Encoding", "identity")
	if wanted != "" {
		request.Header.Set("Range", wanted)
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, requestError(err)
	}
	return response, nil
}

// replyOf takes over the body of a response to a request for a range. explain describes any other response.
func replyOf(response *http.Response, explain func(*http.Response) error) (Reply, error) {
	switch response.StatusCode {
	case http.StatusOK:
		return Reply{Body: response.Body, IsWhole: true}, nil
	case http.StatusPartialContent:
		return Reply{Body: response.Body, ContentRange: response.Header.Get("Content-Range")}, nil
	}
	defer response.Body.Close()
	return Reply{}, explain(response)
}

// escapePath escapes each name of a path, and keeps the slashes.
func escapePath(path string) string {
	names := strings.Split(path, "/")
	for i, name := range names {
		names[i] = url.PathEscape(name)
	}
	return strings.Join(names, "/")
}

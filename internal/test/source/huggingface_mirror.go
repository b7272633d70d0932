package source

import (
	"bytes"
	"compress/gzip"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Mirror says how a mirror deviates from Hugging Face. The zero value passes everything on, the token too.
type Mirror struct {
	// Prefix is the path under which it serves, such as "/repository/models".
	Prefix string
	// HandsOnTo is a host name. If it is set, each request gets a 308 to another server under that name, which needs no token.
	HandsOnTo string
	// LinksUpstream leaves the link to a list's next page pointing to another server, which needs no token.
	LinksUpstream bool
	// ServesFiles makes it follow the redirects of Hugging Face itself, as a cache does.
	ServesFiles bool
	// Compresses makes it send each body in gzip, whatever the request accepts.
	Compresses bool
	// Lacks is a pattern of the paths that it answers with a bare 404.
	Lacks string
	// DropsFromRequest and Drops name the headers that it removes from requests and from responses.
	DropsFromRequest, Drops []string
	// Replaces has patterns, and what takes their place in the answers of the API.
	Replaces map[string]string
	// Intercept, if set, sees each request first.
	Intercept Interceptor
	// Edit, if set, sees each response last.
	Edit func(*http.Response)
}

// NewMirror starts a mirror of the stand-in until the test ends, and returns its HF_ENDPOINT.
// Its host is localhost, because Hugging Face's own client tells servers apart only by their names.
func (h *HuggingFace) NewMirror(tb testing.TB, m Mirror) (endpoint string) {
	tb.Helper()
	hub, err := url.Parse(h.URL)
	require.NoError(tb, err)
	upstream := h.listen(tb, "127.0.0.1", h.withoutToken(Mirror{}.proxy(hub, "")))
	handler := m.proxy(hub, upstream)
	if m.HandsOnTo != "" {
		handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, strings.Replace(upstream, "127.0.0.1", m.HandsOnTo, 1)+r.URL.RequestURI(), http.StatusPermanentRedirect)
		})
	}
	address := h.listen(tb, "127.0.0.1", http.StripPrefix(m.Prefix, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case m.Lacks != "" && regexp.MustCompile(m.Lacks).MatchString(r.URL.Path):
			http.NotFound(w, r)
		case m.Intercept != nil:
			m.Intercept(w, r, handler.ServeHTTP)
		default:
			handler.ServeHTTP(w, r)
		}
	})))
	return strings.Replace(address, "127.0.0.1", "localhost", 1) + m.Prefix
}

// withoutToken makes the repository public. A token that arrives was meant for the mirror.
func (h *HuggingFace) withoutToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			h.TokenLeaked.Store(true)
		}
		r.Header.Set("Authorization", "Bearer "+HFToken)
		next.ServeHTTP(w, r)
	})
}

func (m Mirror) proxy(hub *url.URL, upstream string) http.Handler {
	var transport http.RoundTripper = &http.Transport{DisableCompression: true, DisableKeepAlives: true}
	if m.ServesFiles {
		transport = following{transport}
	}
	return &httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0), // A client hangs up on an answer that it cannot use.
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetURL(hub)
			p.Out.Host = p.In.Host
			for _, header := range m.DropsFromRequest {
				p.Out.Header.Del(header)
			}
		},
		ModifyResponse: func(response *http.Response) error {
			m.editHeader(response, upstream)
			err := m.editBody(response)
			if m.Edit != nil {
				m.Edit(response)
			}
			return err
		},
	}
}

func (m Mirror) editHeader(response *http.Response, upstream string) {
	if location := response.Header.Get("Location"); strings.HasPrefix(location, "/") {
		response.Header.Set("Location", m.Prefix+location)
	}
	if link := response.Header.Get("Link"); link != "" {
		own := "http://" + response.Request.Host
		base := own + m.Prefix
		if m.LinksUpstream {
			base = upstream
		}
		response.Header.Set("Link", strings.Replace(link, own, base, 1))
	}
	for _, header := range m.Drops {
		response.Header.Del(header)
	}
}

func (m Mirror) editBody(response *http.Response) error {
	replaces := len(m.Replaces) > 0 && strings.HasPrefix(response.Request.URL.Path, "/api/models/")
	if !replaces && !m.Compresses || response.StatusCode >= http.StatusMultipleChoices {
		return nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if replaces {
		for pattern, replacement := range m.Replaces {
			body = regexp.MustCompile(pattern).ReplaceAll(body, []byte(replacement))
		}
	}
	if m.Compresses {
		var compressed bytes.Buffer
		w, _ := gzip.NewWriterLevel(&compressed, gzip.NoCompression) // The level is valid, and a buffer takes every write.
		_, _ = w.Write(body)
		_ = w.Close()
		body = compressed.Bytes()
		response.Header.Set("Content-Encoding", "gzip")
	}
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), -1
	response.Header.Del("Content-Length")
	return err
}

// following follows one redirect, and keeps what the redirect says about the file.
type following struct{ http.RoundTripper }

func (f following) RoundTrip(r *http.Request) (*http.Response, error) {
	redirect, err := f.RoundTripper.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	location, _ := redirect.Location()
	if location == nil {
		return redirect, nil
	}
	defer redirect.Body.Close()
	next := r.Clone(r.Context())
	next.URL = location
	if location.Host != r.URL.Host {
		next.Header.Del("Authorization")
	}
	response, err := f.RoundTripper.RoundTrip(next)
	if err != nil {
		return nil, err
	}
	response.Header.Set("X-Repo-Commit", redirect.Header.Get("X-Repo-Commit"))
	if etag := redirect.Header.Get("X-Linked-Etag"); etag != "" {
		response.Header.Set("ETag", etag)
	}
	return response, nil
}

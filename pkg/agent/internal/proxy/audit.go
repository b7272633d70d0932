package proxy

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

// headerDigest names the models of the pod that answered.
const headerDigest = "Modelkeel-Digest"

// maxLoggedText bounds each part of a log line that a client chooses.
const maxLoggedText = 1 << 10

// addDigests adds those that the server may have loaded by now, if the header or the log needs them.
func (p *Proxy) addDigests(digests []string) []string {
	if p.opts.Digests == nil || !p.opts.DigestHeader && !p.opts.AccessLog {
		return nil
	}
	for _, digest := range p.opts.Digests() {
		if !slices.Contains(digests, digest) {
			digests = append(digests, digest)
		}
	}
	return digests
}

// setDigestHeader removes the server's own claim, even if the header is off. The proxy of another pod has done that for its server.
func (p *Proxy) setDigestHeader(response *http.Response) error {
	e := exchangeOf(response.Request)
	if e.destination != toOwnServer {
		return nil
	}
	delete(response.Header, headerDigest)
	delete(response.Trailer, headerDigest)
	e.digests = p.addDigests(e.digests)
	if p.opts.DigestHeader && len(e.digests) > 0 {
		response.Header.Set(headerDigest, strings.Join(e.digests, ", "))
	}
	return nil
}

// logRequest leaves a forwarded request to the pod that answered it.
func (p *Proxy) logRequest(e *exchange, how outcome) {
	if !p.opts.AccessLog || e.destination == toOtherPod {
		return
	}
	digests := []string{}
	if e.destination == toOwnServer {
		digests = append(digests, p.addDigests(e.digests)...)
	}
	r := e.request
	p.opts.Log.Info("request", "requestId", shortened(r.Header.Get("X-Request-Id")), "method", shortened(r.Method), "path", shortened(r.URL.Path),
		"status", e.status, "outcome", how.label, "durationSeconds", time.Since(e.began).Seconds(), "digests", digests)
}

// logRelay keeps a client from being served without a line in the log.
func (p *Proxy) logRelay(began time.Time, digests []string) {
	if p.opts.AccessLog {
		p.opts.Log.Info("connection", "outcome", labelRelayed, "durationSeconds", time.Since(began).Seconds(), "digests", append([]string{}, p.addDigests(digests)...))
	}
}

func shortened(text string) string { return text[:min(len(text), maxLoggedText)] }

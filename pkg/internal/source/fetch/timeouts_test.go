package fetch

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
)

// A mirror that lacks a file gets all of it before it answers.
func TestTheHubsVariablesGiveASlowMirrorTime(t *testing.T) {
	stallTimeout = 20 * time.Millisecond
	defer func() { stallTimeout = usualStallTimeout }()
	r := newRig(t)
	hub, err := url.Parse(r.hub.URL)
	require.NoError(t, err)
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		select {
		case <-time.After(100 * time.Millisecond):
			httputil.NewSingleHostReverseProxy(hub).ServeHTTP(w, request)
		case <-request.Context().Done():
		}
	}))
	defer mirror.Close()
	t.Setenv("HF_ENDPOINT", mirror.URL)
	require.ErrorIs(t, r.fetch(), errStalled)
	_, err = List(t.Context(), r.source())
	require.ErrorIs(t, err, errStalled)

	t.Setenv("HF_HUB_ETAG_TIMEOUT", "1500000000")
	_, err = List(t.Context(), r.source())
	require.NoError(t, err)
	err = r.fetch()
	require.ErrorIs(t, err, errStalled)
	require.ErrorContains(t, err, "downloading")

	t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "300")
	r.mustFetch()
}

func TestATimeoutOfTheHubMustBeANumberOfSeconds(t *testing.T) {
	uri, err := uri.Parse("hf://example/llm", false)
	require.NoError(t, err)
	for _, value := range []string{"5m", "-1", "99999999999999999999"} {
		t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", value)
		_, err := Open(t.Context(), uri, Options{})
		assert.ErrorContains(t, err, "HF_HUB_DOWNLOAD_TIMEOUT is not a number of seconds", value)
	}
}

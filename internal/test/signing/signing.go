// Package signing runs the services that sign models, on 127.0.0.1, until the test ends.
package signing

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	loopback = "127.0.0.1"
	patience = 2 * time.Minute
)

type object = map[string]any

func encode(tb testing.TB, value any) []byte {
	tb.Helper()
	data, err := json.Marshal(value)
	require.NoError(tb, err)
	return data
}

// call returns the body of a successful response. It uses no proxy.
func call(ctx context.Context, method, url string, header http.Header, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, url, response.Status, answer)
	}
	return answer, err
}

// await returns the content of a URL, once a server that is starting gives it.
func await(tb testing.TB, url string, header http.Header) (content []byte) {
	tb.Helper()
	require.EventuallyWithT(tb, func(c *assert.CollectT) {
		var err error
		content, err = call(tb.Context(), http.MethodGet, url, header, nil)
		assert.NoError(c, err)
	}, patience, 50*time.Millisecond)
	return content
}

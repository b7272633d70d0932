package fetch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
)

// ErrCannotList is matched by the error of a source that has no way to list its files.
var ErrCannotList = errors.New("a web server cannot list a folder")

// webFolder is a folder on a web server that needs no credentials.
type webFolder struct {
	url    string
	client *http.Client
}

func newWebFolder(from uri.URI, opts Options) (Source, error) {
	transport, err := opts.newTransport()
	return webFolder{url: from.Location, client: &http.Client{Transport: transport}}, err
}

func (webFolder) timeouts() timeouts { return timeouts{stallTimeout, stallTimeout} }

func (webFolder) Version() string { return "" }

func (webFolder) List(context.Context) ([]File, error) { return nil, ErrCannotList }

// Size asks for the first byte, and does not use HEAD: a redirect may lead to an address that is signed only for GET.
func (w webFolder) Size(ctx context.Context, name string) (int64, error) {
	response, err := send(ctx, w.client, http.MethodGet, w.url+escapePath(name), byteRange(0, 1))
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if strings.HasSuffix(response.Request.URL.Path, "/") && response.StatusCode < http.StatusBadRequest {
		return 0, errors.New("it is a folder, and the answer is only a page that lists it; name each of its files")
	}
	switch response.StatusCode {
	case http.StatusRequestedRangeNotSatisfiable:
		return 0, nil
	case http.StatusPartialContent:
		if _, _, size, ok := parseContentRange(response.Header.Get("Content-Range")); ok {
			return size, nil
		}
	case http.StatusOK:
		if response.ContentLength >= 0 {
			return response.ContentLength, nil
		}
	default:
		return 0, explainWebStatus(response)
	}
	return 0, errors.New("the source does not say how large the file is")
}

func (w webFolder) Read(ctx context.Context, name string, start, end int64) (Reply, error) {
	response, err := send(ctx, w.client, http.MethodGet, w.url+escapePath(name), byteRange(start, end))
	if err != nil {
		return Reply{}, err
	}
	return replyOf(response, explainWebStatus)
}

func explainWebStatus(response *http.Response) error {
	err := statusError(response.StatusCode, response.Header)
	if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		return fmt.Errorf("%w; no credentials are sent to a web server, so keep a private model on Hugging Face, in a bucket or in a registry", err)
	}
	return err
}

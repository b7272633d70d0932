package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
)

var errCannotList = errors.New("a web server cannot list a folder")

// webFolder is a folder on a web server that needs no credentials.
type webFolder struct {
	url    string
	client *http.Client
	// tags has the tag of each file that [Select] has asked for, so that all of its ranges are of one version.
	tags *sync.Map
}

func newWebFolder(from uri.URI, opts Options) (Source, error) {
	transport, err := opts.newTransport()
	return webFolder{url: from.Location, client: &http.Client{Transport: transport}, tags: new(sync.Map)}, err
}

func (webFolder) timeouts() timeouts { return timeouts{stallTimeout, stallTimeout} }

func (webFolder) Version() string { return "" }

func (webFolder) List(context.Context) ([]File, error) { return nil, errCannotList }

func (w webFolder) Size(ctx context.Context, name string) (int64, error) {
	file, _, err := w.describe(ctx, name)
	return file.Size, err
}

// listNamed stands in for List.
func (w webFolder) listNamed(ctx context.Context, names []string) (files []File, _ error) {
	for _, name := range names {
		file, err := retry(ctx, withTimeout(stallTimeout, func(ctx context.Context) (File, error) {
			file, header, err := w.describe(ctx, name)
			return file, cmp.Or(err, checkIsTheFile(name, header))
		}))
		if err != nil {
			return nil, SourceError(err, fmt.Sprintf("looking for %.200q", name))
		}
		w.tags.Store(name, file.Tag)
		files = append(files, file)
	}
	return files, nil
}

// describe asks for the first byte, and does not use HEAD: a redirect may lead to an address that is signed only for GET.
func (w webFolder) describe(ctx context.Context, name string) (File, http.Header, error) {
	response, err := send(ctx, w.client, http.MethodGet, w.url+escapePath(name), byteRange(0, 1))
	if err != nil {
		return File{}, nil, err
	}
	defer response.Body.Close()
	size, err := sizeOnWeb(response)
	return File{Name: name, Size: size, Tag: tagOnWeb(response)}, response.Header, err
}

// checkIsTheFile refuses what a server may send in a file's place. No hash would show that here.
func checkIsTheFile(name string, header http.Header) error {
	switch encoding := header.Get("Content-Encoding"); {
	case strings.HasPrefix(header.Get("Content-Type"), "text/html") && !strings.Contains(path.Ext(name), "htm"):
		return errors.New("the answer is a web page, such as a login or an error page, and not that file; no credentials are sent to a web server")
	case encoding != "" && encoding != "identity" && !strings.HasSuffix(name, "gz"):
		return errors.New("the server sends it compressed, although it was asked not to; store the file without a Content-Encoding")
	}
	return nil
}

func tagOnWeb(response *http.Response) string {
	return cmp.Or(response.Header.Get("ETag"), response.Header.Get("Last-Modified"))
}

func sizeOnWeb(response *http.Response) (int64, error) {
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
	if tag, listed := w.tags.Load(name); listed && response.StatusCode < http.StatusMultipleChoices && tag != tagOnWeb(response) {
		_ = response.Body.Close() // It is not read.
		return Reply{}, errors.New("the file was replaced during the download; try again")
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

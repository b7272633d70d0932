package fetch

import (
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

func (h *huggingFace) Read(ctx context.Context, name string, start, end int64) (Reply, error) {
	version, err := h.settle(ctx, name)
	if err != nil {
		return Reply{}, err
	}
	response, err := h.open(ctx, version, name, start, end)
	if err != nil {
		return Reply{}, err
	}
	content, err := decompress(response)
	if err != nil {
		_ = response.Body.Close()
		return Reply{}, err
	}
	// The header counts, and not the status: a proxy may pass a range on with 200.
	part := response.Header.Get("Content-Range")
	return Reply{Body: decompressedBody{content, response.Body}, IsWhole: part == "", ContentRange: part}, nil
}

// open returns a response with the range or with the whole file. If the file's address has expired, it is renewed once for all ranges.
func (h *huggingFace) open(ctx context.Context, version *hfVersion, name string, start, end int64) (*http.Response, error) {
	file, unsigned := h.file(name), h.fileURL(version.revision, version.folder+name)
	for refused := 0; ; refused++ {
		location, err := h.locate(ctx, version, name)
		if err != nil {
			return nil, err
		}
		address := location.address
		if file.resolvesEachRange.Load() {
			address = unsigned
		}
		response, err := h.getRange(ctx, address, start, end, location.size)
		switch {
		case err != nil:
			return nil, err
		case response.StatusCode == http.StatusOK, response.StatusCode == http.StatusPartialContent:
			if err := version.checkUnmoved(commitOf(response)); err != nil {
				return nil, errors.Join(err, response.Body.Close())
			}
			return response, nil
		}
		_ = response.Body.Close() // Only the header matters.
		err = h.explain(response)
		switch {
		case errors.As(err, new(transientError)):
			return nil, err
		case address == unsigned && errors.Is(err, errStorageRefuses):
			return nil, transientError{error: err} // An address can expire before its first use.
		case address == unsigned:
			return nil, err
		case refused == 0:
			file.location.forget(location)
		default:
			file.resolvesEachRange.Store(true)
		}
	}
}

// getRange asks again for the whole file if the range is of no use. Hugging Face's own client asks
// for a range only to resume, so a mirror can get ranges wrong and nobody notices.
func (h *huggingFace) getRange(ctx context.Context, address string, start, end, size int64) (*http.Response, error) {
	response, err := h.send(ctx, h.client, http.MethodGet, address, byteRange(start, end))
	if err != nil || !mishandlesRange(response, end-start, size) {
		return response, err
	}
	_ = response.Body.Close() // Only the header matters.
	return h.send(ctx, h.client, http.MethodGet, address, "")
}

func mishandlesRange(response *http.Response, length, size int64) bool {
	part := response.Header.Get("Content-Range")
	switch response.StatusCode {
	case http.StatusBadRequest, http.StatusRequestedRangeNotSatisfiable, http.StatusNotImplemented:
		return true
	case http.StatusOK:
		if part == "" {
			// This may be the range without its header.
			return sizeOf(response) == length && length != size
		}
	case http.StatusPartialContent:
	default:
		return false
	}
	// A range of a compressed stream cannot be decompressed.
	_, _, _, ok := parseContentRange(part)
	return !ok || compressionOf(response) != ""
}

// compressionOf is empty for the file's own bytes. Stores also put words in that header that are no compression, such as "utf-8".
func compressionOf(response *http.Response) string {
	switch encoding := strings.ToLower(response.Header.Get("Content-Encoding")); encoding {
	case "gzip", "deflate", "br", "zstd":
		return encoding
	}
	return ""
}

type decompressedBody struct {
	io.Reader
	io.Closer
}

// decompress is for a mirror that compresses though it is asked not to.
func decompress(response *http.Response) (content io.Reader, err error) {
	switch encoding := compressionOf(response); encoding {
	case "":
		return response.Body, nil
	case "gzip":
		content, err = gzip.NewReader(response.Body)
	case "deflate":
		content, err = zlib.NewReader(response.Body)
	default:
		return nil, fmt.Errorf("the source compresses with %s, though it is asked not to; turn that off at the mirror or the proxy", encoding)
	}
	if err != nil {
		return nil, transientError{error: fmt.Errorf("the compressed answer is malformed: %v", err)} //nolint:errorlint // It must not match io.EOF.
	}
	return content, nil
}

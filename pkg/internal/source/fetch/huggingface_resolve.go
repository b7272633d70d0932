package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"
)

const unknownSize = -1

// hfFile is what is known about one file.
type hfFile struct {
	// location is shared by all ranges, which spares Hugging Face's rate limit.
	location sharedCall[hfLocation]
	// measured is the size, for a source whose answer to HEAD lacks it.
	measured sharedCall[int64]
	// resolvesEachRange is set if an address cannot be shared, as when it is good for one request.
	resolvesEachRange atomic.Bool
}

// hfLocation is the answer to a HEAD for a file.
type hfLocation struct {
	// address may be signed, and may expire.
	address string
	commit  string
	size    int64
}

func (h *huggingFace) file(name string) *hfFile {
	file, _ := h.files.LoadOrStore(name, new(hfFile))
	return file.(*hfFile)
}

func (h *huggingFace) locate(ctx context.Context, version *hfVersion, name string) (*hfLocation, error) {
	return h.file(name).location.get(ctx, func(ctx context.Context) (*hfLocation, error) {
		found, err := h.resolve(ctx, h.fileURL(version.revision, version.folder+name))
		if err := errors.Join(err, version.checkUnmoved(found.commit)); err != nil {
			return nil, err
		}
		return &found, nil
	})
}

// resolve sends no Range, since Hugging Face would sign the address for that range alone. A refusal may still name the commit.
func (h *huggingFace) resolve(ctx context.Context, address string) (hfLocation, error) {
	ctx, cancel := h.withMetadataTimeout(ctx)
	defer cancel()
	response, err := h.send(ctx, h.resolver, http.MethodHead, address, "")
	if err != nil {
		return hfLocation{}, err
	}
	defer response.Body.Close()
	found := hfLocation{address: response.Request.URL.String(), commit: commitOf(response), size: unknownSize}
	switch storage, err := response.Location(); {
	case response.StatusCode == http.StatusOK:
		found.size = sizeOf(response)
	case response.StatusCode/100 == 3 && err == nil:
		found.address = storage.String()
	default:
		return found, h.explain(response)
	}
	if size, err := strconv.ParseUint(headerOfAnyHop(response, "X-Linked-Size"), 10, 62); err == nil {
		found.size = int64(size)
	}
	return found, nil
}

var hfRoute = regexp.MustCompile(`/resolve/|/api/(models|datasets|spaces|kernels|resolve-cache)/`)

// isHFRoute tells an address of Hugging Face or of a mirror from one of their storage.
func isHFRoute(address *url.URL) bool { return hfRoute.MatchString(address.Path) }

// stopBeforeStorage follows a mirror that hands the request on, and a repository that has moved.
// It sends no HEAD to the storage, whose address may be signed only for GET.
func stopBeforeStorage(next *http.Request, earlier []*http.Request) error {
	switch {
	case next.Response.Header.Get("X-Linked-Size") != "":
		return http.ErrUseLastResponse
	case !staysOnServer(earlier[len(earlier)-1].URL, next.URL) && !isHFRoute(next.URL):
		return http.ErrUseLastResponse
	case len(earlier) == maxRedirects:
		return errors.New("too many redirects")
	}
	return nil
}

// sizeOf returns the size of the whole file that a response announces, or unknownSize.
func sizeOf(response *http.Response) int64 {
	_, _, size, isPart := parseContentRange(response.Header.Get("Content-Range"))
	switch {
	case compressionOf(response) != "":
		return unknownSize
	case isPart:
		return size
	}
	return response.ContentLength
}

func (h *huggingFace) Size(ctx context.Context, name string) (int64, error) {
	version, err := h.settle(ctx, name)
	if err != nil {
		return 0, err
	}
	location, err := h.locate(ctx, version, name)
	if err != nil {
		return 0, err
	} else if location.size != unknownSize {
		return location.size, nil
	}
	size, err := h.file(name).measured.get(ctx, func(ctx context.Context) (*int64, error) { return h.measure(ctx, version, name) })
	if err != nil {
		return 0, err
	}
	return *size, nil
}

// measure asks for the first byte, and then looks in the list. Only if neither gives the size does it count the file's bytes.
func (h *huggingFace) measure(ctx context.Context, version *hfVersion, name string) (*int64, error) {
	request, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(h.timeLimits.download, func() { cancel(errStalled) })
	defer watchdog.Stop()
	response, err := h.open(request, version, name, 0, 1)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if size := sizeOf(response); size != unknownSize {
		return &size, nil
	}
	watchdog.Stop()
	if listing, err := h.list(ctx, version); err == nil && listing.sizeOf(name) != unknownSize {
		return new(listing.sizeOf(name)), nil
	}
	watchdog.Reset(h.timeLimits.download)
	content, err := decompress(response)
	if err != nil {
		return nil, err
	}
	for size := int64(0); size <= maxFileBytes; {
		watchdog.Reset(h.timeLimits.download)
		n, err := io.CopyN(io.Discard, content, 32<<10)
		size += n
		if errors.Is(err, io.EOF) {
			return &size, nil
		} else if err != nil {
			return nil, transientError{error: fmt.Errorf("the transfer broke off: %w", err)}
		}
	}
	return nil, fmt.Errorf("the file is larger than the limit of %s", FormatBytes(maxFileBytes))
}

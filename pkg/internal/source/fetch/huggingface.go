package fetch

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
)

const (
	defaultHuggingFaceEndpoint = "https://huggingface.co"
	maxRedirects               = 10
)

// huggingFace is a repository on Hugging Face, or on a mirror of it.
//
// A mirror is built for Hugging Face's own client, so this asks what that client asks, in the same order:
// the revision's commit, the list of files, and for each file a HEAD and then its content.
type huggingFace struct {
	// endpoint has no user. credentials has that.
	endpoint    *url.URL
	credentials hfCredentials
	// repository begins with "datasets/" or the like, unless it is a model.
	repository string
	readings   []uri.Reading
	// pinned is the commit of an earlier fetch, or empty.
	pinned     string
	timeLimits timeouts
	// client follows every redirect, and resolver stops before the one to a file's storage.
	client, resolver *http.Client

	version sharedCall[hfVersion]
	listing sharedCall[hfListing]
	// files has an *hfFile for each name.
	files sync.Map
}

func newHuggingFace(from uri.URI, opts Options) (Source, error) {
	address := strings.TrimRight(cmp.Or(strings.TrimSpace(os.Getenv("HF_ENDPOINT")), defaultHuggingFaceEndpoint), "/")
	endpoint, err := url.Parse(address)
	if err != nil || !isURL(address, "http", "https") || endpoint.RawQuery != "" || endpoint.Fragment != "" {
		return nil, errors.New("HF_ENDPOINT is not a URL such as https://hub.example.com")
	}
	transport, err := opts.newTransport()
	if err != nil {
		return nil, err
	}
	h := &huggingFace{endpoint: endpoint, repository: from.Location}
	h.readings, h.pinned = from.Readings()
	if h.credentials, err = findHFCredentials(endpoint.User); err != nil {
		return nil, err
	}
	endpoint.User = nil
	if h.timeLimits, err = huggingFaceTimeouts(); err != nil {
		return nil, err
	}
	transport = h.authorize(transport)
	h.client = &http.Client{Transport: transport}
	h.resolver = &http.Client{Transport: transport, CheckRedirect: stopBeforeStorage}
	return h, nil
}

func (h *huggingFace) timeouts() timeouts { return h.timeLimits }

func (h *huggingFace) fileURL(revision, path string) string {
	return h.endpoint.String() + "/" + h.repository + "/resolve/" + url.PathEscape(revision) + "/" + escapePath(path)
}

var otherThanModel = regexp.MustCompile(`^(datasets|spaces|kernels)/`)

func (h *huggingFace) apiURL(route, revision string) string {
	repository := h.repository
	if !otherThanModel.MatchString(repository) {
		repository = "models/" + repository
	}
	return h.endpoint.String() + "/api/" + repository + "/" + route + "/" + url.PathEscape(revision)
}

// withMetadataTimeout bounds one request whose answer is small.
func (h *huggingFace) withMetadataTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, h.timeLimits.metadata, errStalled)
}

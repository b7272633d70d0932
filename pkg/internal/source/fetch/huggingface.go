package fetch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
)

const (
	defaultHuggingFaceEndpoint = "https://huggingface.co"
	// maxListBytes limits one page of a list, and maxListed a whole list. A signature holds no more files than that.
	maxListBytes = 32 << 20
	maxListed    = 200_000
	maxRedirects = 10
)

var (
	commitHash = regexp.MustCompile(`^[0-9a-f]{40,64}$`)
	nextLink   = regexp.MustCompile(`<([^>]*)>\s*;\s*rel="next"`)
)

// huggingFace is a repository on the Hugging Face Hub.
type huggingFace struct {
	endpoint             *url.URL
	repository, revision string
	hasToken             bool
	timeLimits           timeouts
	// client follows every redirect, and onEndpoint only those that stay on the endpoint.
	client, onEndpoint *http.Client

	// pinning is held during the first request, whose answer sets commit.
	pinning sync.Mutex
	commit  string
	// addresses has the signed address of each file that lies on another host. Reusing it spares Hugging Face's rate limit.
	addresses sync.Map
}

func newHuggingFace(from uri.URI, opts Options) (Source, error) {
	endpoint, err := url.Parse(strings.TrimSuffix(cmp.Or(os.Getenv("HF_ENDPOINT"), defaultHuggingFaceEndpoint), "/"))
	if err != nil || endpoint.Host == "" || endpoint.RawQuery != "" {
		return nil, errors.New("HF_ENDPOINT is not a URL such as https://hub.example.com")
	}
	transport, err := opts.newTransport()
	if err != nil {
		return nil, err
	}
	token := huggingFaceToken()
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("HF_TOKEN, or the file that `hf auth login` writes, has a character that no token has; give only the token")
	}
	h := &huggingFace{endpoint: endpoint, repository: from.Location, revision: from.Path, hasToken: token != ""}
	if h.timeLimits, err = huggingFaceTimeouts(); err != nil {
		return nil, err
	}
	// The token is added for each hop. net/http itself would also pass it on to a subdomain, or to another port.
	withToken := roundTripper(func(r *http.Request) (*http.Response, error) {
		if h.hasToken && h.isOnEndpoint(r.URL) {
			r = r.Clone(r.Context())
			r.Header.Set("Authorization", "Bearer "+token)
		}
		return transport.RoundTrip(r)
	})
	h.client = &http.Client{Transport: withToken}
	h.onEndpoint = &http.Client{Transport: withToken, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if !h.isOnEndpoint(next.URL) {
			return http.ErrUseLastResponse
		} else if len(earlier) == maxRedirects {
			return errors.New("too many redirects")
		}
		return nil
	}}
	return h, nil
}

// huggingFaceToken looks where Hugging Face's own client does.
func huggingFaceToken() string {
	if token := strings.TrimSpace(os.Getenv("HF_TOKEN")); token != "" {
		return token
	}
	home, _ := os.UserHomeDir() // Without a home there is no file.
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache"))
	token, _ := os.ReadFile(cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(cmp.Or(os.Getenv("HF_HOME"), filepath.Join(cache, "huggingface")), "token")))
	return DecodeText(token)
}

func (h *huggingFace) isOnEndpoint(u *url.URL) bool {
	return u.Scheme == h.endpoint.Scheme && u.Host == h.endpoint.Host
}

func (h *huggingFace) timeouts() timeouts { return h.timeLimits }

func (h *huggingFace) Version() string {
	h.pinning.Lock()
	defer h.pinning.Unlock()
	return h.commit
}

// pinned returns the commit or, before the first answer, the revision.
func (h *huggingFace) pinned() string { return cmp.Or(h.Version(), h.revision) }

func (h *huggingFace) fileURL(revision, name string) string {
	return fmt.Sprintf("%s/%s/resolve/%s/%s", h.endpoint, h.repository, url.PathEscape(revision), escapePath(name))
}

func (h *huggingFace) Size(ctx context.Context, name string) (int64, error) {
	h.pinning.Lock()
	commit := h.commit
	if commit == "" {
		defer h.pinning.Unlock()
	} else {
		h.pinning.Unlock()
	}
	response, err := send(ctx, h.onEndpoint, http.MethodHead, h.fileURL(cmp.Or(commit, h.revision), name), "")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return 0, h.explain(response)
	}
	if commit == "" {
		commit = headerOfAnyHop(response, "X-Repo-Commit")
		if !commitHash.MatchString(commit) {
			return 0, errors.New("the answer names no commit, so it is not from Hugging Face or a mirror of it; check HF_ENDPOINT")
		}
		h.commit = commit
	}
	announced := headerOfAnyHop(response, "X-Linked-Size")
	if address, err := response.Location(); err == nil {
		h.addresses.Store(name, address.String())
	} else {
		announced = cmp.Or(announced, response.Header.Get("Content-Length"))
	}
	size, err := strconv.ParseUint(announced, 10, 62)
	if err != nil {
		return 0, errors.New("the answer from Hugging Face does not say how large the file is")
	}
	return int64(size), nil
}

// headerOfAnyHop also looks in the redirects that have led to the response.
func headerOfAnyHop(response *http.Response, key string) string {
	for ; response != nil; response = response.Request.Response {
		if value := response.Header.Get(key); value != "" {
			return value
		}
	}
	return ""
}

func (h *huggingFace) Read(ctx context.Context, name string, start, end int64) (Reply, error) {
	if address, known := h.addresses.Load(name); known {
		response, err := send(ctx, h.client, http.MethodGet, address.(string), byteRange(start, end))
		if err != nil {
			return Reply{}, err
		}
		reply, err := replyOf(response, h.explain)
		if err == nil || errors.As(err, new(transientError)) {
			return reply, err
		}
		h.addresses.CompareAndDelete(name, address) // It has expired, so Hugging Face is asked for another.
	}
	response, err := send(ctx, h.client, http.MethodGet, h.fileURL(h.pinned(), name), byteRange(start, end))
	if err != nil {
		return Reply{}, err
	}
	reply, err := replyOf(response, h.explain)
	switch {
	case h.isOnEndpoint(response.Request.URL):
	case err == nil:
		h.addresses.Store(name, response.Request.URL.String())
	case !errors.As(err, new(transientError)):
		err = transientError{error: err} // An address can expire before its first use.
	}
	return reply, err
}

// List reads the list twice. The first gives the name of a file, and that file gives the commit that the second is of.
func (h *huggingFace) List(ctx context.Context) ([]File, error) {
	files, err := h.list(ctx, h.pinned())
	if err != nil || len(files) == 0 {
		return nil, err
	}
	if _, err := h.Size(ctx, files[0].Name); err != nil {
		return nil, err
	}
	return h.list(ctx, h.pinned())
}

func (h *huggingFace) list(ctx context.Context, revision string) (files []File, err error) {
	next := fmt.Sprintf("%s/api/models/%s/tree/%s?recursive=true", h.endpoint, h.repository, url.PathEscape(revision))
	for entries := 0; next != ""; {
		var page []huggingFaceEntry
		if page, next, err = h.listPage(ctx, next); err != nil {
			return nil, err
		}
		// A page counts too, so that endless empty pages reach the limit.
		entries += len(page) + 1
		if entries > 2*maxListed {
			return nil, fmt.Errorf("the repository has more files than the limit of %d", maxListed)
		}
		for _, entry := range page {
			if entry.Type == "file" && entry.Size >= 0 {
				files = append(files, File{Name: entry.Path, Size: entry.Size})
			}
		}
	}
	return files, nil
}

type huggingFaceEntry struct {
	Type, Path string
	Size       int64
}

func (h *huggingFace) listPage(ctx context.Context, address string) (page []huggingFaceEntry, next string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, h.timeLimits.metadata, errStalled)
	defer cancel()
	response, err := send(ctx, h.client, http.MethodGet, address, "")
	if err != nil {
		return nil, "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, "", h.explain(response)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxListBytes)).Decode(&page); err != nil {
		return nil, "", transientError{error: fmt.Errorf("the list of files from Hugging Face is malformed: %w", err)}
	}
	if link := nextLink.FindStringSubmatch(response.Header.Get("Link")); link != nil {
		following, err := response.Request.URL.Parse(link[1])
		if err != nil {
			return nil, "", errors.New("the link to the next page of files from Hugging Face is malformed")
		}
		next = following.String()
	}
	return page, next, nil
}

func (h *huggingFace) explain(response *http.Response) error {
	remedy := "give a token that may read it as HF_TOKEN"
	if h.hasToken {
		remedy = "check that HF_TOKEN is valid and may read it"
	}
	switch code := response.Header.Get("X-Error-Code"); {
	case !h.isOnEndpoint(response.Request.URL):
	case code == "GatedRepo":
		return fmt.Errorf("the repository is gated; request access on its page on Hugging Face, and %s", remedy)
	case code == "RevisionNotFound":
		return fmt.Errorf("the repository has no revision %q; correct the branch, tag or commit after the @", h.revision)
	case code == "EntryNotFound":
		return ErrNoSuchFile
	case code == "RepoNotFound", response.StatusCode == http.StatusUnauthorized, response.StatusCode == http.StatusForbidden:
		return fmt.Errorf("the repository does not exist, or is private; correct its name, or %s", remedy)
	}
	return statusError(response.StatusCode, response.Header)
}

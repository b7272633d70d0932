// Package source starts the stores that models are fetched from: a real S3 server, a real registry, and a stand-in for Hugging Face.
package source

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The stand-in has one repository, and one token that may read it.
const (
	HFRepository = "example/llm"
	HFToken      = "hf_thetokenofthetests"
)

const (
	// largeFile is the size from which Hugging Face sends a client to its storage, as it does for a file in LFS.
	largeFile = 1024
	pageSize  = 2
)

// HuggingFace is a stand-in for Hugging Face. Its storage is on another port of the same host, at addresses that are signed.
type HuggingFace struct {
	URL, StorageURL string
	// Gated makes the stand-in refuse the right token too.
	Gated atomic.Bool
	// Rate limits each response of the storage to so many bytes a second, unless it is 0.
	Rate atomic.Int64
	// Requests counts those to both servers, Resolves those for a file's address, and Sent the bytes that the storage has sent.
	Requests, Resolves, Sent atomic.Int64
	// TokenLeaked is set if the storage, or a server behind a mirror, has seen an Authorization header.
	TokenLeaked atomic.Bool

	// signature is what a valid address of the storage has in its query.
	signature atomic.Int64
	intercept atomic.Pointer[Interceptor]
	// commits has each revision's commit, and folders has each commit's files.
	commits, folders sync.Map
	// hashes has the SHA-256 of each state of a file that has been listed.
	hashes sync.Map
}

// Interceptor sees each request to the storage that has a valid address. It answers itself, or calls serve.
type Interceptor func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc)

// NewHuggingFace starts the stand-in on an IP address, until the test ends.
func NewHuggingFace(tb testing.TB, ip string) *HuggingFace {
	tb.Helper()
	h, hf, storage := &HuggingFace{}, http.NewServeMux(), http.NewServeMux()
	hf.HandleFunc("GET /{owner}/{name}/resolve/{revision}/{file...}", h.inRepository(h.resolve))
	api := http.NewServeMux()
	api.HandleFunc("GET /api/resolve-cache/models/{owner}/{name}/{revision}/{file...}", h.inRepository(serveSmall))
	api.HandleFunc("GET /api/models/{owner}/{name}/revision/{revision}", h.inRepository(h.describe))
	api.HandleFunc("GET /api/models/{owner}/{name}/tree/{revision}", h.inRepository(h.tree))
	both := http.NewServeMux()
	both.Handle("/", hf)
	both.Handle("/api/", api)
	storage.HandleFunc("GET /{commit}/{file...}", h.serveLarge)
	h.URL, h.StorageURL = h.listen(tb, ip, both), h.listen(tb, ip, storage)
	return h
}

func (h *HuggingFace) listen(tb testing.TB, ip string, handler http.Handler) string {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", net.JoinHostPort(ip, "0"))
	require.NoError(tb, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.Requests.Add(1)
		handler.ServeHTTP(w, r)
	})}}
	server.Start()
	tb.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// Commit returns the commit that a branch or a tag points at.
func (h *HuggingFace) Commit(revision string) string {
	commit, _ := h.commits.Load(revision)
	return commit.(string)
}

// Publish points a branch or a tag at a new commit, whose files are those of a folder.
func (h *HuggingFace) Publish(revision, dir string) {
	commit := fmt.Sprintf("%x", sha256.Sum256([]byte(dir)))[:40]
	h.folders.Store(commit, dir)
	h.commits.Store(commit, commit)
	h.commits.Store(revision, commit)
}

// Expire makes every address of the storage that has been handed out invalid.
func (h *HuggingFace) Expire() { h.signature.Add(1) }

// Intercept replaces the interceptor. nil removes it.
func (h *HuggingFace) Intercept(intercept Interceptor) { h.intercept.Store(&intercept) }

// Env returns the variables that lead a client to Hugging Face.
func (h *HuggingFace) Env() map[string]string {
	return map[string]string{"HF_ENDPOINT": h.URL, "HF_TOKEN": HFToken}
}

type commitHandler func(w http.ResponseWriter, r *http.Request, commit, dir string)

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Error-Code", code)
	w.WriteHeader(status)
}

func (h *HuggingFace) inRepository(next commitHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		commit, known := h.commits.Load(r.PathValue("revision"))
		switch {
		case r.Header.Get("Authorization") == "":
			w.WriteHeader(http.StatusUnauthorized)
		case r.Header.Get("Authorization") != "Bearer "+HFToken:
			w.Header().Set("X-Error-Message", "Invalid credentials in Authorization header")
			w.WriteHeader(http.StatusUnauthorized)
		case r.PathValue("owner")+"/"+r.PathValue("name") != HFRepository:
			refuse(w, http.StatusNotFound, "RepoNotFound")
		case h.Gated.Load():
			refuse(w, http.StatusForbidden, "GatedRepo")
		case !known:
			refuse(w, http.StatusNotFound, "RevisionNotFound")
		default:
			dir, _ := h.folders.Load(commit)
			w.Header().Set("X-Repo-Commit", commit.(string))
			next(w, r, commit.(string), dir.(string))
		}
	}
}

func etag(commit, file string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(commit+file))) }

func (h *HuggingFace) resolve(w http.ResponseWriter, r *http.Request, commit, dir string) {
	h.Resolves.Add(1)
	file := r.PathValue("file")
	path := (&url.URL{Path: "/" + commit + "/" + file}).EscapedPath()
	switch info, err := os.Stat(filepath.Join(dir, file)); {
	case err != nil || info.IsDir():
		refuse(w, http.StatusNotFound, "EntryNotFound")
	case info.Size() < largeFile:
		http.Redirect(w, r, "/api/resolve-cache/models/"+HFRepository+path, http.StatusTemporaryRedirect)
	default:
		w.Header().Set("X-Linked-Size", strconv.FormatInt(info.Size(), 10))
		w.Header().Set("X-Linked-Etag", strconv.Quote(etag(commit, file)))
		// An address that was asked for with a range is signed for that range alone.
		query := url.Values{"Signature": {fmt.Sprint("signed-", h.signature.Load())}, "Range": r.Header.Values("Range")}
		http.Redirect(w, r, h.StorageURL+path+"?"+query.Encode(), http.StatusFound)
	}
}

func serveSmall(w http.ResponseWriter, r *http.Request, commit, dir string) {
	w.Header().Set("ETag", strconv.Quote(etag(commit, r.PathValue("file"))))
	serveFile(w, r, filepath.Join(dir, r.PathValue("file")))
}

func serveFile(w http.ResponseWriter, r *http.Request, path string) {
	f, err := os.Open(path)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	defer f.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, f)
}

func (h *HuggingFace) serveLarge(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "" {
		h.TokenLeaked.Store(true)
	}
	dir, known := h.folders.Load(r.PathValue("commit"))
	query := r.URL.Query()
	isForOtherRange := query.Has("Range") && query.Get("Range") != r.Header.Get("Range")
	if !known || isForOtherRange || query.Get("Signature") != fmt.Sprint("signed-", h.signature.Load()) {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	serve := func(w http.ResponseWriter, r *http.Request) {
		serveFile(&metered{ResponseWriter: w, hf: h, due: time.Now()}, r, filepath.Join(dir.(string), r.PathValue("file")))
	}
	if intercept := h.intercept.Load(); intercept != nil && *intercept != nil {
		(*intercept)(w, r, serve)
	} else {
		serve(w, r)
	}
}

// metered counts the bytes of a response, and holds it to the stand-in's rate.
type metered struct {
	http.ResponseWriter
	hf *HuggingFace
	// due is when the bytes so far may have been sent.
	due time.Time
}

func (m *metered) Write(p []byte) (int, error) {
	if rate := m.hf.Rate.Load(); rate > 0 {
		m.due = m.due.Add(time.Duration(int64(len(p)) * int64(time.Second) / rate))
		if ahead := time.Until(m.due); ahead > 10*time.Millisecond {
			<-time.After(ahead)
		}
	}
	n, err := m.ResponseWriter.Write(p)
	m.hf.Sent.Add(int64(n))
	return n, err
}

package source

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
)

type listed struct {
	name string
	fs.FileInfo
}

func entriesOf(dir string) (entries []listed) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if info, statErr := os.Stat(filepath.Join(dir, name)); statErr == nil && name != "." {
			entries = append(entries, listed{name, info})
		}
		return err
	})
	return entries
}

// hash reads a file again only if a test has changed it.
func (h *HuggingFace) hash(dir string, file listed) string {
	state := fmt.Sprint(dir, "/", file.name, " ", file.Size(), " ", file.ModTime().UnixNano())
	if known, ok := h.hashes.Load(state); ok {
		return known.(string)
	}
	hash := sha256.New()
	if f, err := os.Open(filepath.Join(dir, file.name)); err == nil {
		defer f.Close()
		_, _ = io.Copy(hash, f) // A wrong hash fails the test.
	}
	sum := hex.EncodeToString(hash.Sum(nil))
	h.hashes.Store(state, sum)
	return sum
}

// withBlob adds what is known of a file's content. The two lists have other keys for the blob's id and for the hash.
func (h *HuggingFace) withBlob(entry map[string]any, dir string, file listed, blobKey, hashKey string) map[string]any {
	hash := h.hash(dir, file)
	entry[blobKey], entry["size"] = etag("blob", hash)[:40], file.Size()
	if file.Size() >= largeFile {
		entry["lfs"] = map[string]any{hashKey: hash, "size": file.Size(), "pointerSize": 134}
	}
	return entry
}

func (h *HuggingFace) describe(w http.ResponseWriter, r *http.Request, commit, dir string) {
	var siblings []map[string]any
	for _, file := range entriesOf(dir) {
		switch sibling := (map[string]any{"rfilename": file.name}); {
		case file.IsDir():
		case r.URL.Query().Has("blobs"):
			siblings = append(siblings, h.withBlob(sibling, dir, file, "blobId", "sha256"))
		default:
			siblings = append(siblings, sibling)
		}
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"id": HFRepository, "sha": commit, "siblings": siblings})
}

func (h *HuggingFace) tree(w http.ResponseWriter, r *http.Request, commit, dir string) {
	first, _ := strconv.Atoi(r.URL.Query().Get("cursor"))
	entries := entriesOf(dir)[first:]
	if len(entries) > pageSize {
		w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?recursive=true&cursor=%d>; rel="next"`, r.Host, r.URL.EscapedPath(), first+pageSize))
	}
	page := []map[string]any{}
	for _, entry := range entries[:min(len(entries), pageSize)] {
		if entry.IsDir() {
			page = append(page, map[string]any{"type": "directory", "path": entry.name, "oid": etag(commit, entry.name)[:40], "size": 0})
		} else {
			page = append(page, h.withBlob(map[string]any{"type": "file", "path": entry.name}, dir, entry, "oid", "oid"))
		}
	}
	_ = json.NewEncoder(w).Encode(page)
}

package fetch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

const (
	// maxListBytes limits one page of a list, and maxListed a whole list. A signature holds no more files than that.
	maxListBytes = 32 << 20
	maxListed    = 200_000
	// A pointer of Git LFS has between so many bytes, by the number of digits in the file's size.
	shortestLFSPointer, longestLFSPointer = 126, 139
)

var (
	nextLink  = regexp.MustCompile(`<([^>]*)>[^<]*;\s*rel="?next\b`)
	lfsSHA256 = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)
)

// hfEntry is a file or a folder, in the tree or in a revision's description. The two have other names for the same things.
type hfEntry struct {
	Type            string
	Path, RFilename string
	OID, BlobID     string
	Size            *int64
	LFS             *struct {
		OID, SHA256 string
		Size        int64
	}
}

func (e hfEntry) name() string { return cmp.Or(e.Path, e.RFilename) }
func (e hfEntry) isFile() bool { return e.Type == "file" || e.RFilename != "" }

// file has unknownSize if the list cannot be believed. Hugging Face's own client does not use the sizes,
// so a mirror can leave them out, give 0, or give the size of the pointer that stands for a large file in Git.
func (e hfEntry) file(commit string) File {
	file := File{Name: e.name(), Size: unknownSize, Tag: commit}
	if oid := cmp.Or(e.OID, e.BlobID); commitHash.MatchString(oid) {
		file.Tag = oid
	}
	// A gated repository has asterisks in place of the hash.
	if e.LFS != nil && lfsSHA256.MatchString(cmp.Or(e.LFS.SHA256, e.LFS.OID)) {
		file.SHA256 = strings.ToLower(cmp.Or(e.LFS.SHA256, e.LFS.OID))
	}
	switch {
	case e.LFS != nil && e.LFS.Size > 0:
		file.Size = e.LFS.Size
	case e.Size != nil && *e.Size > 0 && (*e.Size < shortestLFSPointer || *e.Size > longestLFSPointer):
		file.Size = *e.Size
	}
	return file
}

// hfListing has the files of the version's folder by name.
type hfListing map[string]File

func (l hfListing) sizeOf(name string) int64 {
	if file, ok := l[name]; ok {
		return file.Size
	}
	return unknownSize
}

func (h *huggingFace) List(ctx context.Context) ([]File, error) {
	version, err := h.settle(ctx, "")
	if err != nil {
		return nil, err
	}
	listing, err := h.list(ctx, version)
	if err != nil {
		return nil, err
	}
	files := slices.SortedFunc(maps.Values(*listing), func(a, b File) int { return strings.Compare(a.Name, b.Name) })
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(connections)
	for i, file := range files {
		if file.Size == unknownSize {
			group.Go(func() (err error) {
				if files[i].Size, err = retry(ctx, func(ctx context.Context) (int64, error) { return h.Size(ctx, file.Name) }); err != nil {
					return fmt.Errorf("asking for the size of %.200q: %w", file.Name, err)
				}
				return nil
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return files, nil
}

func (h *huggingFace) list(ctx context.Context, version *hfVersion) (*hfListing, error) {
	return h.listing.get(ctx, func(ctx context.Context) (*hfListing, error) {
		entries, err := h.readEntries(ctx, version.revision)
		if err != nil {
			return nil, err
		}
		return listingOf(entries, version)
	})
}

func listingOf(entries []hfEntry, version *hfVersion) (*hfListing, error) {
	listing := hfListing{}
	for _, entry := range entries {
		file := entry.file(version.commit)
		name, isInFolder := strings.CutPrefix(file.Name, version.folder)
		switch {
		case !entry.isFile():
		case !fs.ValidPath(file.Name) || file.Name == ".":
			return nil, fmt.Errorf("the source lists a file named %.200q, which is not a path inside the model", file.Name)
		case file.Name+"/" == version.folder:
			return nil, fmt.Errorf("%.200q is a file, and a source is a folder; end the URI before it, and choose the file with include", file.Name)
		case isInFolder:
			file.Name = name
			listing[name] = file
		}
	}
	if len(listing) == 0 && version.folder != "" {
		return nil, fmt.Errorf("the revision has no folder %q; correct what follows the @", version.folder)
	}
	return &listing, nil
}

// readEntries falls back on the revision's description, which is all that a mirror built for older clients has.
// The tree comes first because the description leaves out files of a very large repository.
func (h *huggingFace) readEntries(ctx context.Context, revision string) ([]hfEntry, error) {
	entries, err := h.readTree(ctx, revision)
	if err == nil && hasEmptyFolder(entries) {
		err = errors.New("the mirror lists folders without their files, so it may drop the query of a request; have it pass that on")
	} else if err == nil || errors.As(err, new(transientError)) || !mayAnswerElsewhere(err) {
		return entries, err
	}
	var described struct{ Siblings []hfEntry }
	_, describeErr := h.getJSON(ctx, h.apiURL("revision", revision)+"?blobs=true", &described)
	switch {
	case len(described.Siblings) > maxListed:
		return nil, errTooManyHFFiles
	case describeErr == nil && len(described.Siblings) > 0:
		return described.Siblings, nil
	case !errors.Is(err, ErrNoSuchFile):
		return nil, err
	case describeErr == nil, errors.Is(describeErr, ErrNoSuchFile):
		return nil, h.notFoundError()
	}
	return nil, describeErr
}

// hasEmptyFolder is true only of a list that is incomplete, since Git has no empty folders.
func hasEmptyFolder(entries []hfEntry) bool {
	filled := map[string]bool{}
	for _, entry := range entries {
		filled[path.Dir(entry.name())] = true
	}
	return slices.ContainsFunc(entries, func(e hfEntry) bool { return e.Type == "directory" && !filled[e.name()] })
}

var errTooManyHFFiles = fmt.Errorf("the repository has more files than the limit of %d", maxListed)

// hfPage is a page of the tree. next is nil on the last one.
type hfPage struct {
	entries []hfEntry
	next    *url.URL
}

func (h *huggingFace) readTree(ctx context.Context, revision string) ([]hfEntry, error) {
	tree := h.apiURL("tree", revision)
	page, err := h.readPage(ctx, tree+"?recursive=true&expand=false")
	var entries []hfEntry
	for pages := 1; err == nil; pages++ {
		entries = append(entries, page.entries...)
		// A page counts too, so that endless empty pages reach the limit.
		if len(entries)+pages > 2*maxListed {
			return nil, errTooManyHFFiles
		} else if page.next == nil {
			return entries, nil
		}
		page, err = h.readNextPage(ctx, tree, page.next, entries)
	}
	return nil, err
}

// readNextPage first asks the endpoint with the link's query. A mirror may pass on a link
// to Hugging Face itself, which the network may not allow, and which does not get the token.
func (h *huggingFace) readNextPage(ctx context.Context, tree string, link *url.URL, earlier []hfEntry) (page hfPage, err error) {
	for _, address := range slices.Compact([]string{tree + "?" + link.RawQuery, link.String()}) {
		page, err = h.readPage(ctx, address)
		if err == nil && len(page.entries) > 0 && len(earlier) > 0 && page.entries[0].name() == earlier[0].name() {
			err = errors.New("the list of files repeats its first page; the mirror must pass on the query of a request")
		}
		if err == nil || errors.As(err, new(transientError)) {
			break
		}
	}
	return page, err
}

func (h *huggingFace) readPage(ctx context.Context, address string) (page hfPage, err error) {
	page.next, err = h.getJSON(ctx, address, &page.entries)
	return page, err
}

// getJSON decodes an answer of the API, and returns its link to a next page, if it has one.
func (h *huggingFace) getJSON(ctx context.Context, address string, into any) (next *url.URL, err error) {
	ctx, cancel := h.withMetadataTimeout(ctx)
	defer cancel()
	response, err := h.send(ctx, h.client, http.MethodGet, address, "")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, h.explain(response)
	}
	content, err := decompress(response)
	if err != nil {
		return nil, err
	}
	switch err := json.NewDecoder(io.LimitReader(content, maxListBytes)).Decode(into); {
	case errors.As(err, new(*json.SyntaxError)), errors.As(err, new(*json.UnmarshalTypeError)):
		return nil, errors.New("the answer is not from the API of Hugging Face or of a mirror, and may be a login page; check HF_ENDPOINT")
	case err != nil:
		return nil, transientError{error: fmt.Errorf("the answer of the API broke off: %w", err)}
	}
	link := nextLink.FindStringSubmatch(strings.Join(response.Header.Values("Link"), ","))
	if link == nil {
		return nil, nil
	}
	if next, err = response.Request.URL.Parse(link[1]); err != nil {
		return nil, errors.New("the link to the next page of files is malformed")
	}
	return next, nil
}

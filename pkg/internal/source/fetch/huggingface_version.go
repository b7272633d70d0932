package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
)

var commitHash = regexp.MustCompile(`^[0-9a-f]{40,64}$`)

// hfVersion is what the URI has turned out to mean.
type hfVersion struct {
	commit string
	// revision is what requests name. It is the commit, unless the mirror has its files only under the branch.
	revision string
	// folder is empty or ends in a slash.
	folder string
}

func (h *huggingFace) Version() string {
	if version := h.version.peek(); version != nil {
		return version.commit
	}
	return ""
}

// settle finds the version once. name is a file that the source should have, or empty.
func (h *huggingFace) settle(ctx context.Context, name string) (*hfVersion, error) {
	return h.version.get(ctx, func(ctx context.Context) (*hfVersion, error) {
		if h.pinned == "" {
			return h.currentVersion(ctx, name)
		}
		folder, err := h.pinnedFolder(ctx, name)
		if err != nil {
			return nil, err
		}
		return &hfVersion{commit: h.pinned, revision: h.pinned, folder: folder}, nil
	})
}

// pinnedFolder finds out again what "@a/b" means, since a pin has only the commit.
func (h *huggingFace) pinnedFolder(ctx context.Context, name string) (string, error) {
	folder := h.readings[len(h.readings)-1].Folder
	if len(h.readings) == 1 {
		return folder, nil
	}
	switch current, err := h.currentVersion(ctx, name); {
	case err == nil:
		return current.folder, nil
	case errors.As(err, new(transientError)):
		return "", err
	}
	// The branch or the tag is gone, so only the commit can tell.
	entries, err := h.readEntries(ctx, h.pinned)
	if slices.ContainsFunc(entries, func(e hfEntry) bool { return strings.HasPrefix(e.name(), folder) }) {
		return folder, nil
	}
	return "", err
}

func (h *huggingFace) currentVersion(ctx context.Context, name string) (*hfVersion, error) {
	version, apiErr := h.firstReading(func(reading uri.Reading) (*hfVersion, error) { return h.versionFromAPI(ctx, reading) })
	if apiErr == nil || !mayAnswerElsewhere(apiErr) {
		return version, apiErr
	}
	version, err := h.firstReading(func(reading uri.Reading) (*hfVersion, error) { return h.versionFromFile(ctx, reading, name) })
	switch {
	case err == nil:
		return version, nil
	case errors.As(apiErr, new(transientError)):
		return nil, apiErr
	case errors.Is(err, ErrNoSuchFile):
		return nil, h.notFoundError()
	}
	return nil, err
}

// firstReading returns the version of the first reading that the source has.
func (h *huggingFace) firstReading(find func(uri.Reading) (*hfVersion, error)) (version *hfVersion, err error) {
	for _, reading := range h.readings {
		version, err = find(reading)
		if !errors.Is(err, errNoRevision) && !errors.Is(err, ErrNoSuchFile) {
			break
		}
	}
	return version, err
}

func (h *huggingFace) versionFromAPI(ctx context.Context, reading uri.Reading) (*hfVersion, error) {
	described := struct{ SHA string }{reading.Revision}
	if !commitHash.MatchString(reading.Revision) {
		described.SHA = ""
		if _, err := h.getJSON(ctx, h.apiURL("revision", reading.Revision), &described); err != nil {
			return nil, err
		}
	}
	if !commitHash.MatchString(described.SHA) {
		return nil, errNoCommit
	}
	return &hfVersion{commit: described.SHA, revision: described.SHA, folder: reading.Folder}, nil
}

// versionFromFile is for a mirror that does not describe revisions. The answer for a file names the commit, even if the file is missing.
func (h *huggingFace) versionFromFile(ctx context.Context, reading uri.Reading, name string) (*hfVersion, error) {
	path := reading.Folder + name
	if name == "" {
		entries, err := h.readTree(ctx, reading.Revision)
		if err != nil {
			return nil, err
		}
		first := slices.IndexFunc(entries, hfEntry.isFile)
		if first < 0 {
			return nil, errors.New("the repository has no files at that revision")
		}
		path = entries[first].name()
	}
	found, err := h.resolve(ctx, h.fileURL(reading.Revision, path))
	if !commitHash.MatchString(found.commit) {
		return nil, cmp.Or(err, errNoCommit)
	}
	version := &hfVersion{commit: found.commit, revision: found.commit, folder: reading.Folder}
	if err != nil {
		return version, nil //nolint:nilerr // The caller asks for the file again, and gets the error then.
	}
	switch _, err := h.resolve(ctx, h.fileURL(found.commit, path)); {
	case errors.Is(err, ErrNoSuchFile), errors.Is(err, errNoRevision):
		version.revision = reading.Revision
	case err != nil:
		return nil, err
	}
	return version, nil
}

// checkUnmoved keeps the files of two commits apart, on a mirror that is asked for a branch.
func (v *hfVersion) checkUnmoved(commit string) error {
	if v.revision == v.commit || commit == "" || commit == v.commit {
		return nil
	}
	return fmt.Errorf("the revision %q has moved during the download, and the mirror serves no earlier commit; try again", v.revision)
}

func commitOf(response *http.Response) string { return headerOfAnyHop(response, "X-Repo-Commit") }

// headerOfAnyHop also looks in the redirects that have led to the response.
func headerOfAnyHop(response *http.Response, key string) string {
	for ; response != nil; response = response.Request.Response {
		if value := response.Header.Get(key); value != "" {
			return value
		}
	}
	return ""
}

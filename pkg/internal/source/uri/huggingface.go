package uri

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	// huggingFaceKind matches what may come before the owner.
	huggingFaceKind = regexp.MustCompile(`^(model|dataset|space|kernel|bucket)(s?)/[^/@:]+/`)
	// huggingFaceName has three groups: the repository, what follows an "@" or KServe's ":", and a folder of the default branch.
	huggingFaceName = regexp.MustCompile(`^(\w[\w.-]*/\w[\w.-]*)(?:[@:]([^\s@?#:]+)|/([^\s@?#:]+))?$`)
	// huggingFacePage matches the page of a repository or of a folder in it. An address with /resolve/ is a folder on a web server.
	huggingFacePage = regexp.MustCompile(`^https://(?:huggingface\.co|hf\.co)/((?:datasets/|spaces/)?[\w.-]+/[\w.-]+)(?:/tree/(.+)|/)?$`)
	pageRoute       = regexp.MustCompile(`^(tree|blob|resolve)/`)
	// wholeRevision matches a revision that cannot go on after a slash: a commit, one of Hugging Face's own refs, or one with an escaped slash.
	wholeRevision = regexp.MustCompile(`^([0-9a-f]{40,64}|refs/pr/[0-9]+|refs/convert/[\w.-]+|[^/]*%2[Ff][^/]*)(?:/(.*))?$`)
)

var errHuggingFaceForm = errors.New("the URI must be like hf://owner/repository, hf://owner/repository@revision or hf://owner/repository@revision/folder")

// fromHuggingFacePage spells the address of a page on Hugging Face with hf://. It returns any other text as it is.
func fromHuggingFacePage(text string) string {
	match := huggingFacePage.FindStringSubmatch(text)
	if match == nil {
		return text
	}
	return "hf://" + match[1] + "@" + cmp.Or(match[2], "main")
}

// parseHuggingFace returns the repository as it is in a file's address, and the revision with any folder after it.
func parseHuggingFace(text string) (repository, revision string, err error) {
	text = strings.TrimSuffix(text, "/")
	prefix := ""
	if kind := huggingFaceKind.FindStringSubmatch(text); kind != nil {
		switch {
		case kind[1] == "bucket":
			return "", "", errors.New("a bucket on Hugging Face is not supported; upload the model to a repository, and name it like hf://owner/repository")
		case kind[2] == "":
			return "", "", errors.New("the URI must begin with the plural, hf://" + kind[1] + "s/")
		case kind[1] != "model":
			prefix = kind[1] + "s/"
		}
		_, text, _ = strings.Cut(text, "/")
	}
	match := huggingFaceName.FindStringSubmatch(text)
	switch {
	case !strings.Contains(text, "/"):
		return "", "", errors.New("the URI must be like hf://owner/repository; a model's page shows its owner, as in openai-community/gpt2")
	case match == nil || pageRoute.MatchString(match[3]):
		return "", "", errHuggingFaceForm
	}
	revision = cmp.Or(match[2], strings.TrimSuffix("main/"+match[3], "/"))
	if plain := unescape(revision); !fs.ValidPath(plain) || plain == "." || unprintable.MatchString(plain) {
		return "", "", errHuggingFaceForm
	}
	return prefix + match[1], revision, nil
}

// Reading is one meaning of what follows the "@" of a URI on Hugging Face.
type Reading struct {
	Revision string
	// Folder is empty for the whole repository, and otherwise ends in a slash.
	Folder string
}

// Readings returns what a URI on Hugging Face can mean, in the order to try. Only the repository knows whether
// "@a/b" is the branch "a/b", or the folder "b" of the branch "a". For Hugging Face's own client it is the folder.
// After [URI.At], pinned is the commit that takes the place of each reading's revision.
func (u URI) Readings() (readings []Reading, pinned string) {
	_, written, _ := parseHuggingFace(strings.TrimPrefix(fromHuggingFacePage(u.text), "hf://")) // Parse has checked it.
	if u.Path != written {
		pinned = u.Path
	}
	if match := wholeRevision.FindStringSubmatch(written); match != nil {
		return []Reading{newReading(match[1], match[2])}, pinned
	}
	revision, folder, _ := strings.Cut(written, "/")
	return slices.Compact([]Reading{newReading(written, ""), newReading(revision, folder)}), pinned
}

func newReading(revision, folder string) Reading {
	if folder != "" {
		folder += "/"
	}
	return Reading{unescape(revision), unescape(folder)}
}

// unescape keeps a text whose "%" begins no escape, since a branch may have one in its name.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

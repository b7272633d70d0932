// Package uri parses the address of a model's source. It is pure, so the controller can check one without linking any client.
package uri

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// The schemes of a URI.
const (
	HuggingFace = "hf"
	S3          = "s3"
	GCS         = "gs"
	Azure       = "az"
	OCI         = "oci"
	HTTPS       = "https"
	HTTP        = "http"
)

// MaxLength is the length in bytes of the longest URI.
const MaxLength = 2048

// URI is the address of a folder that holds a model. It has no credentials, so a message may quote it.
type URI struct {
	Scheme string
	// Location is "owner/repository" on Hugging Face, a bucket or a container, a reference to an OCI artifact, or the URL of a folder.
	Location string
	// Path is the revision on Hugging Face, or the prefix in a bucket, which is empty or ends in a slash.
	Path string

	text string
}

func (u URI) String() string { return u.text }

// At returns the address of one version of the source: a commit on Hugging Face, or the digest of an OCI manifest.
func (u URI) At(version string) URI {
	switch u.Scheme {
	case HuggingFace:
		u.Path = version
	case OCI:
		repository, _, _ := strings.Cut(u.Location, "@")
		u.Location = repository + "@" + version // A tag before the digest counts for nothing.
	}
	return u
}

var (
	hasScheme = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`)
	// hasUser matches a password in any scheme, and a bare user in all but hf, where "@" begins the revision.
	hasUser     = regexp.MustCompile(`^(hf://[^/@]*:[^/]*@|(s3|gs|az|oci|https?)://[^/]*@)`)
	unprintable = regexp.MustCompile(`[\x00-\x1f\x7f]`)
	bucketName  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	// containerName has no dot, which tells a container from the host of an account. Azure's own containers begin with "$".
	containerName = regexp.MustCompile(`^\$?[a-z0-9][a-z0-9-]*$`)
)

// IsURI tells a URI from the path of a local file.
func IsURI(text string) bool { return hasScheme.MatchString(text) }

// Parse checks a URI. An error does not quote it, since a URI that is wrong may hold a password.
func Parse(text string, insecure bool) (URI, error) {
	scheme, rest, _ := strings.Cut(fromHuggingFacePage(text), "://")
	u := URI{Scheme: scheme, text: text}
	switch {
	case len(text) > MaxLength:
		return URI{}, fmt.Errorf("the URI is longer than the limit of %d bytes", MaxLength)
	case unprintable.MatchString(text) || text != strings.TrimSpace(text):
		return URI{}, errors.New("the URI has a control character, or a space at one end")
	case hasUser.MatchString(text) || strings.Contains(text, "?"):
		return URI{}, errors.New("the URI may have no user, password or query, since it is shown in statuses and logs; give credentials apart from it")
	}
	var err error
	switch scheme {
	case HuggingFace:
		u.Location, u.Path, err = parseHuggingFace(rest)
	case S3, GCS:
		u.Location, u.Path, err = parseBucket(rest, scheme+"://bucket", bucketName)
	case Azure:
		u.Location, u.Path, err = parseContainer(rest)
	case OCI:
		u.Location, err = parseOCI(rest)
	case HTTP, HTTPS:
		u.Location, err = parseFolderURL(text, insecure)
	default:
		err = errors.New("the URI must begin with hf://, s3://, gs://, az://, oci:// or https://")
	}
	if err != nil {
		return URI{}, err
	}
	return u, nil
}

// parseBucket splits a bucket from its prefix. form is how a message spells a URI without a prefix.
func parseBucket(text, form string, validName *regexp.Regexp) (bucket, prefix string, err error) {
	bucket, prefix, _ = strings.Cut(text, "/")
	prefix = strings.TrimSuffix(prefix, "/")
	if !validName.MatchString(bucket) || prefix != "" && (!fs.ValidPath(prefix) || prefix == ".") {
		return "", "", fmt.Errorf("the URI must be like %s or %[1]s/prefix", form)
	}
	if prefix != "" {
		prefix += "/"
	}
	return bucket, prefix, nil
}

func parseContainer(text string) (container, prefix string, err error) {
	container, prefix, err = parseBucket(text, "az://container", containerName)
	if err != nil {
		return "", "", fmt.Errorf("%w, with the container in lower case; the account is given apart from it, in AZURE_STORAGE_ACCOUNT", err)
	}
	return container, prefix, nil
}

func parseOCI(text string) (reference string, err error) {
	// Without a default, a name that lacks its registry is refused, and not looked for in a public one.
	parsed, err := name.ParseReference(text, name.WithDefaultRegistry(""))
	if err != nil || parsed.Context().RegistryStr() == "" || !fs.ValidPath(parsed.Context().RepositoryStr()) {
		return "", errors.New("the URI must be like oci://registry.example.com/repository:tag, in lower case, or end in @sha256: and a digest")
	}
	return text, nil
}

func parseFolderURL(text string, insecure bool) (folder string, err error) {
	parsed, err := url.Parse(text)
	switch {
	case err != nil || parsed.Hostname() == "" || strings.Contains(text, "#"):
		return "", errors.New("the URI must be like https://host/folder/")
	case parsed.Scheme == HTTP && !insecure:
		return "", errors.New("the URI is plain http, which needs source.insecure, or --insecure; use https")
	}
	return strings.TrimSuffix(parsed.String(), "/") + "/", nil
}

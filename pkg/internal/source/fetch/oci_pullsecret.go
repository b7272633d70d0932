package fetch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// PullSecretVariable names the file of an image pull Secret. Unlike a Docker configuration, that file cannot name a credential helper to run.
const PullSecretVariable = "MODELKEEL_PULL_SECRET" //nolint:gosec // A name, not a credential.

// The keys of the two types of image pull Secret.
const (
	PullSecretKey      = ".dockerconfigjson" //nolint:gosec // A name, not a credential.
	OlderPullSecretKey = ".dockercfg"
)

// readPullSecret returns the credentials that the kubelet would try for an image of the repository, in its order.
// The libraries that do this link Kubernetes, which the fetcher does not.
func readPullSecret(file string, repository name.Repository) (found []authn.Authenticator, _ error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("reading the pull Secret: %w", err)
	}
	var secret struct{ Auths map[string]authn.AuthConfig }
	var into any = &secret
	if filepath.Base(file) == OlderPullSecretKey {
		into = &secret.Auths
	}
	if json.Unmarshal([]byte(DecodeText(data)), into) != nil { // Its error could quote a password.
		return nil, fmt.Errorf("the pull Secret's %s is malformed; make it with `kubectl create secret docker-registry`", filepath.Base(file))
	}
	for _, key := range matchingKeys(slices.Collect(maps.Keys(secret.Auths)), repository) {
		found = append(found, authn.FromConfig(secret.Auths[key]))
	}
	return found, nil
}

// dockerHub is how the kubelet spells the registry that the library calls [name.DefaultRegistry].
const dockerHub = "docker.io"

// matchingKeys returns the keys of a pull Secret that apply to a repository.
// They are in reverse order of the alphabet, which puts a longer path before a shorter one, and a name before a wildcard.
func matchingKeys(keys []string, repository name.Repository) []string {
	image := url.URL{Host: repository.RegistryStr(), Path: "/" + repository.RepositoryStr()}
	if image.Host == name.DefaultRegistry {
		image.Host = dockerHub
	}
	scopes := map[string]string{}
	var matching, fromDockerLogin []string
	for _, key := range keys {
		scope, ok := parseScope(key)
		if !ok {
			continue
		}
		scopes[key] = scope.Host + scope.Path
		if scope.Port() == image.Port() && hostMatches(scope.Hostname(), image.Hostname()) && strings.HasPrefix(image.Path, scope.Path) {
			matching = append(matching, key)
		} else if image.Host == dockerHub && scopes[key] == name.DefaultRegistry {
			fromDockerLogin = append(fromDockerLogin, key)
		}
	}
	if len(matching) == 0 {
		matching = fromDockerLogin
	}
	slices.SortFunc(matching, func(a, b string) int { return cmp.Or(cmp.Compare(scopes[b], scopes[a]), cmp.Compare(a, b)) })
	return matching
}

// parseScope returns the host and the path that a key is for. Its scheme counts for nothing, nor does the version of the registry's API.
func parseScope(key string) (scope *url.URL, ok bool) {
	scope, err := url.Parse("//" + strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://"))
	if err != nil {
		return nil, false
	}
	if strings.HasPrefix(scope.Path, "/v1/") || strings.HasPrefix(scope.Path, "/v2/") {
		scope.Path = scope.Path[len("/v1"):]
	}
	if scope.Path == "/" {
		scope.Path = ""
	}
	return scope, true
}

// hostMatches keeps a wildcard within one label of the name, as [path.Match] keeps it within one element.
func hostMatches(pattern, host string) bool {
	matches, _ := path.Match(strings.ReplaceAll(pattern, ".", "/"), strings.ReplaceAll(host, ".", "/")) // A malformed pattern matches nothing.
	return matches
}

package autoscaler

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"
)

// AllowedURLs are the URLs that a webhook's url may be at or below.
type AllowedURLs []*url.URL

// Add allows a URL and all paths below it. Its host may begin with "*.".
func (a *AllowedURLs) Add(text string) error {
	entry, err := url.Parse(text)
	if err != nil || defaultPorts[entry.Scheme] == "" || entry.Hostname() == "" || entry.User != nil || entry.RawQuery != "" {
		return errors.New("must have the form https://scaler.example.com/path")
	}
	*a = append(*a, entry)
	return nil
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// allows compares the parts of the URLs. As text, "https://a.example" would be a prefix of "https://a.example.org".
func (a AllowedURLs) allows(address *url.URL) bool {
	// A server might read any of these as a step out of the allowed path, some after decoding the path twice.
	if strings.Contains(address.Path, "..") || strings.ContainsAny(address.Path, `\%`) {
		return false
	}
	port := func(u *url.URL) string { return cmp.Or(u.Port(), defaultPorts[u.Scheme]) }
	host := strings.ToLower(address.Hostname())
	return slices.ContainsFunc(a, func(entry *url.URL) bool {
		suffix, wild := strings.CutPrefix(strings.ToLower(entry.Hostname()), "*.")
		return entry.Scheme == address.Scheme && port(entry) == port(address) &&
			(wild && strings.HasSuffix(host, "."+suffix) || !wild && host == suffix) &&
			strings.HasPrefix(address.EscapedPath()+"/", strings.TrimSuffix(entry.EscapedPath(), "/")+"/")
	})
}

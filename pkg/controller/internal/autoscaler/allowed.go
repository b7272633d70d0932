package autoscaler

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"
)

// AllowedURLs are where a webhook's url may lead.
type AllowedURLs []*url.URL

// Add allows a URL and all paths below it. Its host may begin with "*.".
func (a *AllowedURLs) Add(text string) error {
	entry, err := url.Parse(text)
	if err != nil || defaultPorts[entry.Scheme] == "" || entry.Hostname() == "" || entry.User != nil || entry.RawQuery != "" {
		return errors.New("must read like https://scaler.example.com/path")
	}
	*a = append(*a, entry)
	return nil
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// allow compares parts and not text, where "https://a.example" would also begin "https://a.example.org".
func (a AllowedURLs) allow(address *url.URL) bool {
	// Servers differ in which of these they read as a step up, some after decoding once more.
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

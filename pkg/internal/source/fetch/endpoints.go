package fetch

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
)

// checkEndpoint refuses a malformed address before a library can quote it, since a password in it would not be recognised as one. An empty address passes.
func checkEndpoint(setting, address string) error {
	if address == "" {
		return nil
	}
	if strings.Contains(address, "@") {
		return fmt.Errorf("%s may have no user or password; give a URL such as https://store.example.com, and the credentials apart from it", setting)
	}
	if !isURL(address, "http", "https") {
		return fmt.Errorf("%s is not a URL such as https://store.example.com", setting)
	}
	return nil
}

// checkProxies refuses a malformed proxy. Go would ignore it in silence, or look up a part of its password as a host.
func checkProxies() error {
	for _, variable := range []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"} {
		if address := os.Getenv(variable); address != "" && !isURL(withScheme(address), "http", "https", "socks5", "socks5h") {
			return fmt.Errorf("%s is not a URL such as http://user:password@proxy.example.com:3128; write each special character of the password with %%, as in %%2F for a slash", variable)
		}
	}
	return nil
}

// withScheme is for the variables whose convention is that a bare host means plain http.
func withScheme(address string) string {
	if address == "" || strings.Contains(address, "://") {
		return address
	}
	return "http://" + address
}

// isURL is false if an "@" follows the host, which is then the user and the beginning of a password.
func isURL(address string, schemes ...string) bool {
	parsed, err := url.Parse(address)
	return err == nil && slices.Contains(schemes, parsed.Scheme) && parsed.Hostname() != "" && !strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@")
}

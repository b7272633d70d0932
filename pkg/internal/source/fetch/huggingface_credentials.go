package fetch

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// hfCredentials are empty for an anonymous caller.
type hfCredentials struct {
	// header is the value of Authorization, and origin is where a message says that it came from.
	header, origin string
}

// findHFCredentials looks where Hugging Face's own client does, and in the same order. user is that of HF_ENDPOINT, or nil.
func findHFCredentials(user *url.Userinfo) (hfCredentials, error) {
	if user != nil {
		password, _ := user.Password()
		return hfCredentials{"Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)), "the password in HF_ENDPOINT"}, nil
	}
	token, origin := findHFToken()
	switch {
	case token == "":
		return hfCredentials{}, nil
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return hfCredentials{}, fmt.Errorf("%s has a character that no token has; give only the token", origin)
	}
	return hfCredentials{"Bearer " + token, origin}, nil
}

func findHFToken() (token, origin string) {
	for _, variable := range []string{"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"} {
		if token := DecodeText([]byte(os.Getenv(variable))); token != "" {
			return token, variable
		}
	}
	home, _ := os.UserHomeDir() // Without a home there is no file.
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache"))
	saved, _ := os.ReadFile(cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(cmp.Or(os.Getenv("HF_HOME"), filepath.Join(cache, "huggingface")), "token")))
	return DecodeText(saved), "the token that `hf auth login` has saved"
}

// authorize adds the credentials for each hop. net/http itself would also pass them on to a subdomain, or to another port.
func (h *huggingFace) authorize(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		if h.credentials.header != "" && staysOnServer(h.endpoint, r.URL) {
			r = r.Clone(r.Context())
			r.Header.Set("Authorization", h.credentials.header)
		}
		return next.RoundTrip(r)
	})
}

// staysOnServer is true for the same scheme, host and port, and for the step from http to https on their usual ports.
func staysOnServer(from, to *url.URL) bool {
	door := func(u *url.URL) string {
		return u.Scheme + ":" + cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	isUpgrade := door(from) == "http:80" && door(to) == "https:443"
	return strings.EqualFold(from.Hostname(), to.Hostname()) && (door(from) == door(to) || isUpgrade)
}

package fetch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

var (
	errNoRevision     = errors.New("the repository has no revision")
	errStorageRefuses = errors.New("the file's storage refuses the request")
	errNoCommit       = errors.New("the source does not say which commit the revision is; name a commit after the @, " +
		"or check that HF_ENDPOINT is a mirror of Hugging Face and that no proxy drops the header X-Repo-Commit")
)

// mayAnswerElsewhere is true if another route of the same endpoint may get past an error. A mirror refuses a route that it lacks in any way it likes.
func mayAnswerElsewhere(err error) bool {
	transient, _ := errors.AsType[transientError](err)
	isUnanswered := errors.As(err, new(*url.Error))
	return !isUnanswered && transient.wait == 0 && !errors.Is(err, errNoRevision)
}

// send adds advice if a host other than the endpoint cannot be reached, since an egress rule often allows only the endpoint.
func (h *huggingFace) send(ctx context.Context, client *http.Client, method, address, wanted string) (*http.Response, error) {
	response, err := send(ctx, client, method, address, wanted)
	failed, ok := errors.AsType[*url.Error](err)
	if !ok || !errors.As(err, new(transientError)) || errors.Is(err, context.Canceled) {
		return response, err
	}
	if to, _ := url.Parse(failed.URL); to != nil && to.Host != "" && !staysOnServer(h.endpoint, to) {
		return nil, fmt.Errorf("%w; the source redirects to %s, so egress rules and proxies must allow that host too", err, to.Host)
	} else if errors.Is(err, errStalled) {
		return nil, fmt.Errorf("%w; a mirror that first fills its cache needs more seconds in HF_HUB_ETAG_TIMEOUT and HF_HUB_DOWNLOAD_TIMEOUT", err)
	}
	return nil, err
}

// explain names the cause of a refusal. It never quotes X-Error-Message, which may repeat a credential.
func (h *huggingFace) explain(response *http.Response) error {
	from, status, code := response.Request.URL, response.StatusCode, response.Header.Get("X-Error-Code")
	err := statusError(status, response.Header)
	isElsewhere := !staysOnServer(h.endpoint, from)
	switch {
	case status == http.StatusTooManyRequests && h.credentials.header == "":
		return fmt.Errorf("%w; Hugging Face allows more requests with a token, so give one as HF_TOKEN", err)
	case errors.As(err, new(transientError)):
		return err
	case isElsewhere && code == "" && !isHFRoute(from):
		return fmt.Errorf("%w with %d %s; check that proxies allow %s", errStorageRefuses, status, http.StatusText(status), from.Host)
	case code == "RevisionNotFound":
		return fmt.Errorf("%w %s; correct the branch, tag or commit after the @", errNoRevision, h.revisions())
	case code == "EntryNotFound":
		return ErrNoSuchFile
	case response.Header.Get("X-Error-Message") == "Access to this resource is disabled.":
		return errors.New("the repository has been disabled on Hugging Face, so no token can read it; use another repository")
	case isElsewhere && (status == http.StatusUnauthorized || status == http.StatusForbidden):
		return fmt.Errorf("HF_ENDPOINT redirects to %s, which answered %d %s and gets no token; correct the repository's name, "+
			"or for a private or gated one set HF_ENDPOINT to that host", from.Host, status, http.StatusText(status))
	}
	if denied := h.explainDenial(response); denied != nil {
		return denied
	}
	return err
}

// explainDenial returns nil for a response that is not about access.
func (h *huggingFace) explainDenial(response *http.Response) error {
	status, code, origin := response.StatusCode, response.Header.Get("X-Error-Code"), h.credentials.origin
	remedy := "give a token that may read it as HF_TOKEN"
	if origin != "" {
		remedy = "check that " + origin + " is valid and may read it"
	}
	switch {
	case origin != "" && response.Header.Get("X-Error-Message") == "Invalid credentials in Authorization header":
		return fmt.Errorf("the token is invalid, revoked or expired; check that %s is valid", origin)
	case code == "GatedRepo":
		return fmt.Errorf("the repository is gated; request access on its page on Hugging Face, and %s", remedy)
	case code == "RepoNotFound", status == http.StatusUnauthorized:
		return fmt.Errorf("the repository does not exist, or is private; correct its name, or %s", remedy)
	case status == http.StatusForbidden:
		return fmt.Errorf("access to the repository is forbidden (403), by a token's permissions or by the rules of a mirror or a proxy; %s", remedy)
	}
	return nil
}

// notFoundError is for a 404 that does not say what is missing. It must not match ErrNoSuchFile, which would blame one file.
func (h *huggingFace) notFoundError() error {
	return fmt.Errorf("the source answered 404 Not Found for the revision %s of the repository; "+
		"correct the URI, or check that HF_ENDPOINT has the mirror's whole path and that the mirror serves /api/", h.revisions())
}

func (h *huggingFace) revisions() string {
	var quoted []string
	for _, reading := range h.readings {
		quoted = append(quoted, strconv.Quote(reading.Revision))
	}
	return strings.Join(quoted, " or ")
}

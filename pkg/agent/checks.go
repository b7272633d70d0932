package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/reply"
)

const (
	// maxCheckBytes is how much of a reply is searched.
	maxCheckBytes = 1 << 20
	checkRetry    = 500 * time.Millisecond
)

// errLoading stands for the answers of a server that has passed a TCP probe but is still loading its model.
var errLoading = errors.New("the server refused the connection or answered 503")

// replyError is a reply that fails a check. Its text leaves out the body, which may hold the value of a Secret.
type replyError struct {
	problem string
	body    []byte
}

func (e replyError) Error() string { return e.problem }

// failedReply returns the start of the reply that caused err, or "".
func failedReply(err error) string {
	failed, _ := errors.AsType[replyError](err)
	return strings.ToValidUTF8(string(failed.body[:min(len(failed.body), agentapi.MaxCheckReplyBytes)]), "?")
}

// runChecks sends a canary's checks to the server at an address, one after another, and returns the first failure.
func runChecks(ctx context.Context, address string, checks []agentapi.Check) error {
	for _, check := range checks {
		if err := runCheck(ctx, address, check); err != nil {
			return fmt.Errorf("the check %q failed: %w", check.Name, err)
		}
	}
	return nil
}

func runCheck(ctx context.Context, address string, check agentapi.Check) error {
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	for tick := time.Tick(checkRetry); ; {
		err := sendCheck(ctx, address, check)
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf("there was no whole reply in %v", check.Timeout)
		}
		if !errors.Is(err, errLoading) {
			return err
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return fmt.Errorf("%w for %v", err, check.Timeout)
		}
	}
}

func sendCheck(ctx context.Context, address string, check agentapi.Check) error {
	expected, err := regexp.Compile(check.Expect)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+check.Path, strings.NewReader(check.Body)) //nolint:gosec // The address is the pod's own, and the schema has the path begin with a slash.
	if err != nil {
		return errors.New("its path does not make a valid URL")
	}
	if check.Body != "" {
		request.Method = http.MethodPost
		request.Header.Set("Content-Type", "application/json")
	}
	if check.TokenEnv != "" {
		token := strings.TrimSpace(os.Getenv(check.TokenEnv)) // A key that was saved in a file ends with a line break.
		if token == "" || !httpguts.ValidHeaderFieldValue(token) {
			return errors.New("the value of its bearerTokenSecret is empty, or is not one line of text")
		}
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return errLoading
	} else if err != nil {
		return errors.New("the server gave no reply")
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxCheckBytes))
	judge := reply.NewJudge(response.Header)
	judge.Scan(body)
	switch said := judge.End(response.Header); {
	case response.StatusCode == http.StatusServiceUnavailable:
		return errLoading
	case response.StatusCode/100 != 2:
		return replyError{fmt.Sprintf("the reply has the status %d", response.StatusCode), body}
	case said.Fault != reply.NoFault:
		return replyError{"the reply reports an error after its status", body}
	case err != nil, said.Unfinished && len(body) < maxCheckBytes:
		return errors.New("the server broke off its reply")
	case !expected.Match(body):
		return replyError{fmt.Sprintf("the reply does not match %q", check.Expect), body}
	}
	return nil
}

package poll

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/modelkeel/modelkeel/pkg/internal/verdict"
)

const (
	askTimeout      = 2 * time.Second
	maxVerdictBytes = 256 << 10
)

// direct goes to the address that it is given and nowhere else: no proxy, no redirect.
var direct = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 16 << 10},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

var digestPattern = regexp.MustCompile(`^(sha256:[0-9a-f]{64})?$`)

// ask calls one agent. A tenant chooses what answers there, so a failure is
// put in our own few words: they quote nothing, and are the same for every pod.
func ask(ctx context.Context, address string, pod types.UID) verdict.Report {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+verdict.PathVerdict, nil)
	if err != nil {
		return verdict.Report{Unreachable: "the pod's address is malformed"}
	}
	response, err := direct.Do(request)
	switch {
	case os.IsTimeout(err):
		return verdict.Report{Unreachable: fmt.Sprintf("no answer in %v", askTimeout)}
	case errors.Is(err, syscall.ECONNREFUSED):
		return verdict.Report{Unreachable: "connection refused"}
	case err != nil:
		return verdict.Report{Unreachable: "the connection failed"}
	}
	defer response.Body.Close()

	var v verdict.Verdict
	err = json.NewDecoder(io.LimitReader(response.Body, maxVerdictBytes)).Decode(&v)
	malformed := slices.ContainsFunc(v.Models, func(m verdict.Model) bool { return !digestPattern.MatchString(m.Digest) })
	if response.StatusCode != http.StatusOK || err != nil || malformed || v.PodUID != string(pod) {
		return verdict.Report{Unreachable: "what answers is not this pod's agent"}
	}
	return verdict.Report{Verdict: &v}
}

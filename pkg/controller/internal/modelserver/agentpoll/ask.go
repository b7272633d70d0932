package agentpoll

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/safehttp"
	"github.com/modelkeel/modelkeel/pkg/internal/verdict"
)

const (
	askTimeout      = 2 * time.Second
	maxVerdictBytes = 256 << 10
)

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
	line := safehttp.NewClient(nil)
	defer line.CloseIdleConnections()
	response, err := line.Do(request)
	if err != nil {
		return verdict.Report{Unreachable: safehttp.SanitizeError(err, askTimeout).Error()}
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

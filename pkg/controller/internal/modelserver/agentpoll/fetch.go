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
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

const (
	fetchTimeout    = 2 * time.Second
	maxVerdictBytes = 256 << 10
)

var digestPattern = regexp.MustCompile(`^(sha256:[0-9a-f]{64})?$`)

// fetchVerdict calls one agent. A tenant controls what answers at the address, so a
// failure is reported with a fixed phrase, which quotes nothing and is the same for every pod.
func fetchVerdict(ctx context.Context, address string, pod types.UID) agentapi.Report {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+agentapi.PathVerdict, nil)
	if err != nil {
		return agentapi.Report{Unreachable: "the pod's address is malformed"}
	}
	response, err := safehttp.Do(request, nil, fetchTimeout)
	if err != nil {
		return agentapi.Report{Unreachable: err.Error()}
	}
	defer response.Body.Close()

	var v agentapi.Verdict
	err = json.NewDecoder(io.LimitReader(response.Body, maxVerdictBytes)).Decode(&v)
	malformed := slices.ContainsFunc(v.Models, func(m agentapi.ModelVerdict) bool { return !digestPattern.MatchString(m.Digest) })
	if response.StatusCode != http.StatusOK || err != nil || malformed || v.PodUID != string(pod) {
		return agentapi.Report{Unreachable: "the response is not from this pod's agent"}
	}
	return agentapi.Report{Verdict: &v}
}

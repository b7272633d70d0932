package agentpoll

import (
	"context"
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

// fetchVerdict calls one agent.
func fetchVerdict(ctx context.Context, address string, pod types.UID) agentapi.Report {
	verdict, err := safehttp.AskAgent(ctx, "http://"+address+agentapi.PathVerdict, fetchTimeout, maxVerdictBytes, func(v agentapi.Verdict) bool {
		return v.PodUID == string(pod) && !slices.ContainsFunc(v.Models, func(m agentapi.ModelVerdict) bool { return !digestPattern.MatchString(m.Digest) })
	})
	if err != nil {
		return agentapi.Report{Unreachable: err.Error()}
	}
	return agentapi.Report{Verdict: &verdict}
}

package agentpoll

import (
	"context"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube/safehttp"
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
		return v.PodUID == string(pod) && !slices.ContainsFunc(v.Models, hasBadDigest)
	})
	if err != nil {
		return agentapi.Report{Unreachable: err.Error()}
	}
	return agentapi.Report{Verdict: &verdict}
}

func hasBadDigest(m agentapi.ModelVerdict) bool {
	isBad := func(earlier agentapi.SignedModel) bool {
		return earlier.Digest == "" || !digestPattern.MatchString(earlier.Digest)
	}
	return !digestPattern.MatchString(m.Digest) || slices.ContainsFunc(m.Earlier, isBad)
}

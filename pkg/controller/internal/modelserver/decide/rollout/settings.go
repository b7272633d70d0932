package rollout

import (
	"encoding/json"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// weightWithoutComparison stands in for a weight of 100, at which the stable pods would never get the requests that the analysis lacks.
const weightWithoutComparison = 90

// proxySettings returns what each live pod's proxy is to be told. The text is empty for a stable pod outside a canary.
func proxySettings(in Input) map[types.UID]string {
	texts := map[types.UID]string{}
	tell := func(pod *corev1.Pod, settings agentapi.Settings) {
		text, _ := json.Marshal(settings) // It cannot fail for this type.
		texts[pod.UID] = strings.TrimPrefix(string(text), "{}")
	}
	canary, stable := runningCanary(in), agentapi.Settings{}
	if canary != nil {
		stable = stableSettings(in, canary)
	}
	for i := range in.Pods {
		switch pod := &in.Pods[i]; {
		case !podstate.Live(pod):
		case manifest.Role(pod) == v1alpha1.RoleStable:
			tell(pod, stable)
		case podstate.IsCanary(pod) && canary != nil && in.Revisions.RevisionOf(pod) == canary.Revision:
			tell(pod, canarySettings(in, canary, pod))
		}
	}
	for i := range in.Activators {
		if address := forwardingAddress(in, v1alpha1.RoleActivator); address != "" && podstate.Live(&in.Activators[i]) {
			tell(&in.Activators[i], agentapi.Settings{ForwardTo: address, Stalled: cannotServe(in)})
		}
	}
	return texts
}

func stableSettings(in Input, canary *v1alpha1.CanaryStatus) agentapi.Settings {
	settings := agentapi.Settings{Tally: tallyName(canary)}
	if canary.Weight == 100 {
		settings.Tally = agentapi.KeepTally
	}
	if canary.Weight > 0 && readyCanaries(in) > 0 {
		settings.ForwardTo, settings.Weight = forwardingAddress(in, v1alpha1.RoleCanary), canary.Weight
	}
	if settings.Weight == 100 && lacksComparison(in.Server.Spec.Rollout.Canary.Analysis, canary) {
		settings.Weight = weightWithoutComparison
	}
	return settings
}

// canarySettings gives a pod its checks once its server is ready, which its agent has no way to know.
// A check that is invalid must not fail the canary, so the pod waits for it to be corrected.
func canarySettings(in Input, canary *v1alpha1.CanaryStatus, pod *corev1.Pod) agentapi.Settings {
	settings, checks := agentapi.Settings{Tally: tallyName(canary)}, in.Server.Spec.Rollout.Canary.Checks
	if !podstate.ServerIsReady(pod) || len(CheckCanary(in.Server.Spec.Rollout.Canary)) > 0 {
		settings.AwaitChecks = len(checks) > 0
		return settings
	}
	for _, check := range checks {
		settings.Checks = append(settings.Checks, agentapi.Check{
			Name: check.Name, Path: check.Path, Body: check.Body, Expect: check.Expect, Timeout: check.Timeout.Duration,
		})
	}
	return settings
}

// forwardingAddress returns the cluster IP and the proxied port of the canary's or the activator's Service, or "" if that does not exist yet.
// An address needs no DNS, which a network policy may forbid.
func forwardingAddress(in Input, role string) string {
	candidates := in.Candidates.WithRole(role)
	for _, wanted := range candidates.Services() {
		live, exists := in.Auxiliary.Find(wanted).(*corev1.Service)
		if port, proxied := podstate.ProxiedPort(wanted, &candidates.Deployments()[0].Spec.Template.Spec); exists && proxied {
			return net.JoinHostPort(live.Spec.ClusterIP, strconv.Itoa(int(port.Port)))
		}
	}
	return ""
}

// cannotServe reports whether a request would wait in vain.
func cannotServe(in Input) bool {
	stalled := meta.FindStatusCondition(in.Server.Status.Conditions, v1alpha1.ConditionStalled)
	if stalled == nil || stalled.Status != metav1.ConditionTrue || manifest.Replicas(in.Server) == 0 || slices.ContainsFunc(in.Pods, isReadyStable) {
		return false
	}
	// A rollback, or a spec that cannot be applied, stalls a server whose Deployments may well start pods.
	if stalled.Reason == v1alpha1.ReasonRolledBack || cause.Priority(stalled.Reason) >= cause.Fatal && len(in.Objects.Deployments()) > 0 {
		return slices.ContainsFunc(in.Server.Status.Blockers, func(b v1alpha1.Blocker) bool {
			return b.Pods > 0 && cause.Priority(b.Reason) >= cause.Serious && in.Now.Sub(b.Since.Time) >= cause.StallDelay
		})
	}
	return true
}

// CheckCanary returns what is wrong with the spec's canary beyond what the schema can see.
func CheckCanary(canary *v1alpha1.Canary) (invalid []cause.Cause) {
	for i, check := range ptr.Deref(canary, v1alpha1.Canary{}).Checks {
		if _, err := regexp.Compile(check.Expect); err != nil {
			invalid = append(invalid, cause.New(v1alpha1.ReasonInvalidSpec, "spec.rollout.canary.checks[%d].expect: %v", i, err))
		}
		if check.Body != "" && !json.Valid([]byte(check.Body)) {
			invalid = append(invalid, cause.New(v1alpha1.ReasonInvalidSpec, "spec.rollout.canary.checks[%d].body is not JSON", i))
		}
	}
	return invalid
}

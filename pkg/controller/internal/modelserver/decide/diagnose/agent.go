package diagnose

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

var faultReasons = map[agentapi.Fault]string{
	agentapi.FaultSignature:  v1alpha1.ReasonSignatureInvalid,
	agentapi.FaultTampered:   v1alpha1.ReasonModelTampered,
	agentapi.FaultNotFound:   v1alpha1.ReasonModelNotFound,
	agentapi.FaultUnreadable: v1alpha1.ReasonModelUnreadable,
}

// probeLag is the time after a successful startup probe by which the readiness probe has surely run.
const probeLag = 5 * time.Second

const readAgentLog = "`kubectl logs POD -c " + v1alpha1.AgentName + "`"

// agentCauses returns why the agent keeps its pod from serving. A failed check that does not revoke is no cause.
func (d *Diagnosis) agentCauses(pod Pod) []cause.Cause {
	v := pod.Agent.Verdict
	switch {
	case v != nil && v.Group.Message != "" && (pod.hasOnlyProxy() || v.Verified() && !v.NeedsReplacement):
		return []cause.Cause{d.groupCause(pod)}
	case pod.hasOnlyProxy():
		return nil
	case podstate.FetcherStatus(pod.Pod).State.Running != nil && (v == nil || v.FromFetcher()):
		return d.fetcherCauses(pod)
	case v == nil || v.FromFetcher():
		return d.causesWithoutVerdict(pod)
	}
	if v.Ready {
		return nil
	}
	if causes := d.failedChecks(pod); len(causes) > 0 {
		return causes
	}
	if v.NeedsReplacement {
		return []cause.Cause{cause.New(v1alpha1.ReasonModelTampered,
			"the model verifies again, but it changed while the server ran, so the server may have loaded bad bytes; the pod will be replaced")}
	}
	if v.Verified() && (v.Hung || v.AwaitsChecks) {
		return nil // The proxy keeps the pod out.
	}
	for _, model := range v.Models {
		if model.Message != "" { // The pod has served, and waits for new files to be hashed.
			return []cause.Cause{cause.New(v1alpha1.ReasonModelVerifying, "%s", model.Message)}
		}
	}
	return []cause.Cause{verifying()}
}

func verifying() cause.Cause {
	return cause.New(v1alpha1.ReasonModelVerifying, "the server starts once its models have been hashed and verified")
}

// failedChecks returns a cause for each model that failed its check. The pod must have a verdict.
func (d *Diagnosis) failedChecks(pod Pod) []cause.Cause {
	if pod.Agent.Verdict.FromFetcher() {
		return nil
	}
	var causes []cause.Cause
	for _, model := range pod.Agent.Verdict.Models {
		if c := pod.modelNotFetched(model); c != nil {
			causes = append(causes, *c)
		} else if model.Fault != "" {
			reason := cmp.Or(faultReasons[model.Fault], v1alpha1.ReasonModelVerificationFailed)
			causes = append(causes, cause.New(reason, "%s%s", model.Message, d.signersHint(pod, model)))
		}
	}
	return causes
}

// signersHint lists the chart's signers if a model needs one that is not among them. The agent knows only its own.
func (d *Diagnosis) signersHint(pod Pod, model agentapi.ModelVerdict) string {
	if model.Fault != agentapi.FaultSignature || d.Signers == nil {
		return ""
	}
	switch name := pod.signerName(model.Path); {
	case name == "" || slices.Contains(d.Signers, name):
		return ""
	case len(d.Signers) == 0:
		return ". No signer is defined"
	}
	return ". The signers that exist are " + strings.Join(slices.Sorted(slices.Values(d.Signers)), ", ")
}

// causesWithoutVerdict reads what it can from the pod's status when there is no verdict.
func (d *Diagnosis) causesWithoutVerdict(pod Pod) []cause.Cause {
	agent := podstate.AgentStatus(pod.Pod)
	if agent.Ready {
		return nil
	}
	// An agent in a crash loop runs for a moment now and then, which must not change the reason.
	crash := cmp.Or(agent.State.Terminated, agent.LastTerminationState.Terminated)
	if crash != nil && !endIsUnknown(crash) && crash.Reason != restartingAll && !ptr.Deref(agent.Started, false) {
		if crash.Reason == oomKilled {
			return []cause.Cause{outOfMemory(pod).About(agentSubject)}
		}
		return []cause.Cause{cause.New(v1alpha1.ReasonModelVerificationFailed,
			"the agent stopped (%s, exit code %d), so the pod is out of service; read %s, and raise spec.agent.resources if it ran out of memory",
			crash.Reason, crash.ExitCode, readAgentLog)}
	}
	if agent.State.Running == nil {
		return nil
	}
	initialized := podstate.Condition(pod.Pod, corev1.PodInitialized)
	if initialized.Status == corev1.ConditionTrue && d.elapsed(initialized.LastTransitionTime.Time, probeLag) {
		return []cause.Cause{cause.New(v1alpha1.ReasonModelVerificationFailed,
			"the agent keeps the pod out of service, and the controller cannot ask it why (%s); read %s, and let the controller "+
				"reach the port %s. Until it can, delete the pod after a repair", pod.Agent.Unreachable, readAgentLog, v1alpha1.AgentName)}
	}
	c := verifying()
	if pod.Agent.Unreachable != "" && d.elapsed(agent.State.Running.StartedAt.Time, probeLag) {
		c = cause.New(c.Reason, "%s. The controller cannot ask the agent how that goes (%s); if this lasts, read %s",
			c.Message, pod.Agent.Unreachable, readAgentLog)
	}
	return []cause.Cause{c}
}

const agentSubject = "container " + v1alpha1.AgentName

// outOfMemoryNotice is how long a kill for memory stays a blocker though the agent is back.
// The kubelet may restart the agent before the controller looks, and then no status or Event would tell of the kill.
const outOfMemoryNotice = 30 * time.Second

// agentOutOfMemory reports a kill for memory until the agent has passed its startup probe again, and for outOfMemoryNotice at least.
func (d *Diagnosis) agentOutOfMemory(c container) *cause.Cause {
	at, killed := d.agentKilledForMemory(c)
	if !killed || ptr.Deref(c.Started, false) && d.elapsed(at, outOfMemoryNotice) {
		return nil
	}
	return new(outOfMemory(c.pod).About(agentSubject))
}

// agentKilledForMemory reports whether the agent's last run ended for lack of memory, and when.
// The kubelet forgets that run if it collects garbage just as the next one is created. The server's previous status then stands in.
func (d *Diagnosis) agentKilledForMemory(c container) (at time.Time, killed bool) {
	if last := c.lastTermination(); last != nil {
		return last.FinishedAt.Time, last.Reason == oomKilled
	}
	for _, b := range d.Server.Status.Blockers {
		if b.Reason == v1alpha1.ReasonOutOfMemory && slices.Contains(b.PodNames, c.pod.Name) && b.Subject == agentSubject && c.RestartCount > 0 {
			return b.Since.Time, true
		}
	}
	return time.Time{}, false
}

func outOfMemory(pod Pod) cause.Cause {
	if limit, ok := podstate.Agent(&pod.Spec).Resources.Limits[corev1.ResourceMemory]; ok {
		return cause.New(v1alpha1.ReasonOutOfMemory, "the agent ran out of memory at its limit of %s; raise the limit in spec.agent.resources", &limit)
	}
	if limit, limited := memoryLimit(pod.Spec.Resources); limited {
		return podOutOfMemory(v1alpha1.AgentName, limit)
	}
	return cause.New(v1alpha1.ReasonOutOfMemory, "the agent was killed as its node ran out of memory; raise the request in spec.agent.resources")
}

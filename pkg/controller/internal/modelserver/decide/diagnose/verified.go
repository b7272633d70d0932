package diagnose

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/record"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// modelVerified is true only if every pod behind the Service has an agent whose last check passed.
// It shows a failed check whether or not that check revokes the pod.
func (d *Diagnosis) modelVerified(recorded record.Record) metav1.Condition {
	if failures := d.verificationFailures(); len(failures) > 0 {
		top := slices.MinFunc(failures, cause.Compare)
		return condition(metav1.ConditionFalse, top.Reason, top.Message)
	}
	if pods := d.servingWithoutAgent(); len(pods) > 0 {
		return condition(metav1.ConditionUnknown, v1alpha1.ReasonUnverifiedPods, fmt.Sprintf(
			"pods without an agent are behind the Service (%s), and nothing verifies what they serve; "+
				"they belong to a revision without models, or to another workload with the label %s", strings.Join(pods, ", "), v1alpha1.LabelServer))
	}
	if i := slices.IndexFunc(d.live, Pod.isRetiring); i >= 0 {
		return condition(metav1.ConditionUnknown, v1alpha1.ReasonUnverifiedPods,
			cause.Cut(fmt.Sprintf("pod %s is being replaced: %s", d.live[i].Name, cause.SingleLine(d.live[i].Agent.Verdict.Retire))))
	}
	// With a threshold of 1, an agent that is ready has passed its last check.
	toleratesFailures := ptr.Deref(d.Server.Spec.ContinuousValidation.FailureThreshold, 1) != 1
	anyPassed := slices.ContainsFunc(d.live, Pod.passedCheck)
	switch {
	case toleratesFailures && slices.ContainsFunc(d.live, func(p Pod) bool { return p.Agent.Verdict == nil && p.passedCheck() }):
		return condition(metav1.ConditionUnknown, v1alpha1.ReasonModelVerificationFailed,
			"the controller cannot reach the port "+v1alpha1.AgentName+" of every pod, so it would miss a failed check that does not revoke")
	case !anyPassed && d.desiredReplicas() == 0:
		return condition(metav1.ConditionUnknown, d.idle(metav1.ConditionUnknown).Reason, "no pod runs that could check the models")
	case !anyPassed && slices.ContainsFunc(d.live, Pod.onLostNode):
		return condition(metav1.ConditionUnknown, v1alpha1.ReasonNodeNotReady, "no pod on a ready node has finished a check")
	case !anyPassed:
		return condition(metav1.ConditionUnknown, v1alpha1.ReasonModelVerifying, "no pod has finished a check yet")
	case slices.ContainsFunc(d.live, func(p Pod) bool { return podstate.Ready(p.Pod) && !p.passedCheck() }):
		return condition(metav1.ConditionUnknown, v1alpha1.ReasonModelVerifying, "the agent of a pod behind the Service has not finished a check yet")
	case d.awaitsServiceAdoption():
		return condition(metav1.ConditionUnknown, v1alpha1.ReasonUnverifiedPods, fmt.Sprintf(
			"Service %q has not been taken over yet, and nothing verifies the pods that it selects until then", names.Service(d.Server)))
	case slices.ContainsFunc(recorded.Open(), func(e record.Entry) bool { return e.Unverified }):
		return condition(metav1.ConditionUnknown, v1alpha1.ReasonUnverifiedPods,
			"a pod that is out of the Service can still answer on its open connections, and its check has failed or is unknown")
	}
	message := "the last check of every running pod passed"
	if i := slices.IndexFunc(d.modelStatus, func(m v1alpha1.ModelStatus) bool { return expiryWarning(m) != "" }); i >= 0 {
		message = cause.Cut(message + ", but " + expiryWarning(d.modelStatus[i]))
	}
	if slices.ContainsFunc(d.Pods, Pod.hasUnsignedModel) {
		return condition(metav1.ConditionTrue, v1alpha1.ReasonPinned, cause.Cut(message+"; an unsigned model is checked against its first fetch, and nobody vouches for it"))
	}
	return condition(metav1.ConditionTrue, v1alpha1.ReasonVerified, message)
}

func (p Pod) hasUnsignedModel() bool {
	return !podstate.Dead(p.Pod) && slices.ContainsFunc(podstate.AgentConfig(&p.Spec).Models, func(m agentapi.Model) bool { return m.Unsigned })
}

// verificationFailures returns the failed checks of all live pods, and the failures of their agents.
func (d *Diagnosis) verificationFailures() (failures []cause.Cause) {
	for _, pod := range d.live {
		causes := d.agentCauses(pod)
		if pod.Agent.Verdict != nil {
			causes = append(causes, d.failedChecks(pod)...)
		}
		causes = slices.DeleteFunc(causes, func(c cause.Cause) bool {
			return c.Reason == v1alpha1.ReasonModelVerifying || c.Reason == v1alpha1.ReasonModelFetching ||
				c.Reason == v1alpha1.ReasonModelFetchFailed || c.Reason == v1alpha1.ReasonInstancesProvisioning
		})
		failures = append(failures, pod.attribute(causes)...)
	}
	return failures
}

// servingWithoutAgent names the first few pods whose models no agent verifies, and that may get requests. That includes a
// ready pod that is being deleted: it keeps its connections, and gets new ones while no other pod is ready.
func (d *Diagnosis) servingWithoutAgent() (podNames []string) {
	for _, pod := range d.Pods {
		hasAgent := podstate.Agent(&pod.Spec).Name != "" || podstate.AgentStatus(pod.Pod).Name != ""
		if (!hasAgent || pod.hasOnlyProxy()) && !podstate.Dead(pod.Pod) && podstate.Condition(pod.Pod, corev1.PodReady).Status == corev1.ConditionTrue {
			podNames = append(podNames, pod.Name)
		}
	}
	return podNames[:min(len(podNames), maxPodNames)]
}

// awaitsServiceAdoption reports whether the Service is still someone else's. Such a Service keeps its own
// selector until one of our pods is available, and the controller does not watch the pods that it selects.
func (d *Diagnosis) awaitsServiceAdoption() bool {
	protection := d.Server.Spec.Rollout.CollisionProtection
	adopts := protection == v1alpha1.CollisionIfNoController || protection == v1alpha1.CollisionNone
	return adopts && d.Server.Spec.Service.Type != v1alpha1.ServiceNone && d.URL == ""
}

// passedCheck goes by the agent's verdict or, without one, by the agent's readiness.
func (p Pod) passedCheck() bool {
	if p.onLostNode() || p.hasOnlyProxy() {
		return false
	}
	if v := p.Agent.Verdict; v != nil {
		return v.Verified()
	}
	return podstate.AgentStatus(p.Pod).Ready
}

// isRetiring reports whether the agent has asked for a new pod. It may then no longer watch all that the server can read.
func (p Pod) isRetiring() bool { return p.Agent.Verdict != nil && p.Agent.Verdict.Retire != "" }

package diagnose

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	helpers "k8s.io/component-helpers/resource"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

var (
	// forbidden matches the start of a refusal, which has the random name of a pod that was never created.
	forbidden = regexp.MustCompile(`^(?i:pods?) "[^"]*" is (forbidden|invalid): `)
	quota     = regexp.MustCompile(`^(exceeded|failed|insufficient|status unknown for) quota`)
	quotaUse  = regexp.MustCompile(`requested: (\S+), used: (\S+), limited: (\S+)`)
)

// Refusal is why the API server would not admit a pod.
type Refusal struct {
	Message string
	// OfWorker is true if the pod is a group's worker.
	OfWorker bool
}

// refusals classifies why pods were not admitted. Only the API server's message distinguishes a quota from other refusals.
func (d *Diagnosis) refusals() []cause.Cause {
	var causes []cause.Cause
	for placement, refusal := range d.Refusals {
		var c cause.Cause
		malformed := strings.HasSuffix(forbidden.FindString(refusal.Message), "invalid: ")
		text, pod := forbidden.ReplaceAllString(refusal.Message, ""), "the pod"
		if refusal.OfWorker {
			pod = "a worker's pod"
		}
		tooManyWaiting := d.maxWaitingAdvice(placement, text)
		switch {
		case malformed && slices.ContainsFunc(d.Causes, func(c cause.Cause) bool { return c.Reason == v1alpha1.ReasonApplyFailed }):
			continue // Its Deployment was refused for the same reason.
		case quota.MatchString(text) && strings.Contains(text, "must specify") && strings.Contains(text, v1alpha1.AgentName):
			c = cause.New(v1alpha1.ReasonQuotaNotGranted,
				"a quota counts what %s does not declare; set it for each container, and for the agent in spec.agent.resources", pod).With(text)
		case quota.MatchString(text) && strings.Contains(text, "must specify"):
			c = cause.New(v1alpha1.ReasonQuotaNotGranted, "a quota counts what %s does not declare; set it for each container", pod).With(text)
		case strings.HasPrefix(text, "error looking up service account"):
			continue // The check of the references names it.
		case tooManyWaiting != "" && quota.MatchString(text):
			c = cause.New(v1alpha1.ReasonQuotaNotGranted, "a quota refuses the pod: %s", tooManyWaiting).With(text)
		case tooManyWaiting != "":
			c = cause.New(v1alpha1.ReasonPodRejected, "a LimitRange refuses the pod: %s", tooManyWaiting).With(text)
		case d.limitRangeRefusesAgent(placement, text):
			c = cause.New(v1alpha1.ReasonPodRejected, "a LimitRange refuses the resources of the agent, which Modelkeel adds to the pod as the container %q; "+
				"set spec.agent.resources to figures that it allows", v1alpha1.AgentName).With(text)
		case !quota.MatchString(text):
			c = cause.New(v1alpha1.ReasonPodRejected, "the API server refuses %s; change the template, or the policy", pod).With(text)
		case d.anyDrains(placement, func(old Pod) bool { return freesQuota(old, text) }):
			c = draining().With(text)
		case d.waitsForSurge(placement, func(old Pod) bool { return freesQuota(old, text) }):
			c = d.noRoomToSurge(text)
		default:
			c = cause.New(v1alpha1.ReasonQuotaNotGranted, "a quota refuses %s; raise it, or ask for less", pod).With(text)
		}
		c.Placement, c.Revision = placement, d.LatestRevision
		if placement == "" {
			c = ofActivator(c)
		}
		causes = append(causes, c)
	}
	return append(causes, d.admissionOutages()...)
}

// outageMessage matches what a ReplicaSet reports if the API server or a webhook has failed, whatever the pod.
var outageMessage = regexp.MustCompile(`^(Internal error occurred: |Timeout: |etcdserver: |the server (is currently unable|was unable|has received too many))`)

// admissionOutages explains the ReplicaSets that have met an outage which the dry run has not met. It is no revision's fault.
func (d *Diagnosis) admissionOutages() (causes []cause.Cause) {
	if slices.ContainsFunc(d.Causes, func(c cause.Cause) bool { return c.Reason == v1alpha1.ReasonApplyFailed }) {
		return nil
	}
	for _, w := range slices.Concat(d.Workloads, d.CanaryWorkloads) {
		if _, refused := d.Refusals[w.Placement]; refused || d.RolledOut || !outageMessage.MatchString(w.Status.Refusal) {
			continue
		}
		c := cause.New(v1alpha1.ReasonInstancesProvisioning, "a pod could not be created during an outage, and its ReplicaSet is about to try again").With(w.Status.Refusal)
		c.Placement = w.Placement
		causes = append(causes, c)
	}
	return causes
}

var (
	limitRangeBound = regexp.MustCompile(`(minimum|maximum) (\S+) usage per Container is (` + quantity + `)(?:,|\. )`)
	limitRangeRatio = regexp.MustCompile(`(\S+) max limit to request ratio per Container is (` + quantity + `),`)
)

// limitRangeRefusesAgent reports whether the agent breaks a rule that a refusal quotes. The refusal itself names no container.
func (d *Diagnosis) limitRangeRefusesAgent(placement, refusal string) bool {
	w := d.Starting.InPlacement(placement)
	if w == nil {
		return false
	}
	agent := podstate.Agent(&w.Template.Spec).Resources
	for _, match := range limitRangeBound.FindAllStringSubmatch(refusal, -1) {
		for _, figures := range []corev1.ResourceList{agent.Requests, agent.Limits} {
			figure, declared := figures[corev1.ResourceName(match[2])]
			order := figure.Cmp(resource.MustParse(match[3]))
			if declared && (match[1] == "minimum" && order < 0 || match[1] == "maximum" && order > 0) {
				return true
			}
		}
	}
	for _, match := range limitRangeRatio.FindAllStringSubmatch(refusal, -1) {
		name, ratio := corev1.ResourceName(strings.TrimPrefix(match[1], "[")), resource.MustParse(match[2])
		request, limit := agent.Requests[name], agent.Limits[name]
		if limit.AsApproximateFloat64() > ratio.AsApproximateFloat64()*request.AsApproximateFloat64() {
			return true
		}
	}
	return false
}

// freesQuota reports whether the pod that a quota refused would fit without the old one.
func freesQuota(old Pod, refusal string) bool {
	match := quotaUse.FindStringSubmatch(refusal)
	if match == nil {
		return false
	}
	frees := map[string]resource.Quantity{"pods": resource.MustParse("1"), "count/pods": resource.MustParse("1")}
	for name, amount := range helpers.PodRequests(old.Pod, helpers.PodResourcesOptions{}) {
		frees[string(name)], frees["requests."+string(name)] = amount, amount
	}
	for name, amount := range helpers.PodLimits(old.Pod, helpers.PodResourcesOptions{}) {
		frees["limits."+string(name)] = amount
	}
	used, limited := amounts(match[2]), amounts(match[3])
	for name, total := range amounts(match[1]) {
		total.Add(used[name])
		total.Sub(frees[name])
		if total.Cmp(limited[name]) > 0 {
			return false
		}
	}
	return true
}

// A webhook can word its refusal like a quota's, so this accepts only quantities that are sure to parse.
const quantity = `[0-9]{1,19}(?:\.[0-9]{1,9})?(?:[KMGTPE]i|[numkMGTPE])?`

var amount = regexp.MustCompile(`([\w./-]+)=(` + quantity + `)(?:,|$)`)

func amounts(text string) map[string]resource.Quantity {
	found := map[string]resource.Quantity{}
	for _, match := range amount.FindAllStringSubmatch(text, -1) {
		found[match[1]] = resource.MustParse(match[2])
	}
	return found
}

// refusedForQuota reports whether a quota has caused the blocker.
func (b blocker) refusedForQuota() bool {
	return b.Reason == v1alpha1.ReasonQuotaNotGranted || b.Reason == v1alpha1.ReasonNoRoomToSurge && b.Pods == 0
}

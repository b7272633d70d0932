package diagnose

import (
	"fmt"
	"math"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// activatorCauses says why the activator is not ready, if the server waits for that.
func (d *Diagnosis) activatorCauses() (causes []cause.Cause) {
	if !d.Latest.HasActivator() && !d.Server.Spec.Suspend && d.RolledOut && slices.ContainsFunc(d.Activators, func(p Pod) bool { return podstate.Live(p.Pod) }) {
		return []cause.Cause{cause.New(v1alpha1.ReasonInstancesProvisioning, "the activator is about to stop, and may still refuse requests")}
	}
	if !d.AwaitsActivator {
		return nil
	}
	for _, pod := range d.Activators {
		for _, c := range pod.attribute(d.podCauses(pod)) {
			if podstate.Live(pod.Pod) && c.Priority() > cause.Waiting {
				causes = append(causes, ofActivator(c))
			}
		}
	}
	if _, refused := d.Refusals[""]; len(causes) == 0 && !refused {
		causes = append(causes, cause.New(v1alpha1.ReasonInstancesProvisioning, "the activator is starting, which answers while the server has no pod"))
	}
	return causes
}

// ofActivator keeps a fault of the activator from being taken for one of the server's pods, or of a revision.
func ofActivator(c cause.Cause) cause.Cause {
	c.Message, c.Placement, c.Revision = cause.Cut("the activator: "+c.Message), "", 0
	return c
}

// maxWaitingAdvice is for an activator that is refused the memory limit which its maxWaiting needs. For any other refusal it returns "".
func (d *Diagnosis) maxWaitingAdvice(placement, refusal string) string {
	w := d.Starting.InPlacement(placement)
	if w == nil || w.Role != v1alpha1.RoleActivator {
		return ""
	}
	proxy, resources := podstate.AgentConfig(&w.Template.Spec).Proxy, podstate.Agent(&w.Template.Spec).Resources
	if proxy == nil || proxy.Activator == nil || proxy.Activator.MaxWaiting == 0 || resources.Limits.Memory().IsZero() {
		return ""
	}
	needed, allowed := render.ActivatorMemory(int64(proxy.Activator.MaxWaiting)), allowedMemoryLimit(refusal, resources.Requests.Memory())
	if needed.AsApproximateFloat64() <= allowed {
		return ""
	}
	advice := fmt.Sprintf("spec.proxy.activator.maxWaiting is %d, which needs a memory limit of %s; ", proxy.Activator.MaxWaiting, needed)
	if fits := (int64(allowed) - render.ActivatorMemory(0).Value()) / agentapi.BytesPerProxyConnection; fits > 0 {
		return advice + fmt.Sprintf("set maxWaiting to %d or less, or allow that limit", fits)
	}
	return advice + fmt.Sprintf("allow that limit, since even a maxWaiting of 1 needs %s", render.ActivatorMemory(1))
}

var memoryBound = regexp.MustCompile(`(maximum memory usage|memory max limit to request ratio) per (?:Container|Pod) is (` + quantity + `),`)

// allowedMemoryLimit returns the most bytes that the rules in a refusal allow as the limit of a pod's only container.
func allowedMemoryLimit(refusal string, request *resource.Quantity) float64 {
	bytes := func(q resource.Quantity) float64 { return q.AsApproximateFloat64() }
	allowed := math.Inf(1)
	for _, match := range memoryBound.FindAllStringSubmatch(refusal, -1) {
		bound := bytes(resource.MustParse(match[2]))
		if match[1] != "maximum memory usage" {
			bound *= bytes(*request)
		}
		allowed = min(allowed, bound)
	}
	if match := quotaUse.FindStringSubmatch(refusal); match != nil {
		if limited, counts := amounts(match[3])["limits.memory"]; counts {
			allowed = min(allowed, max(0, bytes(limited)-bytes(amounts(match[2])["limits.memory"])))
		}
	}
	return allowed
}

// selector is for the scale subresource. Neither the activator nor a worker is a replica.
func (d *Diagnosis) selector() string {
	selector := labels.Set{v1alpha1.LabelServer: d.Server.Name}.String()
	// The client of the scale subresource, which kubectl and the HPA use, refuses the operator "!=".
	if d.Latest.HasGroups() || d.Workloads.HasGroups() {
		selector += "," + v1alpha1.LabelRole + " notin (" + v1alpha1.RoleActivator + "," + v1alpha1.RoleWorker + ")"
	} else if d.Latest.HasActivator() || d.Workloads.HasActivator() || d.Server.Spec.Suspend || len(d.Activators) > 0 {
		selector += "," + v1alpha1.LabelRole + " notin (" + v1alpha1.RoleActivator + ")"
	}
	return selector
}

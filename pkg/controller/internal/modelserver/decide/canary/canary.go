// Package canary decides about a release by canary: [Decide] says what its stored state calls for, and [Advance] gives the next state.
package canary

import (
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/fallback"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/service"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/fingerprint"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// Input is what a canary depends on.
type Input struct {
	Server    *v1alpha1.ModelServer
	Revisions revision.State
	// Objects were applied for the stable pods. LiveExtras are the canary's own.
	Objects, LiveExtras manifest.Set
	// Pods run the server, as stable pods or as a canary. Agents are by pod.
	Pods   []corev1.Pod
	Agents map[types.UID]agentapi.Report
	// Sources describe the Secrets that the server refers to. They are nil while those cannot be read.
	Sources refdata.Sources
	Now     time.Time
}

// Plan is the canary's part in a plan. It follows the stored status.canary, so that nothing is done that a restart would forget.
type Plan struct {
	// Objects are to exist.
	Objects manifest.Set
	// Fallbacks is how the pods of a running canary are divided.
	Fallbacks fallback.Plan
	// Settings are for the proxies of the stable pods and the canary's, by pod. They are zero outside a canary.
	Settings map[types.UID]agentapi.Settings
	// Holds is true while the latest revision must reach neither the stable pods nor their Service.
	Holds bool
	// Runs is true until the canary has failed or has been promoted.
	Runs bool
	// StandIn is the address of the canary's Service while its pods take all requests, because no stable pod serves.
	StandIn string
	// Causes keep the checks from being sent.
	Causes []cause.Cause
}

// Decide returns what the stored state calls for.
func Decide(in Input) Plan {
	c := evaluate(in)
	plan := Plan{Settings: c.settings(), Holds: c.due || c.stored != nil, Runs: c.due || c.running() != nil, Causes: c.checkFaults}
	plan.Fallbacks = c.divide()
	plan.Objects = c.objects(plan.Fallbacks.Counts)
	if c.standsIn {
		plan.StandIn = c.address
	}
	if c.stored != nil && c.stored.Phase == v1alpha1.CanaryPhasePromoted {
		// After the last step the stable pods wait for the canary's pods, whose room they may need.
		mayRun := func(pod corev1.Pod) bool { return podstate.IsCanary(&pod) && podstate.MayRun(&pod, in.Now) }
		plan.Holds = !c.reachedStable && !c.standsIn && (slices.ContainsFunc(in.Pods, mayRun) || len(workload.In(in.LiveExtras)) > 0)
	}
	return plan
}

// canary is one evaluation of an Input.
type canary struct {
	Input
	// spec is nil if the server asks for no canary.
	spec *v1alpha1.Canary
	// stored is the server's status.canary if that is about the latest revision, and still counts.
	stored *v1alpha1.CanaryStatus
	// due is true if the latest revision must pass a canary that has not begun.
	due bool
	// reachedStable is true once the latest revision has been applied to a workload of the stable pods.
	reachedStable bool
	// rendered are the objects of a running canary, without counts. address is that of its Service, once that exists.
	rendered manifest.Set
	address  string
	// checkFaults keep the checks from being sent. That must not fail the canary, so its pods wait.
	checkFaults []cause.Cause
	// stableServes is true if a stable pod is ready. standsIn is true if the canary's pods take the Service's requests since none is.
	stableServes, standsIn bool
}

func evaluate(in Input) *canary {
	c := &canary{Input: in, spec: in.Server.Spec.Rollout.Canary}
	latest, status, current := in.Revisions.Latest(), in.Server.Status.Canary, in.Server.Status.CurrentRevision
	c.checkFaults = checkFaults(in)
	if latest == nil || c.spec == nil && status == nil {
		return c
	}
	number := latest.Spec.Revision
	c.stableServes = slices.ContainsFunc(in.Pods, podstate.ServesAsStable)
	c.reachedStable = current >= number || slices.ContainsFunc(workload.In(in.Objects), func(w *workload.Workload) bool { return w.Revision >= number })
	// A promoted canary is kept until its revision is current, or a cache that is behind could start it again.
	if status != nil && status.Revision == number && (!c.reachedStable || status.Phase == v1alpha1.CanaryPhasePromoted && current < number) {
		c.stored = status
	}
	c.due = c.stored == nil && c.spec != nil && !c.reachedStable && c.canBegin(latest)
	if (c.running() != nil || c.mayStandIn()) && latest.Service() != nil {
		c.rendered = render.Canary(latest.Workloads(), latest.Service(), number, ptr.Deref(c.spec, v1alpha1.Canary{}).Checks)
		c.address = service.ForwardingAddress(c.rendered, in.LiveExtras)
		c.standsIn = c.mayStandIn() && c.readyPods() > 0
	}
	return c
}

// running returns the stored canary if it is in one of the spec's steps.
func (c *canary) running() *v1alpha1.CanaryStatus {
	if c.stored != nil && c.stored.Phase == v1alpha1.CanaryPhaseRunning && c.spec != nil {
		return c.stored
	}
	return nil
}

// canBegin reports whether a revision has new pods, and stable pods that could forward requests to those, now or after a wake.
func (c *canary) canBegin(latest *revision.Revision) bool {
	if latest.Service() == nil || latest.Succeeded || latest.Spec.RollbackOf != 0 || latest.Workloads().HasGroups() {
		return false
	}
	canForward := slices.ContainsFunc(c.Pods, func(pod corev1.Pod) bool { return podstate.Ready(&pod) && manifest.Role(&pod) == v1alpha1.RoleStable })
	canForward = canForward || !c.stableServes && c.stableSleepsOrWakes()
	// While the proxy is being turned on, the Service would select the canary's pods too.
	selectsCanary := slices.ContainsFunc(append(c.Objects.Services(), latest.Service()), func(s *corev1.Service) bool { return !service.SelectsProxiedPods(s) })
	return canForward && !selectsCanary && len(changedWorkloads(c.Revisions, workload.In(c.Objects))) > 0
}

// changedWorkloads returns those of the latest revision that run something else than the stable ones do.
func changedWorkloads(revisions revision.State, stable workload.List) workload.List {
	return slices.DeleteFunc(slices.Clone(revisions.Latest().Workloads()), func(wanted *workload.Workload) bool {
		live := stable.Named(wanted.Name)
		// The live template has the API server's defaults, so the stored one is compared.
		return live != nil && (live.TemplateHash() == wanted.TemplateHash() ||
			slices.ContainsFunc(revisions.Find(live.Revision).Workloads(), func(w *workload.Workload) bool { return sameServer(w, wanted) }))
	})
}

// sameServer reports whether two rendered workloads have pods that differ at most by a restart or by the agent's image.
func sameServer(a, b *workload.Workload) bool {
	essence := func(w *workload.Workload) string {
		template := w.Template.DeepCopy()
		delete(template.Annotations, v1alpha1.AnnotationRestartedAt)
		delete(template.Annotations, v1alpha1.AnnotationTemplateHash)
		for i, c := range template.Spec.InitContainers {
			if c.Image == podstate.Agent(&w.Template.Spec).Image {
				template.Spec.InitContainers[i].Image = ""
			}
		}
		return fingerprint.Of(*template)
	}
	return essence(a) == essence(b)
}

// divide divides the canary's pods among the placements that the revision changes. A fallback that it leaves as it is would prove nothing.
// It gives no counts if the canary is to have no objects.
func (c *canary) divide() (plan fallback.Plan) {
	live := workload.In(c.LiveExtras)
	switch {
	case c.running() != nil && (len(c.checkFaults) == 0 || len(live) > 0):
		// The workloads of an earlier revision's canary have other names, and are about to go.
		live = slices.DeleteFunc(live, func(w *workload.Workload) bool { return c.rendered.Find(w.Object) == nil })
		plan = fallback.Decide(fallback.Input{
			Replicas: c.wantedPods(c.stored), Wanted: changedWorkloads(c.Revisions, workload.In(c.Objects)), Live: live,
			Pods: c.Pods, Shortfalls: c.Server.Status.Shortfalls, Now: c.Now,
		})
		plan.Covered.Delete(c.returningTo())
	case c.standsIn:
		plan.Counts = map[string]int32{}
		for _, w := range live {
			plan.Counts[w.Placement] = w.Replicas
		}
	}
	return plan // It may have been promoted; or no pod could pass its checks, and so its progress deadline must not begin.
}

// returningTo returns a placement with a fallback in which a pod of the canary has found room and is not ready yet, or "".
func (c *canary) returningTo() string {
	for i := range c.Pods {
		pod := &c.Pods[i]
		if c.isOwn(pod) && podstate.Live(pod) && podstate.HasRoomAndIsNotReady(pod) && c.Revisions.Latest().Workloads().FallbackOf(manifest.Placement(pod)) != nil {
			return manifest.Placement(pod)
		}
	}
	return ""
}

func (c *canary) objects(counts map[string]int32) (objects manifest.Set) {
	if counts == nil {
		return nil
	}
	for _, object := range c.rendered {
		if w := workload.Of(object); w == nil {
			objects = append(objects, object)
		} else if count, changed := counts[w.Placement]; changed {
			objects = append(objects, w.Scaled(c.Server, count))
		}
	}
	return objects
}

// wantedPods returns how many pods the canary is to have in a step.
func (c *canary) wantedPods(status *v1alpha1.CanaryStatus) int32 {
	replicas, weight := manifest.Replicas(c.Server), max(status.Weight, stepOf(c.spec, status).Weight)
	hasRun := status.StepStartedAt != nil || status.Step > 1
	hasPods := slices.ContainsFunc(workload.In(c.LiveExtras), func(w *workload.Workload) bool { return w.Replicas > 0 })
	switch {
	case replicas == 0 && !c.Server.Spec.Suspend && len(c.spec.Checks) > 0 && !status.Checked && !hasRun:
		return 1 // The checks need no traffic.
	case !c.stableServes && !c.stableHasFailed() && (!hasRun || !hasPods):
		return 0 // On a wake the stable pods come first. There may be only one GPU.
	}
	return min(replicas, max(1, int32(math.Ceil(float64(replicas)*float64(weight)/100))))
}

// readyPods counts the canary's ready pods. It is 0 while its Service is missing, or would still lead to the canary of an earlier revision.
func (c *canary) readyPods() (ready int32) {
	for i := range c.Pods {
		switch pod := &c.Pods[i]; {
		case !podstate.IsCanary(pod) || !podstate.Live(pod):
		case !c.isOwn(pod), c.address == "":
			return 0
		case podstate.Ready(pod):
			ready++
		}
	}
	return ready
}

// isOwn reports whether a pod is this canary's, and not that of an earlier revision's.
func (c *canary) isOwn(pod *corev1.Pod) bool {
	return podstate.IsCanary(pod) && c.Revisions.RevisionOf(pod) == c.Revisions.Highest
}

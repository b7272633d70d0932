// Package activator decides when the activator runs, which holds a server's requests while no pod can take them.
package activator

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/service"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// Input is what the activator's part in a plan depends on.
type Input struct {
	Server *v1alpha1.ModelServer
	// Objects were applied for the stable pods. LiveExtras are the activator's own.
	Objects, LiveExtras manifest.Set
	// Revision is the one whose pods the activator stands in for. If it is nil, the activator is derived from Objects.
	Revision *revision.Revision
	// Pods run the server, and Activators are the activator's.
	Pods, Activators []corev1.Pod
	// WillServe are the placements in which the rollout leaves a ready stable pod in service.
	WillServe []string
	// StandIn is the address of a canary that takes the requests in place of the stable pods, or empty.
	StandIn string
	Now     time.Time
}

// Plan is the activator's part in a plan. The zero value is that of a server without an activator.
type Plan struct {
	// Objects are to exist.
	Objects manifest.Set
	// Settings are for the activator's proxies, by pod.
	Settings map[types.UID]agentapi.Settings
	// HoldsLastPod is true if the server's last pods must wait for the activator to be ready.
	HoldsLastPod bool
	// Awaited is true then too, and while a sleeping server's activator is not ready.
	Awaited bool
	// HandsOver is true if the last pod is to stop because the activator serves, or the other way round.
	// The plan must then not be carried out if a workload has changed since it was read, or both could stop.
	HandsOver bool
}

// Decide runs the activator unless a pod serves that will go on serving.
func Decide(in Input) (plan Plan) {
	rendered := renderFor(in.Revision, in.Objects, in.Server.Spec.Suspend)
	if len(rendered) == 0 {
		return plan
	}
	own, stable := workload.In(in.LiveExtras), workload.In(in.Objects)
	runs := slices.ContainsFunc(own, func(w *workload.Workload) bool { return w.Replicas > 0 })
	canTakeOver := slices.ContainsFunc(stable, func(w *workload.Workload) bool { return keepsReadyPod(w) && slices.Contains(in.WillServe, w.Placement) })
	needed := len(in.WillServe) == 0
	var replicas int32
	if needed || runs && !canTakeOver {
		replicas = 1
	}
	plan.Objects = rendered.With(workload.In(rendered)[0].Scaled(in.Server, replicas))

	ready := slices.ContainsFunc(in.Activators, func(pod corev1.Pod) bool { return podstate.Ready(&pod) })
	serves := slices.ContainsFunc(in.Pods, podstate.ServesAsStable)
	plan.HoldsLastPod = needed && serves && !mustStop(in.Server) && (!ready || !slices.ContainsFunc(own, keepsReadyPod))
	plan.Awaited = plan.HoldsLastPod || needed && !ready && manifest.Replicas(in.Server) == 0
	plan.HandsOver = needed && serves && !plan.HoldsLastPod || runs && replicas == 0

	plan.Settings = settingsFor(in, agentapi.Settings{
		ForwardTo: service.ForwardingAddress(rendered, in.LiveExtras), Suspended: in.Server.Spec.Suspend,
		Stalled: in.Server.Spec.Suspend || !serves && cannotServe(in.Server, len(stable) > 0, in.Now),
	})
	return plan
}

// mustStop reports whether a suspension no longer waits for the activator, which may need the room of the server's last pod.
func mustStop(server *v1alpha1.ModelServer) bool {
	return server.Spec.Suspend && slices.ContainsFunc(server.Status.Blockers, func(b v1alpha1.Blocker) bool {
		return cause.IsFault(b.Reason) && b.Placement == "" && b.Revision == 0 // The activator has neither.
	})
}

// settingsFor gives each live activator the settings for the stable pods, unless a canary stands in for those.
func settingsFor(in Input, settings agentapi.Settings) map[types.UID]agentapi.Settings {
	if in.StandIn != "" {
		settings = agentapi.Settings{ForwardTo: in.StandIn}
	}
	byPod := map[types.UID]agentapi.Settings{}
	for _, pod := range in.Activators {
		if settings.ForwardTo != "" && podstate.Live(&pod) {
			byPod[pod.UID] = settings
		}
	}
	return byPod
}

// renderFor returns the activator's objects, or nil if there is to be none. Every suspended server with a proxy has one, to refuse its requests.
func renderFor(r *revision.Revision, live manifest.Set, suspended bool) manifest.Set {
	if r != nil {
		live = manifest.All[manifest.Object](r.Phases)
	}
	if workloads, services := workload.In(live), live.Services(); len(workloads) > 0 && len(services) > 0 && (suspended || workloads.HasActivator()) {
		return render.Activator(workloads[0], services[0])
	}
	return nil
}

// keepsReadyPod reports whether a workload has a ready pod that it is not about to delete.
// A pod alone cannot tell: it still looks ready for a moment after its workload's count has gone to zero, even if that has risen again.
func keepsReadyPod(w *workload.Workload) bool {
	return w.Replicas > 0 && w.Status.Current && w.Status.Ready > 0
}

// cannotServe reports whether a request would wait in vain for a server that has no ready pod.
func cannotServe(server *v1alpha1.ModelServer, hasWorkloads bool, now time.Time) bool {
	stalled := meta.FindStatusCondition(server.Status.Conditions, v1alpha1.ConditionStalled)
	if stalled == nil || stalled.Status != metav1.ConditionTrue || manifest.Replicas(server) == 0 {
		return false
	}
	// A rollback, or a spec that cannot be applied, stalls a server whose workloads may well start pods.
	if stalled.Reason == v1alpha1.ReasonRolledBack || cause.Priority(stalled.Reason) >= cause.Fatal && hasWorkloads {
		return slices.ContainsFunc(server.Status.Blockers, func(b v1alpha1.Blocker) bool {
			return b.Pods > 0 && cause.Priority(b.Reason) >= cause.Serious && now.Sub(b.Since.Time) >= cause.StallDelay
		})
	}
	return true
}

package rollout_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/activator"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/canary"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/rollout"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	fixture "github.com/modelkeel/modelkeel/pkg/internal/server/revision/revisiontest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// world is a server with a proxy, whose revision 1 has succeeded and runs, and whose revision 2 is the latest. Both are really rendered.
type world struct {
	*testing.T
	rollout.Input
	Agents map[types.UID]agentapi.Report
	// sources and failures are for the canary.
	sources  refdata.Sources
	failures []cause.Cause
	stored   [2]*v1alpha1.ModelServerRevision
}

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// newWorld takes fields of the spec. Revision 2 has the image v2, unless change makes it differ in another way.
func newWorld(t *testing.T, fields string, change func(*v1alpha1.ModelServer)) *world {
	t.Helper()
	w := &world{T: t, Input: rollout.Input{Now: start}, Agents: map[types.UID]agentapi.Report{}}
	w.sources = refdata.Sources{}
	w.Server = kube.Parse[v1alpha1.ModelServer](t, `{metadata: {name: llm}, spec: {template: {spec: {containers: [{name: a, image: v1, ports: [{containerPort: 80}]}]}}, `+fields+`}}`)
	w.Server.Spec.Proxy.Enabled, w.Server.Spec.ProgressDeadlineSeconds = new(true), new(int32(1800))
	objects := func() []manifest.Object {
		return render.Render(render.Input{Server: w.Server, AgentImage: "agent"}).Objects()
	}
	w.stored[0] = fixture.Revision(1, "succeeded", objects()...)
	for _, object := range objects() {
		if d, ok := object.(*appsv1.Deployment); ok {
			d.Spec.Replicas, d.Status.ReadyReplicas = new(manifest.Replicas(w.Server)), manifest.Replicas(w.Server)
			w.Pods = append(w.Pods, podOf(d, "stable"))
		}
		w.Objects = append(w.Objects, fixture.Applied(1, object))
	}
	if change == nil {
		w.Server.Spec.Template.Spec.Containers[0].Image = "v2"
	} else {
		change(w.Server)
	}
	w.stored[1] = fixture.Revision(2, "", objects()...)
	return w
}

func podOf(d *appsv1.Deployment, uid types.UID) corev1.Pod {
	pod := fixture.Pod("", corev1.ConditionTrue)
	pod.ObjectMeta, pod.Spec = *d.Spec.Template.ObjectMeta.DeepCopy(), d.Spec.Template.Spec
	pod.CreationTimestamp = metav1.NewTime(start)
	pod.UID, pod.Spec.NodeName, pod.Status.ContainerStatuses = uid, "node", []corev1.ContainerStatus{{Ready: true}}
	return pod
}

// decided has all decisions of one reconcile.
type decided struct {
	rollout.Actions
	activator.Plan
	// Canary is the next status.canary.
	Canary   *v1alpha1.CanaryStatus
	next     canary.Next
	byCanary canary.Plan
	live     workload.List
}

func (w *world) plan() decided {
	w.Revisions = revision.NewState(w.Server, fixture.History(w.stored[:]...), w.Objects)
	in := canary.Input{
		Server: w.Server, Revisions: w.Revisions, Objects: w.Objects, LiveExtras: w.LiveExtras.WithRole(v1alpha1.RoleCanary), Pods: w.Pods, Agents: w.Agents, Sources: w.sources, Now: w.Now,
	}
	w.Canary = canary.Decide(in)
	standby, next := activator.Decide(rollout.ActivatorInput(w.Input)), canary.Advance(in, w.failures)
	return decided{Actions: rollout.Plan(w.Input, standby), Plan: standby, Canary: next.Status, next: next, byCanary: w.Canary, live: workload.In(w.Objects)}
}

// settle stores the plan's status and auxiliary objects, with a ready pod for each Deployment that has a count, until the plan stays the same.
func (w *world) settle() (actions decided) {
	for range 6 {
		actions = w.plan()
		w.Server.Status.Canary, w.LiveExtras, w.Activators = actions.Canary, nil, nil
		w.Pods = slices.DeleteFunc(w.Pods, func(pod corev1.Pod) bool { return podstate.IsCanary(&pod) })
		for _, update := range actions.Extras {
			w.LiveExtras = append(w.LiveExtras, update.Desired)
			switch object := update.Desired.(type) {
			case *corev1.Service:
				object.Spec.ClusterIP = "192.0.2.1"
			case *appsv1.Deployment:
				object.Status.ReadyReplicas = *object.Spec.Replicas
				if pod := podOf(object, types.UID(manifest.Role(object))); *object.Spec.Replicas > 0 && podstate.IsCanary(&pod) {
					w.Pods = append(w.Pods, pod)
				} else if *object.Spec.Replicas > 0 {
					w.Activators = append(w.Activators, pod)
				}
			}
		}
	}
	return actions
}

// summary has "<revision>x<count>" for the stable Deployments, and "<role>x<count>" for the others.
func summary(actions decided) string {
	var parts []string
	for _, w := range afterwards(actions.Actions, actions.live) {
		parts = append(parts, fmt.Sprintf("%dx%d", w.Revision, w.Replicas))
	}
	for _, update := range actions.Extras {
		if d, ok := update.Desired.(*appsv1.Deployment); ok {
			parts = append(parts, fmt.Sprintf("%sx%d", manifest.Role(d), *d.Spec.Replicas))
		}
	}
	return strings.Join(parts, " ")
}

// afterwards returns the stable workloads as a plan leaves them, by placement.
func afterwards(actions rollout.Actions, live workload.List) (list []workload.Workload) {
	byPlacement := map[string]workload.Workload{}
	for _, w := range live {
		byPlacement[w.Placement] = workload.Workload{Placement: w.Placement, Revision: w.Revision, Replicas: actions.Counts[w.Placement]}
	}
	for _, phase := range actions.Phases {
		for _, update := range phase.Updates {
			if w := workload.Of(update.Desired); w != nil && !update.Deferred {
				byPlacement[w.Placement] = workload.Workload{Placement: w.Placement, Revision: update.Revision, Replicas: w.Replicas}
			}
		}
	}
	return slices.SortedFunc(maps.Values(byPlacement), func(a, b workload.Workload) int { return cmp.Compare(a.Placement, b.Placement) })
}

func (w *world) settings(actions decided, pod types.UID) agentapi.Settings {
	if settings, found := actions.Settings[pod]; found {
		return settings
	}
	return actions.byCanary.Settings[pod]
}

func firstDeployment(objects manifest.Set) *appsv1.Deployment {
	return manifest.OfType[*appsv1.Deployment](objects)[0]
}

// count has a pod's proxy report requests in the tally that it was last told to keep.
func (w *world) count(pod types.UID, requests, failed int64) {
	w.Agents[pod] = agentapi.Report{Verdict: &agentapi.Verdict{Tally: agentapi.Tally{
		Name: w.settings(w.plan(), pod).Tally, Counts: agentapi.Counts{Requests: requests, Errors: failed}, Judged: true,
	}}}
}

func unready(pod *corev1.Pod) { pod.Status.Conditions[0].Status = corev1.ConditionFalse }

// sleep takes the server to zero, and its stable pods away.
func (w *world) sleep() {
	w.Server.Spec.Replicas, w.Pods = new(int32(0)), slices.DeleteFunc(w.Pods, func(pod corev1.Pod) bool { return !podstate.IsCanary(&pod) })
	clear(w.Agents)
}

// wake gives the server a stable pod that is not ready yet, as the first of its pods.
func (w *world) wake() {
	w.Server.Spec.Replicas, w.Pods = new(int32(1)), slices.Insert(w.Pods, 0, podOf(firstDeployment(w.Objects), "stable"))
	unready(&w.Pods[0])
}

func (w *world) blockStable(reason string, lasted time.Duration) {
	unready(&w.Pods[0])
	w.Server.Status.Blockers = []v1alpha1.Blocker{{Reason: reason, Placement: v1alpha1.DefaultPlacement, Revision: 1, Since: metav1.NewTime(w.Now.Add(-lasted))}}
}

func (w *world) tally(pod types.UID) *agentapi.Tally { return &w.Agents[pod].Verdict.Tally }

func ready(pod *corev1.Pod) { pod.Status.Conditions[0].Status = corev1.ConditionTrue }

package rollout_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/rollout"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	fixture "github.com/modelkeel/modelkeel/pkg/internal/server/revision/revisiontest"
)

// world is a server with a proxy, whose revision 1 has succeeded and runs, and whose revision 2 is the latest. Both are really rendered.
type world struct {
	*testing.T
	rollout.Input
	stored [2]*v1alpha1.ModelServerRevision
}

// newWorld takes fields of the spec. Revision 2 has the image v2, unless change makes it differ in another way.
func newWorld(t *testing.T, fields string, change func(*v1alpha1.ModelServer)) *world {
	t.Helper()
	w := &world{T: t, Input: rollout.Input{Now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), Agents: map[types.UID]agentapi.Report{}}}
	w.Server = kube.Parse[v1alpha1.ModelServer](t, `{metadata: {name: llm}, spec: {template: {spec: {containers: [{name: a, image: v1, ports: [{containerPort: 80}]}]}}, `+fields+`}}`)
	w.Server.Spec.Proxy.Enabled = new(true)
	objects := func() []manifest.Object {
		return manifest.All[manifest.Object](render.Render(render.Input{Server: w.Server, AgentImage: "agent"}).Phases)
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
	pod.UID, pod.Spec.NodeName, pod.Status.ContainerStatuses = uid, "node", []corev1.ContainerStatus{{Ready: true}}
	return pod
}

func (w *world) plan() rollout.Actions {
	w.Revisions = revision.NewState(w.Server, fixture.History(w.stored[:]...), w.Objects)
	latest := w.Revisions.Latest()
	w.Candidates = slices.Concat(render.Activator(latest.Deployments()[0], latest.Service()), render.Canary(latest.Deployments(), latest.Service(), 2))
	return rollout.Plan(w.Input)
}

// settle stores the plan's status and auxiliary objects, with a ready pod for each Deployment that has a count, until the plan stays the same.
func (w *world) settle() (actions rollout.Actions) {
	for range 6 {
		actions = w.plan()
		w.Server.Status.Canary, w.Auxiliary, w.Activators = actions.Canary, nil, nil
		w.Pods = slices.DeleteFunc(w.Pods, func(pod corev1.Pod) bool { return podstate.IsCanary(&pod) })
		for _, update := range actions.Auxiliary {
			w.Auxiliary = append(w.Auxiliary, update.Desired)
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
func summary(actions rollout.Actions) string {
	var parts []string
	for _, w := range actions.Workloads {
		parts = append(parts, fmt.Sprintf("%dx%d", w.Revision, w.Replicas))
	}
	for _, update := range actions.Auxiliary {
		if d, ok := update.Desired.(*appsv1.Deployment); ok {
			parts = append(parts, fmt.Sprintf("%sx%d", manifest.Role(d), *d.Spec.Replicas))
		}
	}
	return strings.Join(parts, " ")
}

func (w *world) settings(actions rollout.Actions, pod types.UID) (settings agentapi.Settings) {
	require.NoError(w, json.Unmarshal([]byte(cmp.Or(actions.Settings[pod], "{}")), &settings))
	return settings
}

// count has a pod's proxy report requests in the tally that it was last told to keep.
func (w *world) count(pod types.UID, requests, failed int64) {
	w.Agents[pod] = agentapi.Report{Verdict: &agentapi.Verdict{Tally: agentapi.Tally{Name: w.settings(w.plan(), pod).Tally, Requests: requests, Errors: failed}}}
}

func unready(pod *corev1.Pod) { pod.Status.Conditions[0].Status = corev1.ConditionFalse }

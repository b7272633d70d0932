package rollout_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/activator"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/rollout"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	fixture "github.com/modelkeel/modelkeel/pkg/internal/server/revision/revisiontest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

func recreate(d *appsv1.Deployment) { d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType }

func noSurge(d *appsv1.Deployment) {
	d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromString("0%"))}
}

// running returns a Deployment that was applied from revision 1, and whose pods are all available.
func running(placement string, replicas int32, changes ...func(*appsv1.Deployment)) manifest.Object {
	return fixture.Applied(1, fixture.Deployment(placement, "old", append([]func(*appsv1.Deployment){func(d *appsv1.Deployment) {
		d.Spec.Replicas = &replicas
		d.Status = appsv1.DeploymentStatus{Replicas: replicas, UpdatedReplicas: replicas, AvailableReplicas: replicas}
	}}, changes...)...))
}

func newService(targetPort string) *corev1.Service {
	return &corev1.Service{
		TypeMeta: manifest.ServiceKind, ObjectMeta: metav1.ObjectMeta{Name: "service", Labels: map[string]string{v1alpha1.LabelServer: "llm"}},
		Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromString(targetPort)}}},
	}
}

// plan plans for a server whose revision 1 has succeeded with the placement "a", and whose revision 2 is latest.
func plan(in rollout.Input, replicas int32, latest *v1alpha1.ModelServerRevision) rollout.Actions {
	in.Server = &v1alpha1.ModelServer{ObjectMeta: kube.Named("llm"), Spec: v1alpha1.ModelServerSpec{Replicas: &replicas}}
	history := fixture.History(fixture.Revision(1, "succeeded", fixture.Deployment("a", "old")), latest)
	in.Revisions = revision.NewState(in.Server, history, in.Objects)
	return rollout.Plan(in, activator.Plan{})
}

func TestWorkloads(t *testing.T) {
	a, b := fixture.Deployment("a", "new"), fixture.Deployment("b", "new")
	tightB, live := fixture.Deployment("b", "new", noSurge), manifest.Set{running("a", 4)}
	midRollout := manifest.Set{running("a", 2, func(d *appsv1.Deployment) { d.Status.UpdatedReplicas = 1 })}
	for name, c := range map[string]struct {
		in     rollout.Input
		latest *v1alpha1.ModelServerRevision
		// want has placement@revision=replicas for each workload.
		want string
	}{
		"a new template":                        {rollout.Input{Objects: live}, fixture.Revision(2, "", a), "a@2=4"},
		"an old placement keeps its count":      {rollout.Input{Objects: live}, fixture.Revision(2, "", a, b), "a@2=4 b@2=2 transitional"},
		"also if the revision has dropped it":   {rollout.Input{Objects: live}, fixture.Revision(2, "", b), "a@1=4 b@2=4 transitional"},
		"until the revision has succeeded":      {rollout.Input{Objects: live}, fixture.Revision(2, "succeeded", b), "a@1=0 b@2=4"},
		"without surge it makes room at once":   {rollout.Input{Objects: live}, fixture.Revision(2, "", tightB), "a@1=0 b@2=4"},
		"so it does with Recreate":              {rollout.Input{Objects: live}, fixture.Revision(2, "", fixture.Deployment("b", "new", recreate)), "a@1=0 b@2=4"},
		"but not for pods that cannot start":    {rollout.Input{Objects: live, DataMissing: true}, fixture.Revision(2, "", tightB), "a@1=4 b@2=4 transitional"},
		"nor for pods that might not":           {rollout.Input{Objects: live, DataUnknown: true}, fixture.Revision(2, "", tightB), "a@1=4 b@2=4 transitional"},
		"a failed read takes no room back":      {rollout.Input{Objects: manifest.Set{running("a", 0)}, DataUnknown: true}, fixture.Revision(2, "", tightB), "a@1=0 b@2=4"},
		"missing data defers a new template":    {rollout.Input{Objects: manifest.Set{running("a", 1)}, DataMissing: true}, fixture.Revision(2, "", a), "a@1=4"},
		"so does a failed read":                 {rollout.Input{Objects: live, DataUnknown: true}, fixture.Revision(2, "", a), "a@1=4"},
		"unless no pod runs":                    {rollout.Input{Objects: manifest.Set{running("a", 0)}, DataMissing: true}, fixture.Revision(2, "", a), "a@2=4"},
		"or the template is the same":           {rollout.Input{Objects: live, DataMissing: true}, fixture.Revision(2, "", fixture.Deployment("a", "old")), "a@2=4"},
		"Recreate with mixed pods is unscaled":  {rollout.Input{Objects: midRollout}, fixture.Revision(2, "", fixture.Deployment("a", "new", recreate)), "a@2=2 transitional"},
		"a rolling update with them is scaled":  {rollout.Input{Objects: midRollout}, fixture.Revision(2, "", a), "a@2=4"},
		"an unrecorded rollback is not applied": {rollout.Input{Objects: live}, fixture.Revision(2, "rollback", a), "a@1=4"},
		"without a revision, live weights count": {
			rollout.Input{Objects: manifest.Set{running("a", 1, fixture.Weight("3")), running("b", 1)}}, fixture.Revision(2, "damaged"), "a@1=3 b@1=1 transitional",
		},
	} {
		actions := plan(c.in, 4, c.latest)
		var got []string
		for _, w := range afterwards(actions, workload.In(c.in.Objects)) {
			got = append(got, fmt.Sprintf("%s@%d=%d", w.Placement, w.Revision, w.Replicas))
		}
		if actions.Transitional {
			got = append(got, "transitional")
		}
		assert.Equal(t, c.want, strings.Join(got, " "), name)
	}
}

func TestAServiceIsReroutedOnlyOnceANewPodIsReady(t *testing.T) {
	ours := manifest.Set{running("a", 1), fixture.Applied(1, newService("old"))}
	oldPod, starting, ready := fixture.Pod("old", corev1.ConditionTrue), fixture.Pod("new", corev1.ConditionFalse), fixture.Pod("new", corev1.ConditionTrue)
	for name, c := range map[string]struct {
		in       rollout.Input
		replicas int32
		port     string
		deferred bool
	}{
		"no new pod is ready":           {rollout.Input{Objects: ours, Pods: []corev1.Pod{oldPod, starting}}, 1, "new", true},
		"a new pod is ready":            {rollout.Input{Objects: ours, Pods: []corev1.Pod{oldPod, ready}}, 1, "new", false},
		"the port is the same":          {rollout.Input{Objects: ours}, 1, "old", false},
		"no pod is wanted":              {rollout.Input{Objects: ours}, 0, "new", false},
		"no pod serves":                 {rollout.Input{Objects: ours[1:]}, 1, "new", false},
		"someone else's pods may serve": {rollout.Input{Unowned: manifest.Set{newService("old")}}, 1, "new", true},
		"there is no Service yet":       {rollout.Input{Objects: ours[:1]}, 1, "new", false},
	} {
		actions := plan(c.in, c.replicas, fixture.Revision(2, "", fixture.Deployment("a", "new"), newService(c.port)))
		assert.Equal(t, c.deferred, actions.Phases[0].Updates[1].Deferred, name)
	}
}

func TestPhasesWaitOnlyUntilTheRevisionHasSucceededAndObsoleteObjectsGoInReverse(t *testing.T) {
	live := manifest.Set{fixture.Addon("policy", "policies"), fixture.Addon("route", "publish"), running("a", 1), running("b", 1)}
	for traits, blocks := range map[string]bool{"": true, "succeeded": false} {
		actions := plan(rollout.Input{Objects: live}, 1, fixture.Revision(2, traits, fixture.Deployment("a", "new"), fixture.Addon("account", "identity")))
		require.Len(t, actions.Phases, 2)
		assert.Equal(t, "account", actions.Phases[0].Updates[0].Desired.GetName())
		assert.Equal(t, blocks, actions.Phases[0].BlocksNext)
		assert.Equal(t, []manifest.Object{live[1], live[3], live[0]}, actions.DeleteAfterSuccess)
	}
}

func TestADeploymentIsReadyWithExactlyItsPods(t *testing.T) {
	assert.True(t, rollout.Actions{}.Ready(running("a", 2)))
	for name, change := range map[string]func(*appsv1.Deployment){
		"an old pod is left":     func(d *appsv1.Deployment) { d.Status.Replicas++ },
		"a pod is old":           func(d *appsv1.Deployment) { d.Status.UpdatedReplicas-- },
		"a pod is not available": func(d *appsv1.Deployment) { d.Status.AvailableReplicas-- },
		"the status is outdated": func(d *appsv1.Deployment) { d.Generation++ },
		"it is being deleted":    func(d *appsv1.Deployment) { d.DeletionTimestamp = &metav1.Time{} },
	} {
		assert.False(t, rollout.Actions{}.Ready(running("a", 2, change)), name)
	}
}

package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

const withActivator = "proxy: {activator: {enabled: true}}, "

func TestTheActivatorIsReadyBeforeTheLastPodStops(t *testing.T) {
	asleep := func(s *v1alpha1.ModelServer) { s.Spec.Replicas = new(int32(0)) }
	for name, c := range map[string]struct {
		fields        string
		change        func(*v1alpha1.ModelServer)
		before, after string
	}{
		"a rolling update needs none": {"replicas: 1", nil, "2x1 activatorx0", "2x1 activatorx0"},
		"going to zero":               {"replicas: 3", asleep, "1x1 activatorx1", "2x0 activatorx1"},
		"Recreate":                    {"strategy: {type: Recreate}", nil, "1x1 activatorx1", "2x1 activatorx1"},
		"no surge with one replica":   {"strategy: {rollingUpdate: {maxSurge: 0}}", nil, "1x1 activatorx1", "2x1 activatorx1"},
		"no surge with two":           {"replicas: 2, strategy: {rollingUpdate: {maxSurge: 0}}", nil, "2x2 activatorx0", "2x2 activatorx0"},
		"Recreate with the same pods": {"strategy: {type: Recreate}", func(s *v1alpha1.ModelServer) { s.Spec.MinReadySeconds = 1 }, "2x1 activatorx0", "2x1 activatorx0"},
		"Recreate, held for a canary": {"strategy: {type: Recreate}, rollout: {canary: {steps: [{weight: 1}]}}", nil, "1x1 activatorx0", "1x1 activatorx0 canaryx1"},
	} {
		w := newWorld(t, withActivator+c.fields, c.change)
		assert.Equal(t, c.before, summary(w.plan()), name)
		assert.Equal(t, c.after, summary(w.settle()), name)
	}
}

func TestTheActivatorAndTheLastPodNeverStopTogether(t *testing.T) {
	for name, c := range map[string]struct {
		change    func(*appsv1.Deployment)
		handsOver bool
	}{
		"the other stays":             {func(*appsv1.Deployment) {}, true},
		"its count is zero":           {func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) }, false},
		"its count has risen again":   {func(d *appsv1.Deployment) { d.Generation += 2 }, false},
		"its pod is known to be gone": {func(d *appsv1.Deployment) { d.Status.ReadyReplicas = 0 }, false},
	} {
		// In each case both pods still look ready.
		bothReady := func() *world {
			w := newWorld(t, withActivator, func(s *v1alpha1.ModelServer) { s.Spec.Replicas = new(int32(0)) })
			w.settle()
			return w
		}
		sleeping := bothReady()
		c.change(firstDeployment(sleeping.LiveExtras))
		assert.Equal(t, map[bool]string{true: "2x0 activatorx1", false: "1x1 activatorx1"}[c.handsOver], summary(sleeping.plan()), name)
		assert.Equal(t, c.handsOver, sleeping.plan().HandsOver, name)

		waking := bothReady()
		waking.Server.Spec.Replicas = new(int32(1))
		c.change(firstDeployment(waking.Objects))
		assert.Equal(t, map[bool]string{true: "2x1 activatorx0", false: "2x1 activatorx1"}[c.handsOver], summary(waking.plan()), name)
		assert.Equal(t, c.handsOver, waking.plan().HandsOver, name)
	}
}

func TestScalingAServerThatServesStartsNoActivator(t *testing.T) {
	w := newWorld(t, withActivator, nil)
	w.settle()
	firstDeployment(w.Objects).Generation++
	assert.Equal(t, "2x1 activatorx0", summary(w.plan()))
	assert.False(t, w.plan().HandsOver)
}

func TestTheActivatorRefusesRequestsOnlyWhileTheServerIsStalledWithNoPod(t *testing.T) {
	w := newWorld(t, withActivator, nil)
	unready(&w.Pods[0])
	assert.Equal(t, "2x1 activatorx1", summary(w.plan()), "a server that is down waits for nothing")
	assert.Equal(t, agentapi.Settings{ForwardTo: "192.0.2.1:80"}, w.settings(w.settle(), "activator"))
	for reason, want := range map[string]bool{v1alpha1.ReasonModelTampered: true, v1alpha1.ReasonRolledBack: false, v1alpha1.ReasonInvalidSpec: false} {
		w.Server.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionStalled, Status: metav1.ConditionTrue, Reason: reason}}
		assert.Equal(t, want, w.settings(w.plan(), "activator").Stalled, reason)
		w.Server.Status.Blockers = []v1alpha1.Blocker{{Reason: v1alpha1.ReasonInstanceCrashing, Pods: 1}}
		assert.True(t, w.settings(w.plan(), "activator").Stalled, "%s, and the pod crashes", reason)
		w.Server.Status.Blockers = nil
	}
}

func TestTheSelectorNarrowsOnlyOnceNoLivePodWouldDropOut(t *testing.T) {
	w := newWorld(t, "", nil)
	selector := func() map[string]string { return w.plan().Phases[0].Updates[1].Desired.(*corev1.Service).Spec.Selector }
	delete(w.Pods[0].Labels, v1alpha1.LabelRole)
	assert.NotContains(t, selector(), v1alpha1.LabelServiceBackend)
	assert.False(t, w.plan().Phases[0].Updates[1].Deferred, "it widens at once")
	w.Pods[0].DeletionTimestamp = &metav1.Time{Time: w.Now}
	assert.Contains(t, selector(), v1alpha1.LabelServiceBackend)
}

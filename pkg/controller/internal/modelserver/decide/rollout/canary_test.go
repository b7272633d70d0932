package rollout_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
	fixture "github.com/modelkeel/modelkeel/pkg/internal/server/revision/revisiontest"
)

const twoSteps = "replicas: 5, rollout: {canary: {steps: [{weight: 10, duration: 5m}, {weight: 50}], analysis: {minRequests: 20}}}"

func TestWhenACanaryRuns(t *testing.T) {
	restart := func(s *v1alpha1.ModelServer) {
		s.Annotations = map[string]string{v1alpha1.AnnotationRestartedAt: "now"}
	}
	for name, c := range map[string]struct {
		change func(*v1alpha1.ModelServer)
		then   func(*world)
		want   bool
	}{
		"new pods":               {want: true},
		"a restart":              {change: restart},
		"only the Service":       {change: func(s *v1alpha1.ModelServer) { s.Spec.Service.Labels = map[string]string{"a": "b"} }},
		"a rollback":             {then: func(w *world) { w.stored[1].Spec.RollbackOf = 1 }},
		"a server that is down":  {then: func(w *world) { w.blockStable(v1alpha1.ReasonInstanceCrashing, 0) }},
		"a server at zero":       {then: (*world).sleep, want: true},
		"a server that wakes":    {then: func(w *world) { w.blockStable(v1alpha1.ReasonModelFetching, time.Hour) }, want: true},
		"one that awaits a node": {then: func(w *world) { w.blockStable(v1alpha1.ReasonUnschedulable, time.Minute) }, want: true},
		"one that gets no node":  {then: func(w *world) { w.blockStable(v1alpha1.ReasonUnschedulable, time.Hour) }},
		"pods without a proxy":   {then: func(w *world) { delete(w.Pods[0].Labels, v1alpha1.LabelRole) }},
		"a Service still wide":   {then: func(w *world) { delete(w.Objects.Services()[0].Spec.Selector, v1alpha1.LabelServiceBackend) }},
		"a rollout under way":    {then: func(w *world) { w.Objects[0].GetAnnotations()[v1alpha1.AnnotationRevision] = "2" }},
		"an earlier one's state": {then: func(w *world) { w.Server.Status.Canary = &v1alpha1.CanaryStatus{Revision: 1, Phase: "Promoted"} }, want: true},
	} {
		w := newWorld(t, twoSteps, c.change)
		if c.then != nil {
			c.then(w)
		}
		actions := w.plan()
		assert.Equal(t, []bool{c.want, c.want}, []bool{actions.Held, actions.Canary != nil}, name)
		assert.Empty(t, actions.Extras, "%s: nothing is made before the status has it", name)
	}
}

func TestACanaryThatGetsOnlyRelayedConnectionsSaysThatItCannotJudgeThem(t *testing.T) {
	w := newWorld(t, twoSteps, nil)
	w.settle()
	w.Now = w.Now.Add(time.Hour)
	w.count("canary", 0, 0)
	w.Agents["canary"].Verdict.Tally.Relayed = 100
	assert.Regexp(t, "^step 1 .* cannot be judged, .* TLS; the step lasts until `kubectl modelkeel promote ", w.settle().Canary.Message)
	w.Agents["canary"].Verdict.Tally.Requests = 1
	assert.Contains(t, w.settle().Canary.Message, "it has answered 1")
}

func TestACanaryTakesItsSteps(t *testing.T) {
	w := newWorld(t, twoSteps, nil)
	actions := w.settle()
	assert.Equal(t, "1x5 canaryx1", summary(actions))
	assert.Equal(t, agentapi.Settings{ForwardTo: "192.0.2.1:80", Weight: 10, Tally: "2/1/10"}, w.settings(actions, "stable"))
	assert.Equal(t, 5*time.Minute, actions.next.Recheck)
	assert.True(t, actions.Phases[0].Updates[1].Deferred, "the Service")

	w.Now = w.Now.Add(time.Hour)
	assert.Contains(t, w.settle().Canary.Message, "cannot pass until the canary has answered 20 requests, and it has answered 0")
	w.count("canary", 20, 2)
	assert.Contains(t, w.settle().Canary.Message, "cannot pass until the stable pods have answered 20")
	w.count("stable", 180, 18)
	actions = w.settle()
	assert.Equal(t, "1x5 canaryx3", summary(actions))
	assert.Equal(t, "step 2 of 2 begins once the canary of revision 2 has its pods ready (3)", actions.Canary.Message)
	assert.EqualValues(t, 10, w.settings(actions, "stable").Weight)

	w.Server.Spec.Replicas = new(int32(2))
	assert.EqualValues(t, 50, w.settings(w.settle(), "stable").Weight)
	assert.Zero(t, w.Server.Status.Canary.Stable, "each step has its own figures")
	for _, stale := range []string{"1/2", "2/1", "2/3", "3/full", "2", "nonsense"} {
		w.Server.Annotations = map[string]string{v1alpha1.AnnotationPromote: stale}
		assert.Equal(t, v1alpha1.CanaryPhaseRunning, w.plan().Canary.Phase, stale)
	}
	w.Server.Annotations[v1alpha1.AnnotationPromote] = "2/2"
	w.Server.Status.Canary = w.plan().Canary
	actions = w.plan()
	assert.Equal(t, "1x2", summary(actions))
	assert.Equal(t, map[types.UID]agentapi.Settings{"stable": {}}, actions.byCanary.Settings)
	require.Len(t, actions.DeleteNow, 1, "the Service stays for the pods that drain")

	w.LiveExtras, w.Pods[1].DeletionTimestamp = w.LiveExtras[1:], &metav1.Time{Time: w.Now}
	assert.Equal(t, "1x2", summary(w.plan()), "the canary drains first")
	w.Pods = w.Pods[:1]
	assert.Equal(t, "2x2", summary(w.plan()))
	assert.Len(t, w.plan().DeleteNow, 1)
}

func TestAPromotionThatIsOlderThanItsRevisionDoesNothing(t *testing.T) {
	w := newWorld(t, twoSteps, nil)
	w.Server.Annotations = map[string]string{v1alpha1.AnnotationPromote: "2/full"}
	w.stored[1].Annotations = maps.Clone(w.Server.Annotations)
	assert.Equal(t, v1alpha1.CanaryPhaseRunning, w.settle().Canary.Phase)
	w.Server.Annotations[v1alpha1.AnnotationPromote] = "02/full"
	assert.Equal(t, v1alpha1.CanaryPhasePromoted, w.settle().Canary.Phase)
}

func TestAFailedCanaryGetsNoRequestAndNeverReachesTheStablePods(t *testing.T) {
	for want, fail := range map[string]func(*world){
		"the canary failed 30 of 30": func(w *world) {
			w.count("canary", 30, 30)
			w.count("stable", 30, 0)
		},
		"a wrong answer": func(w *world) {
			w.Agents["canary"] = agentapi.Report{Verdict: &agentapi.Verdict{FailedCheck: "a wrong answer"}}
		},
	} {
		w := newWorld(t, twoSteps, nil)
		w.settle()
		fail(w)
		w.Server.Annotations = map[string]string{v1alpha1.AnnotationPromote: "2/full"}
		actions := w.settle()
		assert.Equal(t, v1alpha1.CanaryPhaseFailed, actions.Canary.Phase)
		assert.Contains(t, actions.Canary.Message, want)
		assert.Equal(t, "1x5", summary(actions))
		assert.Equal(t, map[types.UID]agentapi.Settings{"stable": {}}, actions.byCanary.Settings)
	}
}

func TestACanaryWithNoReadyPodGetsNoWeightAndDoesNotPass(t *testing.T) {
	w := newWorld(t, twoSteps, nil)
	w.settle()
	w.count("canary", 100, 0)
	w.Now = w.Now.Add(time.Hour)
	unready(&w.Pods[1])
	assert.Zero(t, w.settings(w.plan(), "stable").Weight)
	assert.Contains(t, w.plan().Canary.Message, "no pod of the canary is ready")
	w.Server.Spec.Replicas = new(int32(0))
	assert.Equal(t, "step 1 of 2 waits for requests, until the server is scaled up; to release without it, run `kubectl modelkeel promote llm --full`", w.plan().Canary.Message)
}

func TestAStableObjectThatIsDeletedDuringACanaryComesBackAsItWas(t *testing.T) {
	w := newWorld(t, twoSteps, nil)
	w.settle()
	w.Objects = nil
	assert.Equal(t, "1x5 canaryx1", summary(w.plan()))
	assert.EqualValues(t, 1, w.plan().Phases[0].Updates[1].Revision, "the Service")
}

func TestACanaryRunsOnlyInThePlacementsThatChange(t *testing.T) {
	w := newWorld(t, twoSteps+", placements: [{name: a}, {name: b}]", func(s *v1alpha1.ModelServer) { s.Spec.Placements[1].NodeSelector = map[string]string{"gpu": "l4"} })
	assert.Equal(t, "1x3 1x2 canaryx1", summary(w.settle()))
	assert.Equal(t, "b", manifest.Placement(w.LiveExtras[0]))
}

func TestACanarysPodGetsItsChecksOnceItsServerIsReadyAndTheyAreValid(t *testing.T) {
	w := newWorld(t, "rollout: {canary: {steps: [{weight: 0}], checks: [{name: a, path: /, expect: Paris}]}}", nil)
	assert.Equal(t, []agentapi.Check{{Name: "a", Path: "/", Expect: "Paris"}}, w.settings(w.settle(), "canary").Checks)
	waiting := agentapi.Settings{Tally: "2/1/0", AwaitChecks: true}
	w.Pods[1].Status.ContainerStatuses[0].Ready = false
	assert.Equal(t, waiting, w.settings(w.plan(), "canary"))
	w.Pods[1].Status.ContainerStatuses[0].Ready, w.Server.Spec.Rollout.Canary.Checks[0].Expect = true, "("
	assert.Equal(t, waiting, w.settings(w.plan(), "canary"))
}

func TestACanaryStartsNoPodWhileACheckIsInvalid(t *testing.T) {
	w := newWorld(t, "rollout: {canary: {steps: [{weight: 0}], checks: [{name: a, path: /, expect: (}]}}", nil)
	assert.Equal(t, "1x1", summary(w.settle()))
}

func TestAPromotionDoesNotActAgainWhenStepsAreRemoved(t *testing.T) {
	w := newWorld(t, "rollout: {canary: {steps: [{weight: 10}, {weight: 50}]}}", nil)
	w.Server.Annotations = map[string]string{v1alpha1.AnnotationPromote: "2/1"}
	require.EqualValues(t, 50, w.settle().Canary.Weight)
	w.Server.Spec.Rollout.Canary.Steps = w.Server.Spec.Rollout.Canary.Steps[:1]
	assert.EqualValues(t, 10, w.settle().Canary.Weight)
	w.Server.Annotations[v1alpha1.AnnotationPromote] = "2/2"
	assert.Equal(t, v1alpha1.CanaryPhasePromoted, w.settle().Canary.Phase)
}

func TestAtFullWeightTheStablePodsGetRequestsOnlyWhileTheAnalysisLacksThem(t *testing.T) {
	w := newWorld(t, "rollout: {canary: {steps: [{weight: 100}], analysis: {minRequests: 20}}}", nil)
	assert.EqualValues(t, 100, w.settings(w.settle(), "stable").Weight)
	w.count("canary", 50, 10)
	assert.EqualValues(t, 90, w.settings(w.settle(), "stable").Weight)
	w.count("stable", 20, 1)
	assert.EqualValues(t, 90, w.settings(w.settle(), "stable").Weight, "too few to tell")
	w.count("stable", 50, 10)
	assert.EqualValues(t, 100, w.settings(w.settle(), "stable").Weight)
}

func TestAStuckPlacementOfAnEarlierRevisionTakesNoReplicaFromTheStablePods(t *testing.T) {
	w := newWorld(t, "replicas: 4, rollout: {canary: {steps: [{weight: 10}]}}", nil)
	w.Objects = append(w.Objects, fixture.Applied(1, fixture.Deployment("stuck", "other")))
	assert.Equal(t, "1x4 1x2 canaryx1", summary(w.settle()))
}

func TestACanaryFailsOnceABlockerOfItsPodsHasLasted(t *testing.T) {
	w := newWorld(t, "rollout: {canary: {steps: [{weight: 10}]}}", nil)
	assert.Equal(t, v1alpha1.ReasonCanaryPaused, w.settle().next.Causes[0].Reason)
	w.failures = []cause.Cause{cause.New(v1alpha1.ReasonModelTampered, "weights.bin differs")}
	next := w.plan().next
	assert.Equal(t, []cause.Cause{{Reason: v1alpha1.ReasonCanaryFailed, Message: "ModelTampered: weights.bin differs", Revision: 2}}, next.Causes)
	assert.Zero(t, next.Status.Weight)
}

func TestNoPartOfASecretInAFailedChecksReplyReachesTheStatus(t *testing.T) {
	long, quoted := strings.Repeat("Z", 2040), `Z"Z\ZZZZ`+strings.Repeat("Z", 100)
	for name, reply := range map[string]string{
		"across the end of the quote":      strings.Repeat("-", 75) + long,
		"with characters that are escaped": "key " + quoted,
		"cut by the agent, after another":  long + " " + quoted,
	} {
		w := newWorld(t, twoSteps, nil)
		w.sources[refdata.ID{}] = refdata.OfSecret(&corev1.Secret{Data: map[string][]byte{"a": []byte(long), "b": []byte(quoted)}})
		w.settle()
		w.Agents["canary"] = agentapi.Report{Verdict: &agentapi.Verdict{FailedCheck: "wrong", FailedCheckReply: reply[:min(len(reply), agentapi.MaxCheckReplyBytes)]}}
		assert.Regexp(t, `^wrong, and begins with "[^Z]*\[secret\]"$`, w.plan().Canary.Message, name)
		w.sources = nil
		assert.Regexp(t, `^a check has failed[^Z]*$`, w.plan().Canary.Message, "%s, while the values are not known", name)
	}
}

func TestAFailedCanaryKeepsItsMessageWhileTheSecretsAreUnreadable(t *testing.T) {
	w := newWorld(t, twoSteps, nil)
	w.settle()
	w.Agents["canary"] = agentapi.Report{Verdict: &agentapi.Verdict{FailedCheck: "a wrong answer"}}
	require.Equal(t, "a wrong answer", w.settle().Canary.Message)
	w.sources = nil
	assert.Equal(t, "a wrong answer", w.settle().Canary.Message)
	assert.Equal(t, "a wrong answer", w.plan().next.Causes[0].Message)
}

package rollout_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
)

const (
	oneStep      = "rollout: {canary: {steps: [{weight: 10, duration: 5m}], analysis: {minRequests: 20}}}"
	checkedStep  = "rollout: {canary: {steps: [{weight: 10, duration: 5m}], analysis: {minRequests: 20}, checks: [{name: a, path: /}]}}"
	stepDeadline = 35 * time.Minute
)

// inStep returns a world whose canary has had its weight for so long.
func inStep(t *testing.T, fields string, lasted time.Duration) *world {
	t.Helper()
	w := newWorld(t, fields, nil)
	require.NotNil(t, w.settle().Canary.StepStartedAt)
	w.Now = w.Now.Add(lasted)
	return w
}

func TestAnUndecidedStepStallsAtItsDeadlineAndMayStillPass(t *testing.T) {
	w := inStep(t, oneStep, stepDeadline-time.Minute)
	w.count("canary", 20, 5)
	w.count("stable", 175, 0)
	next := w.settle().next
	assert.Equal(t, []any{v1alpha1.CanaryPhaseRunning, false, time.Minute}, []any{next.Status.Phase, next.Undecided, next.Recheck})

	w.Now = w.Now.Add(time.Minute)
	next = w.settle().next
	assert.True(t, next.Undecided)
	assert.Contains(t, next.Status.Message, "Decide with `kubectl modelkeel promote llm` or `kubectl modelkeel rollback llm`")
	w.count("canary", 300, 5)
	assert.Equal(t, v1alpha1.CanaryPhasePromoted, w.plan().Canary.Phase)
}

func TestACanaryThatFinishesNoRequestFailsAtTheDeadline(t *testing.T) {
	for name, counts := range map[string]agentapi.Counts{"in flight": {InFlight: 3}, "canceled": {Requests: 2, Errors: 2, Canceled: 2}} {
		w := inStep(t, oneStep, time.Minute)
		w.count("canary", 0, 0)
		w.tally("canary").Counts = counts
		w.settle()
		w.Now = start.Add(stepDeadline - time.Second)
		assert.Equal(t, v1alpha1.CanaryPhaseRunning, w.settle().Canary.Phase, name)
		w.Now = start.Add(stepDeadline)
		assert.Contains(t, w.plan().Canary.Message, "has finished none", name)
		assert.True(t, w.plan().next.Failed(), name)
	}
}

func TestAFirstRequestAfterTheDeadlineHasTimeToFinish(t *testing.T) {
	w := inStep(t, oneStep, 24*time.Hour)
	w.count("canary", 0, 0)
	w.tally("canary").InFlight = 1
	assert.Equal(t, v1alpha1.CanaryPhaseRunning, w.settle().Canary.Phase)
	w.count("canary", 1, 0)
	w.Now = w.Now.Add(time.Hour)
	assert.Equal(t, v1alpha1.CanaryPhaseRunning, w.settle().Canary.Phase)
}

func TestOnlyAHungPodOfTheCanaryFailsIt(t *testing.T) {
	w := inStep(t, oneStep, 0)
	w.Agents["stable"] = agentapi.Report{Verdict: &agentapi.Verdict{Hung: true}}
	assert.False(t, w.plan().next.Failed())
	w.Agents["canary"] = w.Agents["stable"]
	assert.True(t, w.plan().next.Failed())
	assert.Contains(t, w.plan().Canary.Message, v1alpha1.ReasonServerHung)
}

func TestPollsCountOnlyForAServerThatAnswersNoBodies(t *testing.T) {
	for servesBodies, want := range map[bool]v1alpha1.CanaryPhase{true: v1alpha1.CanaryPhaseRunning, false: v1alpha1.CanaryPhasePromoted} {
		w := inStep(t, oneStep, 5*time.Minute)
		w.count("stable", 0, 0)
		w.count("canary", 0, 0)
		w.tally("canary").Polls.Requests, w.Server.Status.ServesBodies = 100, servesBodies
		assert.Equal(t, want, w.plan().Canary.Phase)
	}
}

func TestPollsCanFailACanary(t *testing.T) {
	w := inStep(t, oneStep, 5*time.Minute)
	w.count("stable", 180, 0)
	w.count("canary", 20, 0)
	w.Server.Status.ServesBodies, w.tally("stable").Polls.Requests, w.tally("canary").Polls = true, 900, agentapi.Counts{Requests: 100, Errors: 100}
	assert.Contains(t, w.plan().Canary.Message, "the canary failed 100 of 100")
}

func TestNeitherOneCancelNorStreamsThatLastOnBothSidesFailACanary(t *testing.T) {
	for _, sides := range [][2]agentapi.Counts{{{Requests: 1, Errors: 1, Canceled: 1}, {Requests: 9}}, {{InFlight: 3}, {InFlight: 27}}} {
		w := inStep(t, oneStep, 0)
		w.count("canary", 0, 0)
		w.count("stable", 0, 0)
		w.tally("canary").Counts, w.tally("stable").Counts = sides[0], sides[1]
		w.settle()
		w.Now = w.Now.Add(stepDeadline)
		assert.True(t, w.plan().next.Undecided)
	}
}

func TestCarriedPollsAreDroppedOnceTheServerAnswersABody(t *testing.T) {
	w := inStep(t, oneStep, 0)
	w.count("canary", 0, 0)
	w.tally("canary").Polls.Requests = 100
	w.settle()
	clear(w.Agents)
	require.EqualValues(t, 100, w.settle().Canary.Carried.Canary.Requests)
	w.count("stable", 1, 0)
	w.Agents["stable"].Verdict.ServesBodies, w.Now = true, w.Now.Add(5*time.Minute)
	assert.Contains(t, w.settle().Canary.Message, "it has answered 0")
}

func TestErrorsAndOverdueRequestsOutliveThePodThatCountedThem(t *testing.T) {
	for want, counts := range map[string]agentapi.Counts{
		"the canary failed 3 of 40": {Requests: 20, Errors: 3}, "leaves 20 requests unfinished": {Requests: 20, InFlight: 20, Overdue: 20},
	} {
		w := inStep(t, oneStep, 5*time.Minute)
		w.count("stable", 200, 0)
		w.count("canary", 0, 0)
		w.tally("canary").Counts = counts
		w.settle()
		delete(w.Agents, "canary")
		assert.Equal(t, v1alpha1.RequestCounts{Requests: 200}, w.settle().Canary.Stable, "nothing is counted twice")
		w.count("canary", 20, 0)
		assert.Contains(t, w.settle().Canary.Message, want)
	}
}

func TestCancelsNeitherFailNorPassACanaryBesideAgentsThatDoNotCountThem(t *testing.T) {
	w := inStep(t, oneStep, 5*time.Minute)
	w.count("stable", 900, 0)
	w.count("canary", 100, 40)
	w.tally("stable").Judged, w.tally("canary").Canceled = false, 40
	assert.Equal(t, v1alpha1.CanaryPhaseRunning, w.plan().Canary.Phase)
	w.tally("canary").Canceled = 0
	assert.True(t, w.plan().next.Failed())
}

func TestASleepingServerHasItsChecksRunOnOnePodAndItsStepsWaitForRequests(t *testing.T) {
	w := newWorld(t, checkedStep, nil)
	w.sleep()
	w.Server.Status.Canary = w.plan().Canary
	assert.Equal(t, "1x0 canaryx1", summary(w.plan()))
	actions := w.settle()
	assert.Equal(t, "1x0 canaryx0", summary(actions))
	assert.Contains(t, actions.Canary.Message, "waits for requests")

	for range 2 {
		w.Now = w.Now.Add(24 * time.Hour)
		w.wake()
		actions = w.settle()
		assert.Equal(t, "1x1 canaryx0", summary(actions), "the stable revision starts first")
		assert.False(t, actions.next.Undecided, "or the activator would refuse the request")
		ready(&w.Pods[0])
		assert.Equal(t, "1x1 canaryx1", summary(w.settle()))
		w.count("canary", 9, 0)
		w.settle()
		w.sleep()
		actions = w.settle()
		assert.Equal(t, "1x0 canaryx0", summary(actions))
		assert.False(t, actions.next.Undecided)
	}
	w.wake()
	ready(&w.Pods[0])
	w.settle()
	w.Pods[1].CreationTimestamp.Time = w.Now
	assert.False(t, w.plan().next.Undecided, "the time asleep does not count")
	w.count("canary", 2, 0)
	assert.Equal(t, v1alpha1.CanaryPhasePromoted, w.plan().Canary.Phase, "three wakes have brought 20 requests")
}

func TestASleepingServerWithoutChecksStartsNoPod(t *testing.T) {
	w := newWorld(t, oneStep, nil)
	w.sleep()
	w.Server.Status.Canary = w.plan().Canary
	assert.Equal(t, "1x0 canaryx0", summary(w.plan()))
}

func TestACanaryWithAWeightStandsInForFailedStablePodsAndIsNotPromotedByThat(t *testing.T) {
	w := inStep(t, withActivator+oneStep, time.Hour)
	w.count("stable", 900, 0)
	w.count("canary", 1000, 500) // It is overloaded.
	w.blockStable(v1alpha1.ReasonModelTampered, 0)
	w.LiveExtras.WithRole(v1alpha1.RoleCanary).Services()[0].Spec.ClusterIP = "192.0.2.2"
	assert.Equal(t, "192.0.2.2:80", w.plan().byCanary.StandIn)
	actions := w.settle()
	assert.True(t, w.settings(actions, "canary").StandsIn)
	assert.Equal(t, agentapi.Settings{ForwardTo: actions.byCanary.StandIn}, w.settings(actions, "activator"))
	assert.Regexp(t, "takes all requests.*promote llm --full", actions.Canary.Message)

	w.Server.Status.Blockers = nil
	assert.True(t, w.settings(w.settle(), "canary").StandsIn, "while the stable pod's successor starts")
	ready(&w.Pods[0])
	assert.False(t, w.settings(w.plan(), "canary").StandsIn)
}

func TestACanaryGetsNoWeightWhileNoStablePodServes(t *testing.T) {
	w := newWorld(t, oneStep, nil)
	w.Server.Status.Canary = w.plan().Canary
	w.blockStable(v1alpha1.ReasonModelTampered, 0)
	actions := w.settle()
	assert.Equal(t, "1x1 canaryx1", summary(actions))
	assert.Zero(t, actions.Canary.Weight)
	assert.False(t, w.settings(actions, "canary").StandsIn)
	assert.Contains(t, actions.Canary.Message, "promote llm --full")
}

func TestAPromotedCanaryStandsInUntilAStablePodIsReadyOrNeedsItsRoom(t *testing.T) {
	for name, end := range map[string]func(*world){
		"ready": func(w *world) { ready(&w.Pods[0]) },
		"no room": func(w *world) {
			w.Server.Status.Blockers = []v1alpha1.Blocker{{Reason: v1alpha1.ReasonNoRoomToSurge, Revision: 2}}
		},
	} {
		w := inStep(t, oneStep, 0)
		w.blockStable(v1alpha1.ReasonModelTampered, 0)
		w.Server.Annotations = map[string]string{v1alpha1.AnnotationPromote: "2/full"}
		actions := w.settle()
		assert.Equal(t, "2x1 canaryx1", summary(actions), name)
		assert.Equal(t, agentapi.Settings{StandsIn: true}, w.settings(actions, "canary"), name)
		w.Objects[0].GetAnnotations()[v1alpha1.AnnotationRevision] = "2"
		end(w)
		assert.Equal(t, "2x1", summary(w.plan()), name)
	}
}

func TestWithSessionAffinityTheWeightIsAShareOfClients(t *testing.T) {
	w := inStep(t, "service: {sessionAffinity: ClientIP}, "+oneStep, 0)
	assert.True(t, w.settings(w.plan(), "stable").ByClient)
	assert.Equal(t, corev1.ServiceAffinityClientIP, w.LiveExtras.Services()[0].Spec.SessionAffinity)
	assert.Contains(t, w.plan().Canary.Message, "10% of the clients")

	w.Now = w.Now.Add(5 * time.Minute)
	w.count("stable", 900, 0)
	w.count("canary", 100, 40)
	assert.Equal(t, v1alpha1.CanaryPhaseRunning, w.plan().Canary.Phase, "one client may have a wrong key")
	w.tally("canary").Faults = 40
	assert.True(t, w.plan().next.Failed())
}

func TestACheckWaitsForItsTokenWhichOnlyTheCanarysAgentGets(t *testing.T) {
	w := inStep(t, checkedStep, 0)
	w.Server.Spec.Rollout.Canary.Checks[0].BearerTokenSecret = &v1alpha1.SecretKey{Name: "keys", Key: "api"}
	id := refdata.ID{Kind: refdata.Secret, Name: "keys"}
	assert.Equal(t, `Secret "keys" does not exist (bearerTokenSecret of check "a"); create it`, w.plan().byCanary.Causes[0].Message)
	w.sources[id] = refdata.Source{Found: true}
	assert.Equal(t, v1alpha1.ReasonSourceKeyNotFound, w.plan().byCanary.Causes[0].Reason)
	w.sources[id] = refdata.Source{Found: true, Keys: []string{"api"}}
	assert.True(t, w.settings(w.plan(), "canary").AwaitChecks, "this pod has no token")

	name := w.settings(w.settle(), "canary").Checks[0].TokenEnv
	env := podstate.Agent(&w.Pods[1].Spec).Env
	assert.Equal(t, "api", env[slices.IndexFunc(env, func(v corev1.EnvVar) bool { return v.Name == name })].ValueFrom.SecretKeyRef.Key)
	assert.Empty(t, w.Pods[1].Spec.Containers[0].Env)
}

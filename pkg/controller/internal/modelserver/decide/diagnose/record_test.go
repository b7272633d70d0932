package diagnose_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/diagnose"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/record"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// The settings of an agent.
const (
	releasedAgent = `"models": [{"path": "/m"}], "continuous": true, "failureThreshold": 1`
	uncut         = releasedAgent + `, "version": 2`
	cut           = uncut + `, "gates": [{}]`
	tolerant      = cut + `, "failureThreshold": 3`
)

// recordedInput has one pod that is an hour old, and whose server runs.
func recordedInput(t *testing.T, config, kind string, changes ...func(*diagnose.Pod)) diagnose.Input {
	t.Helper()
	in := input(t, kind)
	pod := &in.Pods[0]
	in.WatchedSince, pod.CreationTimestamp, pod.SameTemplate = now, metav1.NewTime(now.Add(-time.Hour)), []int64{1}
	pod.Spec = *kube.Parse[corev1.PodSpec](t, "{initContainers: [{name: modelkeel-agent, env: [{name: MODELKEEL_CONFIG, value: '{"+config+"}'}]}]}")
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	if kube.IsReady(pod.Pod) {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodInitialized, Status: corev1.ConditionTrue})
	}
	if v := pod.Agent.Verdict; v != nil {
		pod.Agent.Verdict = new(*v)
	}
	for _, change := range changes {
		change(pod)
	}
	return in
}

// recorded updates a record in which sha256:1 has served for an hour. Times are in seconds before now, and "!" is unverified.
func recorded(in diagnose.Input, away time.Time) string {
	known := record.Record{Entries: []record.Entry{{Path: "/m", Digest: "sha256:1", From: metav1.NewTime(now.Add(-time.Hour))}}}
	known = known.Update(diagnose.Sightings(in, known, away), now)
	in.Now = now.Add(time.Minute)
	var words []string
	for _, e := range known.Update(diagnose.Sightings(in, known, time.Time{}), in.Now).Entries {
		word := fmt.Sprintf("%s%s@%.0f", strings.TrimPrefix(e.Digest, "sha256:"), map[bool]string{true: "!"}[e.Unverified], now.Sub(e.From.Time).Seconds())
		if e.Until != nil {
			word += fmt.Sprintf("..%.0f", now.Sub(e.Until.Time).Seconds()+1)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func failedAt(secondsAgo, passedAgo int64) func(*diagnose.Pod) {
	return func(p *diagnose.Pod) {
		p.Agent.Verdict.FailedAt = now.Unix() - secondsAgo
		if passedAgo != 0 {
			p.Agent.Verdict.PassedAt = now.Unix() - passedAgo
		}
	}
}

func reports(model agentapi.ModelVerdict) func(*diagnose.Pod) {
	return func(p *diagnose.Pod) { p.Agent = says(true, model) }
}

func retiring(p *diagnose.Pod) { p.Agent.Verdict.Retire = "a file cannot be watched" }

func TestTheRecordHasWhatEachPodCanAnswerWith(t *testing.T) {
	deleted := func(p *diagnose.Pod) { p.DeletionTimestamp = &metav1.Time{Time: now} }
	drains := func(p *diagnose.Pod) { deleted(p); p.Agent.Verdict.Ready, p.Status.Conditions = false, nil }
	stopped := func(p *diagnose.Pod) { p.Status.ContainerStatuses = nil }
	unready := func(p *diagnose.Pod) { p.Status.Conditions = nil }
	pending := func(p *diagnose.Pod) { p.Agent = agentapi.Report{} }
	lost := func(p *diagnose.Pod) {
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}, {Type: corev1.ContainersReady, Status: corev1.ConditionTrue}}
	}
	switched := reports(agentapi.ModelVerdict{Digest: "sha256:2", Earlier: []agentapi.SignedModel{{Digest: "sha256:1"}}})
	swapped := reports(agentapi.ModelVerdict{Digest: "sha256:1", Earlier: []agentapi.SignedModel{{Digest: "sha256:2"}}})
	spoiltAfterSwitch := reports(agentapi.ModelVerdict{Fault: agentapi.FaultTampered, Earlier: []agentapi.SignedModel{{Digest: "sha256:1"}, {Digest: "sha256:2"}}})
	type changes = []func(*diagnose.Pod)
	for name, c := range map[string]struct {
		config, kind string
		changes      changes
		want         string
	}{
		"it serves":                          {cut, "serving", nil, "1@3600"},
		"it drains":                          {cut, "serving", changes{drains}, "1@3600"},
		"it has stopped":                     {cut, "serving", changes{drains, stopped}, "1@3600..0"},
		"it is dead":                         {uncut, "dead", nil, "1@3600..0"},
		"it never became ready":              {cut, "serving", changes{reports(agentapi.ModelVerdict{Digest: "sha256:2"}), unready}, "1@3600..0"},
		"it waits at the start gate":         {uncut, "unsigned", changes{stopped}, "1@3600..0"},
		"its answer is on the way":           {uncut, "revoked", changes{pending}, "1@3600"},
		"a switch":                           {cut, "serving", changes{switched}, "1@3600 2@10"},
		"a swap of its subPath":              {cut, "serving", changes{swapped}, "1@3600 2@10"},
		"a switch, and revoked at once":      {cut, "just-revoked", changes{spoiltAfterSwitch, failedAt(3, 0)}, "1@3600..0 2@10..0"},
		"revoked and cut":                    {cut, "just-revoked", changes{failedAt(3, 0)}, "1@3600..0"},
		"revoked and not cut":                {uncut, "revoked", changes{failedAt(3, 0)}, "1@3600 !@3"},
		"revoked while it drains":            {uncut, "revoked", changes{failedAt(3, 0), deleted}, "1@3600 !@3"},
		"revoked, and its server has ended":  {uncut, "revoked", changes{failedAt(3, 0), stopped}, "1@3600..0 !@3..0"},
		"revoked, with a released agent":     {releasedAgent, "revoked", nil, "1@3600 !@10"},
		"repaired with bad bytes in memory":  {uncut, "repaired", changes{failedAt(30, 20)}, "1@3600 !@30"},
		"its agent cannot watch a file":      {cut, "serving", changes{retiring}, "1@3600 !@10"},
		"a tolerated failure":                {tolerant, "tolerated", changes{failedAt(7, 0)}, "1@3600 !@7"},
		"a tolerated failure in a drain":     {tolerant, "tolerated", changes{failedAt(7, 0), drains}, "1@3600 !@7"},
		"a failure between two polls":        {tolerant, "serving", changes{failedAt(7, 5)}, "1@3600 !@7..5"},
		"tolerated unseen, and then revoked": {tolerant, "revoked", changes{failedAt(7, 0)}, "1@3600..0 !@7..0"},
		"a time that cannot be true":         {tolerant, "tolerated", changes{failedAt(-1e12, 0)}, "1@3600 !@10"},
		"its agent is down":                  {uncut, "agent-killed", nil, "1@3600 !@10"},
		"its agent is down, with the gate":   {cut, "agent-killed", nil, "1@3600..0"},
		"the kubelet vouches":                {uncut, "unheard", nil, "1@3600 @10"},
		"the kubelet vouches for a digest":   {uncut + `, "models": [{"path": "/m", "digest": "sha256:1"}]`, "unheard", nil, "1@3600"},
		"the kubelet does not vouch":         {uncut, "revoked-silent", nil, "1@3600 !@10"},
		"the kubelet cannot vouch":           {tolerant, "unheard", nil, "1@3600 !@10"},
		"its node is lost":                   {uncut, "unheard", changes{lost}, "1@3600 !@10"},
		"its node is lost, with the gate":    {cut, "unheard", changes{lost}, "1@3600"},
		"it has no models":                   {"", "no-agent", nil, "1@3600..0 !@3600"},
	} {
		assert.Equal(t, c.want, recorded(recordedInput(t, c.config, c.kind, c.changes...), time.Time{}), name)
	}
}

func TestAnOutageOfTheControllerIsUnverifiedUnlessThePodsAccountForIt(t *testing.T) {
	const known, unknown = "1@3600", "1@3600 !@600..0"
	away := now.Add(-10 * time.Minute)
	replaced := recordedInput(t, cut, "serving", func(p *diagnose.Pod) { p.CreationTimestamp.Time = now.Add(-20 * time.Second) })
	gone := recordedInput(t, cut, "serving")
	gone.Server.Status.Replicas = 2
	for name, c := range map[string]struct {
		in   diagnose.Input
		want string
	}{
		"the same pod":                     {recordedInput(t, cut, "serving"), known},
		"an agent that saw no failure":     {recordedInput(t, tolerant, "serving"), known},
		"an agent that saw one or more":    {recordedInput(t, tolerant, "serving", failedAt(7, 5)), unknown + " !@7..5"},
		"a released agent that was ready":  {recordedInput(t, releasedAgent, "serving"), known},
		"a released agent that tolerates":  {recordedInput(t, releasedAgent+`, "failureThreshold": 0`, "serving"), unknown},
		"a pod that has replaced another":  {replaced, unknown},
		"a pod that nothing has succeeded": {gone, unknown},
	} {
		assert.Equal(t, c.want, recorded(c.in, away), name)
	}
	assert.Equal(t, known, recorded(replaced, now.Add(-30*time.Second)), "a restart")
	replaced.Pods[0].CreationTimestamp.Time = away
	assert.Equal(t, unknown, recorded(replaced, away.Add(time.Second/2)), "a pod of the same second")
}

func TestAReleasedAgentsPodKeepsTheModelsThatItMayHaveLoadedUnseen(t *testing.T) {
	both := []v1alpha1.ModelStatus{{Path: "/m/", Digest: "sha256:2", Revision: 1, ReadyPods: 1}, {Path: "/m/", Digest: "sha256:1", Revision: 1, ReadyPods: 1}}
	in := recordedInput(t, releasedAgent, "serving", reports(agentapi.ModelVerdict{Digest: "sha256:2"}))
	in.Server.Status.Models = both[1:]
	assert.Equal(t, both, diagnosed(in).Status.Models)
	assert.Equal(t, "1@3600 2@10", recorded(in, time.Time{}))

	in.Server.Status.Models = both
	assert.Equal(t, both, diagnosed(in).Status.Models, "at rest")
	in.WatchedSince = now.Add(-2 * time.Hour)
	assert.Equal(t, both[:1], diagnosed(in).Status.Models, "its successor")
}

func TestEarlierModelsNeverCrowdOutAPresentOne(t *testing.T) {
	switched := agentapi.ModelVerdict{Path: "/m", Digest: "sha256:1"}
	for i := range 40 {
		switched.Earlier = append(switched.Earlier, agentapi.SignedModel{Digest: fmt.Sprint("old", i)})
	}
	in := input(t, "serving")
	in.Pods[0].Agent.Verdict = &agentapi.Verdict{Ready: true, Models: []agentapi.ModelVerdict{switched, {Path: "/n", Digest: "sha256:2"}}}
	models := diagnosed(in).Status.Models
	assert.Len(t, models, 32)
	assert.Equal(t, "sha256:2", models[31].Digest)
}

func TestNothingIsVerifiedWhileADeletedPodCanAnswerUnverified(t *testing.T) {
	in := input(t, "serving")
	in.Server.Status.Record = []record.Entry{{Path: "/m", Unverified: true}}
	assert.Equal(t, "U:UnverifiedPods", condition(diagnosed(in).Status, v1alpha1.ConditionModelVerified))
}

func TestNothingIsVerifiedWhileAPodWaitsToBeRetired(t *testing.T) {
	status := diagnosed(recordedInput(t, cut, "serving", retiring)).Status
	assert.Equal(t, "U:UnverifiedPods", condition(status, v1alpha1.ConditionModelVerified))
	assert.Contains(t, fmt.Sprint(status.Conditions), "pod pod-0 is being replaced: a file cannot be watched")
}

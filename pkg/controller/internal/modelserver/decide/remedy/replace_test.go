package remedy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

func TestReplacementsBackOffInRounds(t *testing.T) {
	var backoff ReplacementBackoff
	start, created := time.Unix(1e9, 0), 0
	newPod := func() corev1.Pod {
		created++
		return corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprint(created))}}
	}
	pods := []corev1.Pod{newPod(), newPod(), newPod()}
	// replaceAll replaces each pod that the back-off allows at a time, and returns how many those were.
	replaceAll := func(at time.Duration) (replaced int) {
		for i := range pods {
			if now := start.Add(at); !now.Before(backoff.NotBefore(&pods[i])) {
				backoff = backoff.After(&pods[i], pods, now)
				pods[i] = newPod()
				replaced++
			}
		}
		return replaced
	}

	// A writer breaks and repairs the model every 5 s.
	var rounds []string
	for at := time.Duration(0); at < 20*time.Minute; at += 5 * time.Second {
		if replaced := replaceAll(at); replaced > 0 {
			assert.Equal(t, len(pods), replaced, "one broken file affects all pods, and none waits for another")
			rounds = append(rounds, at.String())
		}
	}
	assert.Equal(t, []string{"0s", "30s", "1m30s", "3m30s", "7m30s", "12m30s", "17m30s"}, rounds)

	assert.Equal(t, 3, replaceAll(time.Hour))
	assert.Equal(t, 3, replaceAll(time.Hour+30*time.Second), "a quiet time resets the delay")
}

func TestOnlyAPodThatANewOneWouldMendIsReplaced(t *testing.T) {
	const replace = `"replace": true, "models": [{"path": "/plain"}, {"path": "/fetched", "fetched": true}, {"path": "/cached", "fetched": true, "inUseLock": "/l"}]`
	failed := func(fault agentapi.Fault, paths ...string) *agentapi.Verdict {
		v := &agentapi.Verdict{}
		for _, path := range paths {
			v.Models = append(v.Models, agentapi.ModelVerdict{Path: path, Fault: fault})
		}
		return v
	}
	tolerated, fetchers := failed(agentapi.FaultTampered, "/cached"), failed(agentapi.FaultTampered, "/cached")
	tolerated.Ready, fetchers.Fetch.Path = true, "/cached"
	for name, row := range map[string]struct {
		config            string
		verdict           *agentapi.Verdict
		replaced, recheck bool
	}{
		"no verdict":                {replace, nil, false, false},
		"repaired by hand":          {replace, &agentapi.Verdict{NeedsReplacement: true, Models: []agentapi.ModelVerdict{{Digest: "sha256:1"}}}, true, false},
		"revoked for good":          {replace, spoiled(failed(agentapi.FaultTampered, "/plain")), true, false},
		"revoked in a cache":        {replace, spoiled(failed(agentapi.FaultTampered, "/cached", "/plain")), true, true},
		"waiting at the start gate": {replace, failed(agentapi.FaultTampered, "/plain"), false, false},
		"fetched":                   {replace, failed(agentapi.FaultTampered, "/fetched"), true, false},
		"cached":                    {replace, failed(agentapi.FaultTampered, "/cached"), true, true},
		"a stale signature":         {replace, failed(agentapi.FaultSignature, "/cached"), true, false},
		"an outage":                 {replace, failed(agentapi.FaultUnreadable, "/cached"), false, false},
		"another is bad too":        {replace, failed(agentapi.FaultTampered, "/cached", "/plain"), false, false},
		"within the threshold":      {replace, tolerated, false, false},
		"still fetching":            {replace, fetchers, false, false},
		"recovery is Resume":        {strings.Replace(replace, "true", "false", 1), failed(agentapi.FaultTampered, "/cached"), false, false},
	} {
		got := NeedsReplacing(podWithAgent(row.config), row.verdict)
		assert.Equal(t, [2]bool{row.replaced, row.recheck}, [2]bool{got.Why != "", got.Recheck}, name)
	}
}

func TestAPodThatCarriesTheRepliesOfOthersKeepsItsTimeToDrain(t *testing.T) {
	pod := podWithAgent(`"proxy": {"drainTimeout": 600000000000, "cutConnections": true}`)
	pod.Spec.TerminationGracePeriodSeconds = new(int64(630))
	for passesOn, want := range map[bool]int64{false: 30, true: 630} {
		for _, verdict := range []agentapi.Verdict{{Hung: true, PassesOn: passesOn}, {NeedsReplacement: true, PassesOn: passesOn}} {
			assert.Equal(t, want, NeedsReplacing(pod, &verdict).GraceSeconds(pod))
		}
	}
}

func TestAHungPodIsReplacedUnlessItIsACanarys(t *testing.T) {
	pod, hung := podWithAgent(""), &agentapi.Verdict{Hung: true}
	assert.True(t, NeedsReplacing(pod, hung).Hung)
	pod.Labels = map[string]string{v1alpha1.LabelRole: v1alpha1.RoleCanary}
	assert.Zero(t, NeedsReplacing(pod, hung))
}

func TestARevokedPodWhoseConnectionsCannotBeCutGetsOneSecond(t *testing.T) {
	for config, want := range map[string]int64{
		`"replace": true`: 1, `"proxy": {"port": 1}`: 1, `"proxy": {"cutConnections": true}`: 30, `"gates": [{"port": 1}]`: 30,
	} {
		pod := podWithAgent(config)
		got := NeedsReplacing(pod, spoiled(&agentapi.Verdict{}))
		assert.Equal(t, want, got.GraceSeconds(pod), config)
		assert.Equal(t, want == 1, got.Urgent, config)
	}
}

func spoiled(v *agentapi.Verdict) *agentapi.Verdict {
	v.NeedsReplacement = true
	return v
}

func podWithAgent(config string) *corev1.Pod {
	return &corev1.Pod{Spec: corev1.PodSpec{InitContainers: []corev1.Container{
		{Name: "modelkeel-agent", Env: []corev1.EnvVar{{Name: agentapi.EnvConfig, Value: "{" + config + "}"}}},
	}}}
}

package decide

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	_ "github.com/modelkeel/modelkeel/internal/test/property"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

var noon = time.Date(2027, time.June, 1, 12, 0, 0, 0, time.UTC)

func parse(t require.TestingT, text string) *v1alpha1.Policy {
	policy := &v1alpha1.Policy{}
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), policy))
	return policy
}

func TestBufferAndCounterKeepTheirBuffer(t *testing.T) {
	for _, test := range []struct {
		size            string
		load            float64
		buffer, counter int32
	}{
		{"2", 0, 2, 1}, {"0", 0, 0, 0}, {"0", 10, 1, 1}, {"0", 10.5, 2, 2}, {"5", 25, 8, 3}, {"5", 26, 8, 4},
		{"25%", 30, 4, 4}, {"25%", 31, 6, 5}, {"99%", 1, 100, 10}, {"1%", 990, 100, 100},
		{"2147483647", 1e300, math.MaxInt32, math.MaxInt32}, {"99%", math.Inf(1), math.MaxInt32, math.MaxInt32},
	} {
		in := Inputs{Load: &Load{Sum: test.load, PodsRead: 1, CapacityPerReplica: 10}}
		assert.Equal(t, test.buffer, Evaluate(parse(t, "{type: Buffer, buffer: {bufferSize: "+test.size+"}}"), in).Replicas, test)
		assert.Equal(t, test.counter, Evaluate(parse(t, "{type: Counter, counter: {bufferSize: "+test.size+"}}"), in).Replicas, test)
	}
}

func TestAWebhookAnswersHoldsOrFallsBackAndNothingLaterIsAsked(t *testing.T) {
	policy := parse(t, `{type: Chain, chain: [
  {type: Webhook, webhook: {failureThreshold: 2, fallback: {policy: {type: Fixed, fixed: {replicas: 3, atLeast: true}}}}},
  {type: Webhook, webhook: {}}]}`)
	path := Evaluate(policy, Inputs{}).Need.Path
	for want, reply := range map[string]Reply{
		"Applied 2": {Replicas: new(int32(2))}, "Applied 5": {},
		"Held 5": {Failure: "down", ConsecutiveFailures: 1}, "FellBack 5": {Failure: "down", ConsecutiveFailures: 2},
	} {
		out := Evaluate(policy, Inputs{Current: 5, Replies: map[string]Reply{path: reply}})
		require.Nil(t, out.Need)
		d := Decide(&v1alpha1.AutoscalerSpec{MaxReplicas: 9}, out.Answer, 5, nil, noon)
		assert.Equal(t, want, fmt.Sprintf("%s %d", out.Result, d.Replicas))
		assert.Equal(t, reply.Failure, out.Entries[0].Failure)
		assert.Equal(t, v1alpha1.ResultNotReached, out.Entries[1].Result)
	}
}

func TestTheWindowOnlyHoldsBackAScaleDown(t *testing.T) {
	const none = -1
	// There is one answer a minute, and the count begins at 4.
	for name, test := range map[string][2][]int32{
		"a start waits out the delay":           {{1, 1, 1, 1}, {4, 4, 4, 1}},
		"up at once, and down step by step":     {{8, 6, 2, 2, 2}, {8, 8, 8, 6, 2}},
		"an outage does not use up the delay":   {{4, none, none, none, none, 1, 1, 1}, {4, 4, 4, 4, 4, 4, 4, 1}},
		"nor does a failure now and then renew": {{1, none, 1, none, 1}, {4, 4, 4, 4, 1}},
	} {
		spec := &v1alpha1.AutoscalerSpec{MaxReplicas: 9, ScaleDownDelay: &metav1.Duration{Duration: 3 * time.Minute}}
		d, counts := Decision{Replicas: 4}, []int32{}
		for i, replicas := range test[0] {
			d = Decide(spec, Answer{Replicas: max(replicas, 0), NoScaleDown: replicas == none}, d.Replicas, d.Window, noon.Add(time.Duration(i)*time.Minute))
			counts = append(counts, d.Replicas)
		}
		assert.Equal(t, test[1], counts, name)
	}
}

func TestAnUnknownLoadIsEstimatedOnceAndNeverZero(t *testing.T) {
	unknown := Load{Failure: "down", CapacityPerReplica: 10}
	_, baseline := EstimateLoad(unknown, nil, 3)
	told, _ := EstimateLoad(unknown, baseline, 6)
	assert.EqualValues(t, 3, told.BusyReplicas())
	_, baseline = EstimateLoad(Load{Sum: 12}, baseline, 6)
	told, _ = EstimateLoad(unknown, baseline, 6)
	assert.EqualValues(t, 2, told.BusyReplicas())
}

// anyPolicy draws what the schema admits. The levels are 0 for a chain, 1 for a schedule and 2 for a fallback.
func anyPolicy(t *rapid.T, level int) string {
	size := rapid.SampledFrom([]string{"0", "3", "2147483647", "1%", "99%"}).Draw(t, "size")
	switch rapid.IntRange(0, min(5, max(3, 5-level))).Draw(t, "type") {
	case 0:
		return "{type: Buffer, buffer: {bufferSize: " + size + "}}"
	case 1:
		return "{type: Counter, counter: {bufferSize: " + size + "}}"
	case 2:
		return fmt.Sprintf("{type: Fixed, fixed: {replicas: %d, atLeast: %v}}", rapid.Int32Min(0).Draw(t, "fixed"), rapid.Bool().Draw(t, "atLeast"))
	case 3:
		if level > 2 || rapid.Bool().Draw(t, "alone") {
			return "{type: Webhook, webhook: {failureThreshold: 2}}"
		}
		return "{type: Webhook, webhook: {failureThreshold: 2, fallback: {policy: " + anyPolicy(t, 3) + "}}}"
	case 4:
		return `{type: Schedule, schedule: {activePeriod: {startCron: "*/2 * * * *", duration: 1m}, policy: ` + anyPolicy(t, 2) + "}}"
	}
	return fmt.Sprintf("{type: Chain, chain: [%s, %s, %s]}", anyPolicy(t, 1), anyPolicy(t, 1), anyPolicy(t, 1))
}

func TestAnyPolicyWithAnyFailuresGivesACountWithinTheLimits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		least := rapid.Int32Range(0, 5).Draw(t, "min")
		a := &v1alpha1.Autoscaler{Spec: v1alpha1.AutoscalerSpec{
			MinReplicas: &least, MaxReplicas: rapid.Int32Range(max(1, least), 20).Draw(t, "max"), Policy: *parse(t, anyPolicy(t, 0)),
			ScaleDownDelay: &metav1.Duration{Duration: time.Duration(rapid.IntRange(0, 3).Draw(t, "delay")) * time.Minute},
		}}
		require.NoError(t, Validate(&a.Spec.Policy))
		var window Window
		for minute := range 20 {
			in := Inputs{Now: noon.Add(time.Duration(minute) * time.Minute), Current: rapid.Int32Range(0, 30).Draw(t, "current"), Replies: map[string]Reply{}}
			out := Evaluate(&a.Spec.Policy, in)
			for ; out.Need != nil; out = Evaluate(&a.Spec.Policy, in) {
				failure := rapid.SampledFrom([]string{"", "down"}).Draw(t, "failure")
				if out.Need.Webhook == nil {
					require.Nil(t, in.Load, "asked for twice")
					in.Load = &Load{Sum: rapid.Float64Min(0).Draw(t, "load"), PodsRead: rapid.IntRange(0, 1).Draw(t, "answered"), Failure: failure, CapacityPerReplica: 4}
					continue
				}
				require.NotContains(t, in.Replies, out.Need.Path, "asked for twice")
				in.Replies[out.Need.Path] = Reply{Replicas: rapid.Ptr(rapid.Int32Min(0), true).Draw(t, "reply"), Failure: failure, ConsecutiveFailures: rapid.Int32Range(1, 2).Draw(t, "inARow")}
			}
			d := Decide(&a.Spec, out.Answer, in.Current, window, in.Now)
			window = d.Window
			require.GreaterOrEqual(t, d.Replicas, least)
			require.LessOrEqual(t, d.Replicas, a.Spec.MaxReplicas)
			require.LessOrEqual(t, d.Replicas, max(least, in.Current, out.Replicas), "the window raised the count")
			if out.DecidedBy == "" || out.Result == v1alpha1.ResultHeld {
				require.Equal(t, max(least, min(in.Current, a.Spec.MaxReplicas)), d.Replicas, "the count was not held")
			}
			a.Status = Status(a, out, d, nil, in.Now)
			require.Equal(t, a.Status, Status(a, out, d, nil, in.Now.Add(time.Hour)), "a status must not move with the clock")
		}
	})
}

func TestAnErrorThatTheSchemaCannotFindIsNamed(t *testing.T) {
	for text, says := range map[string]string{
		"{type: Later}": `type "Later"`,
		"{type: Webhook, webhook: {fallback: {policy: {type: Webhook, webhook: {caBundle: abcd}}}}}": "fallback.policy.webhook.caBundle: holds no certificate",
		"{type: Webhook, webhook: {url: 'https://me:secret@a.example'}}":                             "without a user or password",
	} {
		assert.ErrorContains(t, Validate(parse(t, text)), says)
	}
}

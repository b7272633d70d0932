package fallback_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	_ "github.com/modelkeel/modelkeel/internal/test/property"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/fallback"
	fixture "github.com/modelkeel/modelkeel/pkg/internal/server/revision/revisiontest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

const after = 2 * time.Minute

var now = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// A pod is a letter, and an upper-case one has an earlier template.
const (
	ready       = 'r'
	starting    = 's'
	crashing    = 'c'
	overdue     = 'o'
	justPending = 'p'
	noVolume    = 'v'
	gated       = 'g'
)

func podOf(placement string, letter rune) corev1.Pod {
	lower := unicode.ToLower(letter)
	pod := fixture.Pod(map[bool]string{true: "new", false: "old"}[lower == letter], corev1.ConditionFalse)
	pod.Labels = map[string]string{v1alpha1.LabelPlacement: placement}
	unscheduled := corev1.PodCondition{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: metav1.NewTime(now.Add(-after)),
	}
	switch lower {
	case ready:
		pod.Status.Conditions[0].Status = corev1.ConditionTrue
		fallthrough
	case starting, crashing:
		pod.Spec.NodeName = "node"
		return pod
	case justPending:
		unscheduled.LastTransitionTime = metav1.NewTime(now.Add(time.Second - after))
	case noVolume:
		unscheduled.Message = "pod has unbound immediate PersistentVolumeClaims"
	case gated:
		unscheduled.Reason = corev1.PodReasonSchedulingGated
	}
	pod.Status.Conditions = []corev1.PodCondition{unscheduled}
	return pod
}

// chain returns the placements a, b, …, each the fallback for the one before. Each has the pods given, and a count of that many.
func chain(replicas int32, pods ...string) fallback.Input {
	in := fallback.Input{Replicas: replicas, Now: now}
	for i, letters := range pods {
		name := string(rune('a' + i))
		w := &workload.Workload{
			Name: name, Placement: name, Weight: 1, FallbackAfter: after, Template: &fixture.Deployment(name, "new").Spec.Template, Replicas: int32(len(letters)),
			Strategy: workload.Strategy{MaxSurge: new(intstr.FromInt(1))}, Status: workload.Status{Available: int32(strings.Count(strings.ToLower(letters), "r"))},
		}
		if i > 0 {
			w.FallbackFor = in.Live[i-1].Placement
		}
		for _, letter := range letters {
			in.Pods = append(in.Pods, podOf(name, letter))
		}
		in.Live = append(in.Live, w)
	}
	in.Wanted = in.Live
	return in
}

func counts(plan fallback.Plan) (text string) {
	for _, placement := range slices.Sorted(maps.Keys(plan.Counts)) {
		text += fmt.Sprint(plan.Counts[placement])
	}
	if plan.Covered.Has("a") {
		text += " covered"
	}
	return text
}

func TestCounts(t *testing.T) {
	for name, c := range map[string]struct {
		in   fallback.Input
		want string
	}{
		"a fallback gets no share":                    {chain(2, "rr", ""), "20 covered"},
		"a pod that has just been refused":            {chain(2, "rp", ""), "20"},
		"one for each pod that has waited":            {chain(3, "oop", ""), "32"},
		"the stand-in is ready":                       {chain(2, "ro", "r"), "21 covered"},
		"it stays while the first choice starts":      {chain(2, "rs", "r"), "21 covered"},
		"it goes once that is ready":                  {chain(2, "rr", "r"), "20 covered"},
		"they go one by one":                          {chain(3, "rso", "rrr"), "32 covered"},
		"it stays while a new pod takes the old's":    {chain(1, "p", "r"), "11 covered"},
		"a crash or a slow start is no lack of room":  {chain(2, "cs", ""), "20"},
		"nor is a claim without a volume, or a queue": {chain(2, "vg", ""), "20"},
		"a scale-down takes the stand-ins first":      {chain(1, "roo", "rr"), "10 covered"},
		"so does a scale to zero":                     {chain(0, "oo", "rr"), "00 covered"},
		"the fallback has no room either":             {chain(1, "o", "o"), "11"},
		"its own fallback takes over":                 {chain(2, "oo", "ro", ""), "221"},
		"and covers the first choice":                 {chain(2, "oo", "ro", "r"), "221 covered"},
		"the whole chain ends at once":                {chain(2, "rr", "ro", "r"), "200 covered"},
		"an old and a new pod wait for one place":     {chain(1, "Oo", ""), "11"},
		"a stand-in for the surge on full nodes":      {chain(2, "RRo", ""), "21"},
		"no more than the surge beside old pods":      {chain(3, "RRRs", "rrr"), "31"},
		"the fallback's own rollout gets its surge":   {chain(2, "ROo", "R"), "21"},
		"old stand-ins stay through their rollout":    {chain(2, "oo", "RR"), "22"},
	} {
		assert.Equal(t, c.want, counts(fallback.Decide(c.in)), name)
	}
}

func TestThePlanIsDueWhenTheNextPodHasWaitedLongEnough(t *testing.T) {
	assert.Equal(t, now.Add(time.Second), fallback.Decide(chain(2, "op", "r")).Due)
	assert.Zero(t, fallback.Decide(chain(2, "oo", "rr")).Due)
}

func TestAStandInStaysUntilMinReadySecondsHavePassed(t *testing.T) {
	in := chain(1, "r", "r")
	in.Live[0].Status.Available = 0
	assert.Equal(t, "11 covered", counts(fallback.Decide(in)))
}

func TestRefusedPodsWaitFromTheTimeInTheStatus(t *testing.T) {
	shortfalls := []v1alpha1.Shortfall{
		{Workload: "a", Pods: 2, Since: metav1.NewTime(now.Add(-after))}, {Workload: "a", Pods: 1, Since: metav1.NewTime(now)},
		{Workload: "a-canary", Pods: 1, Since: metav1.NewTime(now.Add(-after))},
	}
	for pods, want := range map[string]string{"r": "42", "rsss": "40"} {
		in := chain(4, pods, "")
		in.Shortfalls = shortfalls
		assert.Equal(t, want, counts(fallback.Decide(in)), pods)
	}
}

func TestACanarysPodsDoNotCountForTheStableSide(t *testing.T) {
	in := chain(1, "o", "")
	in.Pods[0].Labels[v1alpha1.LabelRole] = v1alpha1.RoleCanary
	assert.Equal(t, "10", counts(fallback.Decide(in)))
	in.Live[0].Role = v1alpha1.RoleCanary
	assert.Equal(t, "11", counts(fallback.Decide(in)))
}

func TestCountsStayWithinTheSurgeAndAreStableOnceApplied(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pods := rapid.SliceOfN(rapid.StringOfN(rapid.RuneFrom([]rune("rscopvRSO")), 0, 6, -1), 2, 4).Draw(t, "pods")
		in := chain(rapid.Int32Range(0, 5).Draw(t, "replicas"), pods...)
		plan := fallback.Decide(in)
		require.Equal(t, in.Replicas, plan.Counts["a"])
		for i, w := range in.Live[1:] {
			count, before := plan.Counts[w.Placement], plan.Counts[w.FallbackFor]
			require.LessOrEqual(t, count, max(before-int32(strings.Count(pods[i], "r")), 0), "it stands in only for pods that are missing")
			require.LessOrEqual(t, count, max(before+1-in.Live[i].Status.Available, 0), "with the ready pods, it stays within the surge")
			if !strings.ContainsAny(pods[i], "oO") {
				require.LessOrEqual(t, count, w.Replicas, "only a lack of room adds a pod")
			}
			w.Replicas = count
		}
		require.Equal(t, plan, fallback.Decide(in))
	})
}

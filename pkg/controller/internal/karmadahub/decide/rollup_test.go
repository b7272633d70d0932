package decide_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	_ "github.com/modelkeel/modelkeel/internal/test/property"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/karmadahub/decide"
	"github.com/modelkeel/modelkeel/pkg/internal/karmada"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
)

const hubGeneration = 7

var start = time.Unix(1e9, 0)

// member is one cluster's part of an Input.
type member struct {
	name string
	karmada.Report
	// unreachable and unjoined are about its Cluster. refusal and raw take the place of its report.
	unreachable, unjoined bool
	refusal               string
	raw                   *string
}

type change func(*member)

// serving returns a member that has rolled out its one replica, and then changes it.
func serving(name string, changes ...change) member {
	m := member{name: name, Report: karmada.Report{HubGeneration: hubGeneration, Generation: 2, AssignedReplicas: new(int32(1)), DesiredReplicas: 1}}
	m.Status = v1alpha1.ModelServerStatus{
		ObservedGeneration: 2, Replicas: 1, ReadyReplicas: 1,
		Models: []v1alpha1.ModelStatus{{Path: "/m", Digest: "sha256:a", Signer: "release", Revision: 1, ReadyPods: 1}},
	}
	for _, c := range slices.Concat([]change{is("Ready=True RolledOut"), is("Available=True StableInstanceFound"), is("ModelVerified=True Verified")}, changes) {
		c(&m)
	}
	return m
}

// is sets a condition, given as "Ready=False Evicted".
func is(text string) change {
	return func(m *member) {
		words := strings.FieldsFunc(text, func(r rune) bool { return r == '=' || r == ' ' })
		m.Status.Conditions = slices.DeleteFunc(m.Status.Conditions, func(c metav1.Condition) bool { return c.Type == words[0] })
		m.Status.Conditions = append(m.Status.Conditions, metav1.Condition{Type: words[0], Status: metav1.ConditionStatus(words[1]), Reason: words[2], Message: "because"})
	}
}

func blockers(reasons ...string) change {
	return func(m *member) {
		for _, reason := range reasons {
			m.Status.Blockers = append(m.Status.Blockers, v1alpha1.Blocker{Reason: reason, Message: "because", Since: metav1.NewTime(start)})
		}
	}
}

// blocked makes the member serve nothing, for these reasons.
func blocked(reasons ...string) change {
	return func(m *member) {
		m.Status.ReadyReplicas, m.Status.Models = 0, nil
		for _, c := range []change{blockers(reasons...), is("Ready=False " + reasons[0]), is("Available=False " + reasons[0]), is("ModelVerified=Unknown ModelVerifying")} {
			c(m)
		}
	}
}

func unreachable(m *member) { m.unreachable = true }
func unjoined(m *member)    { m.unjoined = true }
func refusing(m *member)    { m.refusal = "denied" }
func undelivered(m *member) { m.HubGeneration-- }
func unobserved(m *member)  { m.Generation++ }
func reporting(raw string) change {
	return func(m *member) { m.raw = &raw }
}

func input(t require.TestingT, members ...member) decide.Input {
	in := decide.Input{Now: start, Server: &v1alpha1.ModelServer{}, Binding: &karmada.ResourceBinding{}}
	in.Server.ObjectMeta = metav1.ObjectMeta{
		Name: "llm", UID: "uid", Generation: hubGeneration, CreationTimestamp: metav1.NewTime(start.Add(-time.Hour)),
		Annotations: map[string]string{"propagationpolicy.karmada.io/name": "llm"},
	}
	in.Server.Spec = v1alpha1.ModelServerSpec{Replicas: new(int32(len(members))), Models: []v1alpha1.Model{{Path: "/m"}}, ProgressDeadlineSeconds: new(int32(1800))}
	in.Binding.Spec = karmada.BindingSpec{Resource: karmada.ObjectReference{UID: "uid"}, Replicas: int32(len(members))}
	in.Binding.Status.Conditions = []metav1.Condition{{Type: karmada.ConditionScheduled, Status: metav1.ConditionTrue}}
	for _, m := range members {
		raw, err := json.Marshal(m.Report)
		require.NoError(t, err)
		if m.raw != nil {
			raw = []byte(*m.raw)
		}
		in.Binding.Spec.Clusters = append(in.Binding.Spec.Clusters, karmada.TargetCluster{Name: m.name, Replicas: 1})
		in.Binding.Status.AggregatedStatus = append(in.Binding.Status.AggregatedStatus,
			karmada.MemberStatus{ClusterName: m.name, Applied: m.refusal == "", AppliedMessage: m.refusal, Status: runtime.RawExtension{Raw: raw}})
		cluster := karmada.Cluster{ObjectMeta: kube.Named(m.name)}
		cluster.Status.Conditions = []metav1.Condition{{Type: karmada.ConditionReady, Status: map[bool]metav1.ConditionStatus{false: "True", true: "False"}[m.unreachable]}}
		if !m.unjoined {
			in.Clusters = append(in.Clusters, cluster)
		}
	}
	return in
}

// rollUp stores the status in the input's server, and returns that server.
func rollUp(in decide.Input) *v1alpha1.ModelServer {
	in.Server.Status, _ = decide.RollUp(in)
	return in.Server
}

// state reads like "False Evicted".
func state(server *v1alpha1.ModelServer, kind string) string {
	c := kube.Condition(server, kind)
	return string(c.Status) + " " + c.Reason
}

func TestWhatOneMemberMakesOfTheHub(t *testing.T) {
	for name, row := range map[string]struct {
		b                         member
		ready, verified, replicas string
		blockers                  []string
	}{
		"serving":      {serving("b"), "True RolledOut", "True Verified", "2/2", nil},
		"blocked":      {serving("b", blocked("Evicted")), "False Evicted", "Unknown ModelVerifying", "1/2", []string{"b Evicted"}},
		"tampered":     {serving("b", blocked("ModelTampered"), is("ModelVerified=False ModelTampered")), "False ModelTampered", "False ModelTampered", "1/2", []string{"b ModelTampered"}},
		"cut off":      {serving("b", unreachable), "False ClusterUnreachable", "Unknown ClusterUnreachable", "1/2", []string{"b ClusterUnreachable"}},
		"not joined":   {serving("b", unjoined), "False ClusterUnreachable", "Unknown ClusterUnreachable", "1/2", []string{"b ClusterUnreachable"}},
		"refusing":     {serving("b", refusing), "False ApplyFailed", "Unknown ApplyFailed", "1/2", []string{"b ApplyFailed"}},
		"undelivered":  {serving("b", undelivered), "False Propagating", "True Verified", "2/2", []string{"b Propagating"}},
		"unobserved":   {serving("b", unobserved), "False Propagating", "True Verified", "2/2", []string{"b Propagating"}},
		"no report":    {serving("b", reporting("")), "False Propagating", "Unknown Propagating", "1/2", []string{"b Propagating"}},
		"not a report": {serving("b", reporting(`{"generation": "x"}`)), "False Propagating", "Unknown Propagating", "1/2", []string{"b Propagating"}},
		"whole status": {serving("b", reporting(`{"readyReplicas": 1}`)), "False Propagating", "Unknown Propagating", "1/2", []string{"b Propagating"}},
		"undecided":    {serving("b", is("Ready=Unknown Evicted")), "False Evicted", "True Verified", "2/2", nil},
		"rolled back":  {serving("b", is("Ready=False RolledBack")), "False RolledBack", "True Verified", "2/2", nil},
		"an earlier share": {
			serving("b", func(m *member) { m.AssignedReplicas = new(int32(5)) }), "False Propagating", "True Verified", "2/2", []string{"b Propagating"},
		},
		"its own count": {
			serving("b", func(m *member) { m.DesiredReplicas, m.Status.ReadyReplicas = 4, 4 }), "True RolledOut", "True Verified", "5/5", nil,
		},
		"scaled to zero by itself": {
			serving("b", is("ModelVerified=Unknown ScaledToZero"), func(m *member) { m.DesiredReplicas, m.Status.ReadyReplicas = 0, 0 }), "True RolledOut", "True Verified", "1/1", nil,
		},
		"ready without its Secret": {serving("b", blockers("SourceNotFound")), "True RolledOut", "True Verified", "2/2", []string{"b SourceNotFound"}},
		"tampered, and then cut off": {
			serving("b", blocked("ModelTampered"), is("ModelVerified=False ModelTampered"), unreachable),
			"False ClusterUnreachable", "Unknown ClusterUnreachable", "1/2", []string{"b ClusterUnreachable"},
		},
		"tampered, and behind": {
			serving("b", blocked("ModelTampered"), is("ModelVerified=False ModelTampered"), undelivered), "False Propagating", "False ModelTampered", "1/2", []string{"b Propagating"},
		},
		"its models overridden away": {
			serving("b", func(m *member) { meta.RemoveStatusCondition(&m.Status.Conditions, "ModelVerified") }), "True RolledOut", "Unknown UnverifiedPods", "2/2", nil,
		},
	} {
		server := rollUp(input(t, serving("a"), row.b))
		assert.Equal(t, row.ready, state(server, "Ready"), name)
		assert.Equal(t, row.verified, state(server, "ModelVerified"), name)
		assert.Equal(t, "True StableInstanceFound", state(server, "Available"), name)
		assert.Equal(t, row.replicas, server.Status.ReplicaSummary, name)
		assert.Equal(t, row.blockers, kube.ClusterReasons(server), name)
	}
}

func TestCausesGoByPriorityAndThenByCluster(t *testing.T) {
	server := rollUp(input(t,
		serving("d", blocked("SourceNotFound", "QuotaNotGranted")), serving("c", blocked("OutOfMemory")), serving("a", blocked("Unschedulable")),
		serving("b", undelivered), serving("e", unreachable)))
	assert.Equal(t, []string{"e ClusterUnreachable", "c OutOfMemory", "d SourceNotFound", "a Unschedulable", "d QuotaNotGranted", "b Propagating"}, kube.ClusterReasons(server))

	server = rollUp(input(t, serving("a", blocked("ModelVerifying")), serving("b", is("Ready=False RolledBack")), serving("c", blocked("ModelVerifying"))))
	assert.Equal(t, `cluster "b": because`, kube.Condition(server, "Ready").Message, "a rollback outranks a healthy start")

	server = rollUp(input(t, serving("a", blocked("QuotaNotGranted"), is("QuotaGranted=False QuotaNotGranted")),
		serving("b", blocked("SourceNotFound"), is("ReferencedDataReady=False SourceNotFound"), is("Stalled=True SourceNotFound"))))
	for kind, want := range map[string]string{
		"Ready": "False SourceNotFound", "Available": "False SourceNotFound", "Stalled": "True SourceNotFound", "Reconciling": "False SourceNotFound",
		"QuotaGranted": "False QuotaNotGranted", "ReferencedDataReady": "False SourceNotFound",
	} {
		assert.Equal(t, want, state(server, kind), kind)
	}
}

func TestWhatKarmadaItselfMakesOfTheHub(t *testing.T) {
	unclaimed := func(in *decide.Input) { in.Server.Annotations = nil }
	failed := func(in *decide.Input) { in.Binding.Status.Conditions[0].Status = "False" }
	for name, row := range map[string]struct {
		change func(in *decide.Input)
		ready  string
	}{
		"no policy": {func(in *decide.Input) { unclaimed(in); in.Binding = nil }, "False NotPropagated"},
		"no policy yet": {func(in *decide.Input) {
			unclaimed(in)
			in.Binding, in.Server.CreationTimestamp = nil, metav1.NewTime(start)
		}, "False Propagating"},
		"no binding yet":                  {func(in *decide.Input) { in.Binding = nil }, "False Propagating"},
		"an earlier server's binding":     {func(in *decide.Input) { in.Server.UID = "new" }, "False Propagating"},
		"a deleted policy":                {unclaimed, "True RolledOut"},
		"an edit after that":              {func(in *decide.Input) { unclaimed(in); in.Server.Generation++ }, "False NotPropagated"},
		"nothing fits":                    {func(in *decide.Input) { failed(in); in.Binding.Spec.Clusters = nil }, "False NoClusterFits"},
		"a new policy does not fit":       {func(in *decide.Input) { rollUp(*in); failed(in); in.Binding.Generation++ }, "False NoClusterFits"},
		"scaled back to what fits":        {failed, "True RolledOut"},
		"scaled to zero, as nothing fits": {func(in *decide.Input) { *in = input(t); failed(in) }, "True ScaledToZero"},
		"not scheduled yet":               {func(in *decide.Input) { in.Binding.Status.Conditions = nil }, "False Propagating"},
		"an earlier count":                {func(in *decide.Input) { in.Server.Spec.Replicas = new(int32(9)) }, "False Propagating"},
		"the scheduler is behind":         {func(in *decide.Input) { in.Binding.Generation++ }, "False Propagating"},
		"that, after a mere annotation":   {func(in *decide.Input) { rollUp(*in); in.Binding.Generation++ }, "True RolledOut"},
		"zero replicas, and no cluster":   {func(in *decide.Input) { *in = input(t) }, "True ScaledToZero"},
	} {
		in := input(t, serving("a"))
		row.change(&in)
		assert.Equal(t, row.ready, state(rollUp(in), "Ready"), name)
	}
}

func TestAnEvictedMemberCountsForAsLongAsItRunsTheServer(t *testing.T) {
	failOver := func(from, to member) *v1alpha1.ModelServer {
		in := input(t, from, to)
		in.Server.Spec.Replicas, in.Binding.Spec.Replicas, in.Binding.Spec.Clusters = new(int32(1)), 1, in.Binding.Spec.Clusters[1:]
		return rollUp(in)
	}
	server := failOver(serving("a"), serving("b", blocked("ModelVerifying")))
	assert.Equal(t, "True StableInstanceFound", state(server, "Available"))
	assert.Equal(t, []v1alpha1.ModelStatus{{Path: "/m", Digest: "sha256:a", Signer: "release", ReadyPods: 1, ClusterNames: []string{"a"}}}, server.Status.Models)

	server = failOver(serving("a", is("ModelVerified=False ModelTampered"), is("Ready=False ModelTampered")), serving("b"))
	assert.Equal(t, "False ModelTampered", state(server, "ModelVerified"))
	assert.Equal(t, "True RolledOut", state(server, "Ready"))
	assert.Equal(t, "2/1", server.Status.ReplicaSummary)
	assert.Len(t, server.Status.Clusters, 1)

	for _, gone := range []change{unreachable, blocked("Evicted")} {
		assert.Equal(t, rollUp(input(t, serving("b"))).Status, failOver(serving("a", gone, func(m *member) { m.Status.Replicas = 0 }), serving("b")).Status)
	}
}

func TestAWaitForKarmadaSaysWhereToLookIfItLasts(t *testing.T) {
	unbound, miscounted := input(t), input(t, serving("a"))
	unbound.Binding, miscounted.Binding.Spec.Replicas = nil, 5
	for _, in := range []decide.Input{unbound, miscounted, input(t, serving("a", undelivered)), input(t, serving("a", reporting("")))} {
		assert.Contains(t, kube.Condition(rollUp(in), "Ready").Message, "the server's Events")
	}
}

func TestTheHubsOwnCausesStallItOnlyOnceTheyHaveLasted(t *testing.T) {
	for _, row := range []struct {
		member member
		after  time.Duration
		reason string
	}{
		{serving("a", refusing), time.Minute, "ApplyFailed"},
		{serving("a", unreachable), time.Minute, "ClusterUnreachable"},
		{serving("a", unobserved), 30 * time.Minute, "ProgressDeadlineExceeded"},
	} {
		in := input(t, row.member)
		assert.Equal(t, metav1.ConditionFalse, kube.Condition(rollUp(in), "Stalled").Status, row.reason)
		_, recheck := decide.RollUp(in)
		assert.Equal(t, row.after, recheck, row.reason)
		in.Now = start.Add(recheck)
		assert.Equal(t, "True "+row.reason, state(rollUp(in), "Stalled"))
		in.Server.Generation++
		assert.Equal(t, metav1.ConditionFalse, kube.Condition(rollUp(in), "Stalled").Status, "an edit may be the repair of %s", row.reason)
	}
}

func TestModelsAndWarningsAreMerged(t *testing.T) {
	warns := func(message string) change {
		return func(m *member) {
			m.Status.Warnings = append(m.Status.Warnings, v1alpha1.Warning{Reason: "W", Message: message})
		}
	}
	server := rollUp(input(t,
		serving("a", warns("all"), func(m *member) {
			m.Status.Models = append(m.Status.Models, v1alpha1.ModelStatus{Path: "/m", Digest: "sha256:starting", Revision: 2})
		}),
		serving("b", warns("all"), warns("one")),
		serving("released", warns("all"), func(m *member) { m.Status.Models = []v1alpha1.ModelStatus{{Path: "/m", Digest: "sha256:b"}} })))
	assert.Equal(t, []v1alpha1.ModelStatus{
		{Path: "/m", Digest: "sha256:a", Signer: "release", ReadyPods: 2, ClusterNames: []string{"a", "b"}},
		{Path: "/m", Digest: "sha256:b", ReadyPods: 1, ClusterNames: []string{"released"}},
	}, server.Status.Models)
	assert.Equal(t, v1alpha1.WarningDigestsDiffer, server.Status.Warnings[0].Reason)
	assert.Equal(t, []v1alpha1.Warning{{Reason: "W", Message: "all"}, {Reason: "W", Message: `cluster "b": one`}}, server.Status.Warnings[1:])
}

func TestTheHubWarnsIfMembersThatHaveRolledOutServeDifferentModels(t *testing.T) {
	warnings := func(changes ...change) []v1alpha1.Warning {
		in := input(t, serving("a"), serving("b", changes...))
		in.Server.Spec.Models[0].Source = &v1alpha1.Source{}
		return rollUp(in).Status.Warnings
	}
	other := func(m *member) { m.Status.Models[0].Digest = "sha256:b" }
	assert.Equal(t, []v1alpha1.Warning{{Reason: v1alpha1.WarningDigestsDiffer, Message: `the clusters serve different models at "/m", such as sha256:a in "a" and sha256:b in "b"; ` +
		"set the model's `digest`, or run `kubectl modelkeel refetch llm` on the hub, so that each cluster takes the source's present model"}}, warnings(other))
	assert.Empty(t, warnings())
	assert.Empty(t, warnings(other, undelivered))
	assert.Empty(t, warnings(other, is("Ready=False InstancesProvisioning")))
}

func TestTheStatusOfAHundredMembersFitsInOneObject(t *testing.T) {
	var members []member
	for i := range 100 {
		text := fmt.Sprint(i, strings.Repeat("<", 2*cause.MaxMessage))
		members = append(members, serving(fmt.Sprintf("%048d", i), blocked(slices.Repeat([]string{"Evicted"}, cause.MaxBlockers)...), func(m *member) {
			meta.FindStatusCondition(m.Status.Conditions, "Ready").Message = text
			for j := range cause.MaxBlockers {
				m.Status.Blockers[j].Message = text
				m.Status.Warnings = append(m.Status.Warnings, v1alpha1.Warning{Message: fmt.Sprint(j, text)})
				m.Status.Models = append(m.Status.Models, v1alpha1.ModelStatus{Path: strings.Repeat("p", 1000), Digest: fmt.Sprint(i, "-", j), ReadyPods: 1})
			}
		}))
	}
	status := rollUp(input(t, members...)).Status
	text, err := json.Marshal(status)
	require.NoError(t, err)
	assert.Less(t, len(text), 1<<20)
	assert.Len(t, status.Clusters, 100)
	assert.Len(t, status.Blockers, cause.MaxBlockers)
}

func TestProperties(t *testing.T) {
	faults := []change{unreachable, unjoined, refusing, undelivered, unobserved, reporting("{"), is("Ready=False RolledBack")}
	for _, row := range cause.Table {
		faults = append(faults, blocked(row.Reasons[0]))
	}
	rapid.Check(t, func(r *rapid.T) {
		var members []member
		faultless := true
		for i := range rapid.IntRange(1, 5).Draw(r, "members") {
			var changes []change
			for _, fault := range rapid.SliceOfN(rapid.IntRange(0, len(faults)-1), 0, 2).Draw(r, "faults") {
				changes, faultless = append(changes, faults[fault]), false
			}
			members = append(members, serving(fmt.Sprint("m", i), changes...))
		}
		in := input(r, members...)
		status := rollUp(in).Status
		assert.Equal(r, faultless, meta.IsStatusConditionTrue(status.Conditions, "Ready"))
		assert.Equal(r, status, rollUp(input(r, rapid.Permutation(members).Draw(r, "order")...)).Status, "the order does not matter")

		in.Now = start.Add(time.Second)
		assert.Equal(r, status, rollUp(in).Status, "nothing changes at rest")

		for i, m := range members {
			if m.unreachable {
				members[i] = serving(m.name, unreachable, func(same *member) { same.unjoined = m.unjoined })
			}
		}
		assert.Equal(r, status, rollUp(input(r, members...)).Status, "what an unreachable member last said does not matter")
	})
}

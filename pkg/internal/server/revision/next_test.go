package revision_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	fixture "github.com/modelkeel/modelkeel/pkg/internal/server/revision/revisiontest"
)

func mounting(configMap string) corev1.PodSpec {
	source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: configMap}}
	return corev1.PodSpec{Volumes: []corev1.Volume{{VolumeSource: corev1.VolumeSource{ConfigMap: source}}}}
}

func mounts(configMap string) func(*appsv1.Deployment) {
	return func(d *appsv1.Deployment) { d.Spec.Template.Spec = mounting(configMap) }
}

// withTemplate returns a revision with one Deployment, whose template is named for the number.
func withTemplate(number int64, traits string) *v1alpha1.ModelServerRevision {
	return fixture.Revision(number, traits, fixture.Deployment("a", fmt.Sprint("template-", number)))
}

func annotated(stored *v1alpha1.ModelServerRevision, key, value string) *v1alpha1.ModelServerRevision {
	metav1.SetMetaDataAnnotation(&stored.ObjectMeta, key, value)
	return stored
}

// describe puts a decision into one line.
func describe(draft revision.Draft, refusals []cause.Cause) string {
	var text strings.Builder
	text.WriteString(map[revision.Source]string{revision.NotDue: "nothing", revision.FromSpec: "the spec", revision.FromLiveObjects: "live"}[draft.Source])
	for _, w := range revision.WorkloadsIn(draft.Phases) {
		text.WriteString(w.TemplateHash())
	}
	for _, object := range draft.LiveObjects {
		text.WriteString(" " + object.GetName())
	}
	if r := draft.Rollback; r != nil {
		fmt.Fprintf(&text, " from %d to %d for %s", r.From, r.To, r.Reason)
	}
	for _, c := range refusals {
		fmt.Fprintf(&text, "; %s of revision %d: %s", c.Reason, c.Revision, c.Message)
	}
	return text.String()
}

func TestNext(t *testing.T) {
	const (
		recorded = "status: {latestRevision: 3, rollback: {from: 2, to: 1, inputHash: inputs-2, reason: Earlier}}"
		refused  = "; InvalidSpec of revision 0: the annotation modelkeel.dev/rollback-to: "
	)
	request := func(text string) string {
		return "metadata: {annotations: {modelkeel.dev/rollback-to: '" + text + "'}}"
	}
	first, second := withTemplate(1, "succeeded archived"), withTemplate(2, "succeeded")
	both, d := fixture.History(first, second), fixture.Deployment("a", "")
	needsSnapshot := fixture.History(annotated(withTemplate(1, ""), "modelkeel.dev/snapshots", "snapshot"), second)
	for name, c := range map[string]struct {
		server  string
		history revision.History
		in      revision.Input
		want    string
	}{
		"a new server":               {want: "the spec"},
		"the same inputs":            {history: both, want: "nothing$"},
		"other inputs":               {history: both, in: revision.Input{InputHash: "other"}, want: "the spec$"},
		"an older revision's inputs": {history: both, in: revision.Input{InputHash: "inputs-1"}, want: "the spec$"},
		"the latest is damaged":      {history: fixture.History(first, withTemplate(2, "damaged")), want: "the spec$"},
		"a newer one was deleted":    {history: both, in: revision.Input{Objects: manifest.Set{fixture.Applied(3, d)}}, want: "the spec$"},

		"a request":                           {server: request("1@2"), history: both, want: "template-1 from 2 to 1 for Requested$"},
		"a request for what the spec says":    {server: request("1@2"), history: both, in: revision.Input{InputHash: "inputs-1"}, want: "template-1$"},
		"a request about an earlier revision": {server: request("1@1"), history: both, want: "nothing$"},
		"a request that is older than the latest": {
			server: request("1@2"), history: fixture.History(first, annotated(withTemplate(2, ""), v1alpha1.AnnotationRollbackTo, "1@2")), want: "nothing$",
		},
		"a leftover with a nonce added": {
			server: request("1@2#abc"), history: fixture.History(first, annotated(withTemplate(2, ""), v1alpha1.AnnotationRollbackTo, "1@2")), want: "template-1 from 2 to 1 for Requested$",
		},
		"a leftover with a zero in front": {
			server: request("01@2"), history: fixture.History(first, annotated(withTemplate(2, ""), v1alpha1.AnnotationRollbackTo, "1@2")), want: "template-1 from 2 to 1 for Requested$",
		},
		"a malformed request delays nothing": {server: request("1"), history: both, in: revision.Input{InputHash: "other"}, want: "the spec" + refused + `"1" is not`},
		"a request for no revision":          {server: request("7@2"), history: both, want: "nothing" + refused + "revision 7 does not exist"},
		"a request for a damaged revision":   {server: request("1@2"), history: fixture.History(withTemplate(1, "damaged"), second), want: "nothing" + refused + ".* is damaged"},
		"a request without its snapshot":     {server: request("1@2"), history: needsSnapshot, want: "nothing" + refused + `revision 1 needs the ConfigMap "snapshot"`},
		"a request with its snapshot":        {server: request("1@2"), history: needsSnapshot, in: revision.Input{AvailableSnapshots: sets.New("snapshot")}, want: "template-1 from"},
		"a request that the namespace forbids": {
			server: request("1@2"), history: both, in: revision.Input{Verification: "required"}, want: "nothing" + refused + ".* revision 1 has no models",
		},

		"a deleted rollback is made again from its target": {server: recorded, history: both, want: "template-1 from 2 to 1 for Earlier$"},
		"or else from the objects that it reached": {server: recorded, want: "live a new from 2 to 1 for Earlier$", in: revision.Input{Objects: manifest.Set{
			fixture.Applied(3, d), fixture.Applied(2, fixture.Addon("old", "publish")), fixture.Applied(3, fixture.Addon("new", "publish")),
		}}},
		"but not from those that it was to undo": {server: recorded, in: revision.Input{Objects: manifest.Set{fixture.Applied(2, d)}}, want: "nothing$"},
		"and new inputs end it":                  {server: recorded, history: both, in: revision.Input{InputHash: "other"}, want: "the spec$"},
	} {
		in := c.in
		in.Server, in.InputHash = kube.Parse[v1alpha1.ModelServer](t, c.server), cmp.Or(in.InputHash, "inputs-2")
		in.Revisions = revision.NewState(in.Server, c.history, in.Objects)
		assert.Regexp(t, "^"+c.want, describe(revision.Next(in)), name)
	}
}

func TestOnFailure(t *testing.T) {
	crash, waits := cause.Cause{Reason: "InstanceCrashing", Placement: "a"}, cause.Cause{Reason: "Unschedulable", Placement: "a"}
	good, bad := withTemplate(1, "succeeded"), withTemplate(2, "")
	a, b := fixture.Deployment("a", "template-1"), fixture.Deployment("b", "added")
	samePods, oneMore := fixture.Revision(2, "", a), fixture.Revision(2, "", a, b)
	const back = "template-1 from 2 to 1 for "
	for name, c := range map[string]struct {
		previous, latest *v1alpha1.ModelServerRevision
		failures         []cause.Cause
		want             string
	}{
		"a crash of new pods":             {good, bad, []cause.Cause{crash}, back + "InstanceCrashing"},
		"no failure":                      {good, bad, nil, "nothing"},
		"the revision has succeeded":      {good, withTemplate(2, "succeeded"), []cause.Cause{crash}, "nothing"},
		"it was applied at zero replicas": {good, withTemplate(2, "idle"), []cause.Cause{crash}, back + "InstanceCrashing"},
		"the revision is a rollback":      {good, withTemplate(2, "rollback"), []cause.Cause{crash}, "nothing"},
		"the inputs have changed again":   {good, withTemplate(3, ""), []cause.Cause{crash}, "nothing"},
		"no revision has succeeded":       {withTemplate(1, ""), bad, []cause.Cause{crash}, "nothing"},
		"the last success never had pods": {withTemplate(1, "idle"), bad, []cause.Cause{crash}, "nothing"},

		"the same pods crashed before":         {good, samePods, []cause.Cause{crash}, "nothing"},
		"the same pods lack a Secret":          {good, samePods, []cause.Cause{{Reason: "SourceNotFound"}}, "nothing"},
		"the same pods wait for a node":        {good, samePods, []cause.Cause{waits}, "nothing"},
		"the same pods, and a refused Service": {good, samePods, []cause.Cause{{Reason: "ApplyFailed"}}, back + "ApplyFailed"},
		"only an old placement crashes":        {good, oneMore, []cause.Cause{crash}, "nothing"},
		"a new placement fails too":            {good, oneMore, []cause.Cause{crash, {Reason: "Evicted", Placement: "b"}}, back + "Evicted"},
		"a new weight leaves pods waiting":     {good, fixture.Revision(2, "", fixture.Deployment("a", "template-1", fixture.Weight("9"))), []cause.Cause{waits}, back + "Unschedulable"},

		"a snapshot is gone": {
			annotated(withTemplate(1, "succeeded"), "modelkeel.dev/snapshots", "gone"), bad, []cause.Cause{crash},
			`nothing; RollbackUnavailable of revision 0: revision 2 has failed, but cannot be rolled back automatically: ` +
				`revision 1 needs the ConfigMap "gone", a snapshot that has been deleted; correct the spec`,
		},
	} {
		server := kube.Parse[v1alpha1.ModelServer](t, "spec: {rollout: {onFailure: Rollback}}")
		in := revision.Input{Server: server, Revisions: revision.NewState(server, fixture.History(c.previous, c.latest), nil), InputHash: "inputs-2"}
		assert.Equal(t, c.want, describe(revision.OnFailure(in, c.failures)), name)
		server.Spec.Rollout.OnFailure = ""
		assert.Equal(t, "nothing", describe(revision.OnFailure(in, c.failures)), "without onFailure: "+name)
	}
}

// Released revisions have these annotations, so their names and formats may not change.
func TestWhatBuildStoresIsReadBack(t *testing.T) {
	server := kube.Parse[v1alpha1.ModelServer](t, "{metadata: {name: llm, annotations: {kubernetes.io/change-cause: why, other: x}}, status: {latestRevision: 4}}")
	in := revision.Input{
		Server: server, Revisions: revision.NewState(server, nil, nil), InputHash: "hash",
		InputSnapshots: map[string]string{"config": "new"}, AvailableSnapshots: sets.New("old", "new"),
	}
	rollback := &v1alpha1.Rollback{To: 1, From: 4, InputHash: "hash", Reason: "Evicted", Message: "no room"}
	stored := revision.Build(in, revision.Draft{Rollback: rollback, Phases: manifest.InPhases([]manifest.Object{
		fixture.Deployment("a", "", mounts("old")), fixture.Deployment("b", "", mounts("live")),
	})})
	assert.Equal(t, "llm-5", stored.Name)
	assert.Equal(t, map[string]string{
		"kubernetes.io/change-cause":    "why",
		"modelkeel.dev/snapshots":       "old",
		"modelkeel.dev/input-snapshots": `{"config":"new"}`,
		"modelkeel.dev/rollback":        `{"to":1,"from":4,"inputHash":"hash","reason":"Evicted","message":"no room"}`,
	}, stored.Annotations)

	after := in.Revisions.With(stored)
	assert.True(t, after.UpToDate("hash") && after.RollbackUnrecorded())
	assert.Equal(t, rollback, after.Rollback())
	assert.Equal(t, in.InputSnapshots, after.Latest().InputSnapshots())
}

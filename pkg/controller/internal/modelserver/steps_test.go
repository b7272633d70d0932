package modelserver

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	testkube "github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/canary"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/diagnose"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

// rig runs single steps on the revisions in a stand-in API server. The integration tests run whole passes against a real one.
type rig struct {
	*testing.T
	*reconciler
	server *v1alpha1.ModelServer
	now    *clocktesting.FakePassiveClock
}

func newRig(t *testing.T, fields string) *rig {
	t.Helper()
	server := testkube.Parse[v1alpha1.ModelServer](t, `{metadata: {name: llm, namespace: team},
		spec: {template: {spec: {containers: [{name: a, image: v1, ports: [{containerPort: 80}]}]}}, `+fields+`}}`)
	kinds := runtime.NewScheme()
	require.NoError(t, errors.Join(corev1.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)))
	api := fake.NewClientBuilder().WithScheme(kinds).WithObjects(server, &corev1.Namespace{ObjectMeta: testkube.Named("team")}).Build()
	now := clocktesting.NewFakePassiveClock(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	return &rig{T: t, server: server, now: now, reconciler: &reconciler{
		Options: Options{AgentImage: "agent:1"}, client: api, uncached: api, observer: observe.New(api, api), clock: now,
		events: kube.Recorder{Events: &events.FakeRecorder{}, Log: logr.Discard()},
	}}
}

// begin returns a pass that has got as far as rendering.
func (r *rig) begin() *pass {
	var list v1alpha1.ModelServerRevisionList
	require.NoError(r, r.client.List(r.Context(), &list))
	revisions := revision.NewState(r.server, revision.History{}.Updated(r.server, list.Items), nil)
	p := &pass{
		reconciler: r.reconciler, server: r.server, observed: observe.State{Server: r.server, Revisions: revisions}, revisions: revisions,
		refs: references{resolved: true, sources: refdata.Sources{}},
	}
	p.rendered = p.render()
	return p
}

// revise returns the latest revision after that step.
func (r *rig) revise(wantRollback bool) *revision.Revision {
	r.Helper()
	p := r.begin()
	rolledBack, err := p.revise(r.Context())
	require.NoError(r, err)
	require.Empty(r, p.causes)
	require.Equal(r, wantRollback, rolledBack)
	return r.begin().revisions.Latest()
}

func (r *rig) setImage(image string) { r.server.Spec.Template.Spec.Containers[0].Image = image }

func agentOf(r *revision.Revision) string {
	return podstate.Agent(&r.Workloads()[0].Template.Spec).Image
}

func TestARevisionStoresItsSpecAndARollbackItsTargets(t *testing.T) {
	r := newRig(t, "replicas: 3")
	first := r.revise(false)
	assert.Nil(t, first.Server().Replicas, "it makes no revision")
	assert.True(t, *first.Server().Proxy.Enabled, "as it took effect")
	r.setImage("v2")
	assert.Equal(t, "v2", r.revise(false).Server().Template.Spec.Containers[0].Image)
	r.server.Annotations = map[string]string{v1alpha1.AnnotationRollbackTo: "1@2"}
	assert.Equal(t, first.Server(), r.revise(true).Server())
	assert.EqualValues(t, 3, r.revise(false).Spec.Revision, "the rollback holds")
}

// forgetSpecs makes the revisions those of a release that stored no spec, and rendered another template.
func (r *rig) forgetSpecs() {
	for _, known := range r.begin().revisions.History {
		known.Workloads()[0].Template.Annotations[v1alpha1.AnnotationTemplateHash] += "-released"
		stored := known.DeepCopy()
		stored.Spec.Server, stored.Spec.Phases = nil, revision.EncodePhases(known.Phases)
		require.NoError(r, r.client.Update(r.Context(), stored))
	}
	r.AgentImage = "agent:2"
}

func TestARevisionWithoutASpecGetsItAndThenKeepsItsPods(t *testing.T) {
	r := newRig(t, "")
	r.revise(false)
	r.forgetSpecs()
	completed := r.revise(false)
	assert.EqualValues(t, 1, completed.Spec.Revision)
	assert.Equal(t, completed.ResourceVersion, r.revise(false).ResourceVersion, "it is written once")
	for _, name := range []string{"other", "third"} {
		r.server.Spec.Service.Name = name
		assert.Equal(t, completed.Workloads()[0].Template, r.revise(false).Workloads()[0].Template)
	}
	r.setImage("v2")
	assert.Equal(t, "agent:2", agentOf(r.revise(false)))
}

func TestEndingARollbackByItsTargetsSpecKeepsThePodsThoughNoSpecIsStored(t *testing.T) {
	r := newRig(t, "")
	r.revise(false)
	r.setImage("v2")
	r.revise(false)
	r.server.Annotations = map[string]string{v1alpha1.AnnotationRollbackTo: "1@2"}
	r.revise(true)
	r.forgetSpecs()
	held := r.revise(false)
	assert.Nil(t, held.Server(), "the present spec is the one that was undone")
	r.setImage("v1")
	ended := r.revise(false)
	assert.Zero(t, ended.Spec.RollbackOf)
	assert.Equal(t, held.Workloads()[0].Template, ended.Workloads()[0].Template)
}

func TestASpecThatDoesNotFitBesideItsManifestsIsLeftOut(t *testing.T) {
	r := newRig(t, "")
	r.server.Spec.Template.Spec.Containers[0].Args = []string{strings.Repeat("x", revision.MaxBytes*2/3)}
	created := r.revise(false)
	assert.Nil(t, created.Server())
	assert.Equal(t, created.ResourceVersion, r.revise(false).ResourceVersion)
}

func TestNoRevisionIsMadeFromAnOutdatedCacheOrAnUnsafeSpec(t *testing.T) {
	r := newRig(t, "")
	r.revise(false)
	r.setImage("v2")
	outdated := r.begin()
	r.revise(false)
	_, err := outdated.revise(t.Context())
	assert.ErrorIs(t, err, kube.ErrStale)

	r.server.Spec.Models = []v1alpha1.Model{{Path: "/m", Signer: v1alpha1.Signer{Name: "release"}}}
	r.server.Spec.Template.Spec = *testkube.Parse[corev1.PodSpec](t,
		"{containers: [{name: a, volumeMounts: [{name: m, mountPath: /m}]}], volumes: [{name: m, image: {reference: 'llm:v1'}}]}")
	unsafe := r.begin()
	_, err = unsafe.revise(t.Context())
	require.NoError(t, err)
	require.Len(t, unsafe.causes, 1)
	assert.Contains(t, unsafe.causes[0].Message, "name the image by digest")
	assert.EqualValues(t, 2, r.begin().revisions.Highest)
}

func TestAgentsAreAwaitedForTenSecondsAtMost(t *testing.T) {
	r, settled := newRig(t, ""), false
	r.agents = func(types.NamespacedName, []corev1.Pod) (map[types.UID]agentapi.Report, bool) { return nil, settled }
	for waited := time.Duration(0); waited < 15*time.Second; waited += time.Second {
		p := r.begin()
		assert.Equal(t, waited < 10*time.Second, p.askAgents().awaited, waited)
		assert.Equal(t, max(0, 10*time.Second-waited), p.requeueAfter)
		r.now.SetTime(r.now.Now().Add(time.Second))
	}
	settled = true
	assert.False(t, r.begin().askAgents().awaited)
	settled = false
	assert.True(t, r.begin().askAgents().awaited, "the next pod's agent is awaited again")
}

func TestADiagnosisThatMayChangeInAMomentNeitherFailsACanaryNorRollsBack(t *testing.T) {
	r := newRig(t, "rollout: {canary: {steps: [{weight: 10}]}}")
	r.revise(false)
	r.setImage("v2")
	r.revise(false)
	r.server.Status.Canary = &v1alpha1.CanaryStatus{Revision: 2, Phase: v1alpha1.CanaryPhaseRunning, Step: 1}
	for name, c := range map[string]struct {
		transient, awaited bool
		want               v1alpha1.CanaryPhase
	}{
		"writes keep conflicting":    {transient: true, want: v1alpha1.CanaryPhaseRunning},
		"an agent has yet to answer": {awaited: true, want: v1alpha1.CanaryPhaseRunning},
		"neither":                    {want: v1alpha1.CanaryPhaseFailed},
	} {
		p := r.begin()
		p.planned.canary = canary.Decide(p.canaryInput())
		p.transient, p.reports.awaited = c.transient, c.awaited
		p.diagnosis = &diagnose.Diagnosis{Failures: []cause.Cause{{Reason: v1alpha1.ReasonApplyFailed, Revision: 2}}}
		failures := p.advanceCanary()
		assert.Equal(t, c.want, p.later.Canary.Phase, name)
		assert.Equal(t, c.want == v1alpha1.CanaryPhaseFailed, revision.CallForRollback(r.server, failures), name)
	}
}

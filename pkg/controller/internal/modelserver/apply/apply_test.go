//go:build integration

package apply_test

import (
	"context"
	"errors"
	"log"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/modelkeel/modelkeel/internal/test/apiserver"
	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	reconcilers "github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/apply"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
)

// cluster is a real API server. No controller runs against it, so only the tests change objects.
var cluster client.WithWatch

func TestMain(m *testing.M) {
	code, err := run(m)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func run(m *testing.M) (code int, err error) {
	dir, err := os.MkdirTemp("", "modelkeel-apply-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	server, err := apiserver.Start(dir)
	if err != nil {
		return 0, err
	}
	if cluster, err = kube.NewClient(server.Config); err == nil {
		code = m.Run()
	}
	return code, errors.Join(err, server.Stop())
}

// fixture is one server in a namespace of its own, and an Applier whose writes are counted.
type fixture struct {
	*kube.Space
	*apply.Applier
	server *v1alpha1.ModelServer
	writes int
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	require.NoError(t, cluster.Create(t.Context(), namespace))
	f := &fixture{
		Space:  &kube.Space{TB: t, Client: client.NewNamespacedClient(cluster, namespace.Name), Namespace: namespace.Name},
		server: &v1alpha1.ModelServer{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: "llm", UID: "uid"}},
	}
	f.restart()
	return f
}

// restart replaces the Applier with one that remembers nothing.
func (f *fixture) restart() {
	counted := interceptor.NewClient(cluster, interceptor.Funcs{
		Patch: func(ctx context.Context, c client.WithWatch, o client.Object, p client.Patch, opts ...client.PatchOption) error {
			f.writes++
			return c.Patch(ctx, o, p, opts...)
		},
		Update: func(ctx context.Context, c client.WithWatch, o client.Object, opts ...client.UpdateOption) error {
			f.writes++
			return c.Update(ctx, o, opts...)
		},
	})
	f.Applier = apply.New(client.WithFieldOwner(counted, reconcilers.FieldOwner), cluster)
}

func (f *fixture) read(like manifest.Object) manifest.Object {
	f.Helper()
	live, err := f.Read(f.Context(), like)
	require.NoError(f, err)
	return live
}

// apply returns the number of writes that it took, and checks that Apply has left its arguments alone.
func (f *fixture) apply(revision int64, wanted manifest.Object) (writes int) {
	f.Helper()
	live, wantedBefore := f.read(wanted), wanted.DeepCopyObject()
	f.writes = 0
	liveBefore := f.read(wanted)
	_, err := f.Apply(f.Context(), f.server, revision, wanted, live)
	require.NoError(f, err)
	assert.Equal(f, wantedBefore, wanted)
	assert.Equal(f, liveBefore, live)
	return f.writes
}

// patch changes an object as someone else.
func (f *fixture) patch(object manifest.Object, text string) {
	f.Helper()
	require.NoError(f, cluster.Patch(f.Context(), f.read(object), client.RawPatch(types.MergePatchType, []byte(text))))
}

func (f *fixture) deployment(env string) *appsv1.Deployment {
	return kube.Parse[appsv1.Deployment](f, `
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: `+f.Namespace+`, name: llm, labels: {modelkeel.dev/server: llm}}
spec:
  selector: {matchLabels: {modelkeel.dev/server: llm}}
  template:
    metadata: {labels: {modelkeel.dev/server: llm}}
    spec: {nodeSelector: {gpu: large}, containers: [{name: server, image: v1, env: `+env+`}]}`)
}

func (f *fixture) service(ports string) *corev1.Service {
	return kube.Parse[corev1.Service](f, `
apiVersion: v1
kind: Service
metadata: {namespace: `+f.Namespace+`, name: llm, labels: {modelkeel.dev/server: llm}}
spec: {selector: {modelkeel.dev/server: llm}, ports: `+ports+`}`)
}

func (f *fixture) addon() manifest.Object {
	return kube.Parse[unstructured.Unstructured](f, `
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {namespace: `+f.Namespace+`, name: llm, labels: {modelkeel.dev/server: llm, modelkeel.dev/addon: pdb}}
spec: {maxUnavailable: 1, selector: {matchLabels: {modelkeel.dev/server: llm}}}`)
}

const (
	onePort     = "[{name: http, port: 80, targetPort: 8000}]"
	oneVariable = "[{name: A, value: a}]"
	repeatedKey = "[{name: A, value: a}, {name: A, value: b}]"
)

func TestAnObjectIsWrittenOnlyIfItOrItsRevisionHasChanged(t *testing.T) {
	const addNodeSelector = `{"spec": {"template": {"spec": {"nodeSelector": {"zone": "a"}}}}}`
	for name, c := range map[string]struct {
		wanted func(*fixture) manifest.Object
		drifts []string
	}{
		"Deployment": {func(f *fixture) manifest.Object { return f.deployment(oneVariable) }, []string{
			addNodeSelector, `{"spec": {"template": {"spec": {"nodeSelector": null}}}}`, `{"metadata": {"labels": null}}`,
		}},
		"overwritten Deployment": {func(f *fixture) manifest.Object { return f.deployment(repeatedKey) }, []string{addNodeSelector}},
		"Service": {func(f *fixture) manifest.Object { return f.service(onePort) }, []string{
			`{"spec": {"selector": {"more": "x"}}}`, `{"metadata": {"ownerReferences": null}}`,
		}},
		"add-on": {(*fixture).addon, []string{`{"spec": {"maxUnavailable": 2}}`, `{"spec": {"selector": {"matchLabels": {"more": "x"}}}}`}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			wanted := c.wanted(f)
			f.apply(1, wanted)
			assert.Zero(t, f.apply(1, wanted), "at rest")
			f.patch(wanted, `{"metadata": {"annotations": {"theirs": "x"}}}`)
			f.restart()
			assert.Zero(t, f.apply(1, wanted), "after a restart")
			for _, drift := range c.drifts {
				f.patch(wanted, drift)
				assert.NotZero(t, f.apply(1, wanted), drift)
				f.patch(wanted, drift)
				f.restart()
				assert.NotZero(t, f.apply(1, wanted), "after a restart: "+drift)
				assert.Zero(t, f.apply(1, wanted), "once repaired: "+drift)
			}
			f.restart()
			assert.NotZero(t, f.apply(2, wanted), "a new revision")
			live := f.read(wanted)
			assert.EqualValues(t, 2, manifest.AppliedRevision(live))
			assert.Equal(t, "x", live.GetAnnotations()["theirs"])
		})
	}
}

// installWidgets makes a kind whose schema, like that of most custom resources, allows no null.
func (f *fixture) installWidgets() {
	f.Helper()
	require.NoError(f, client.IgnoreAlreadyExists(cluster.Create(f.Context(), kube.Parse[unstructured.Unstructured](f, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {
        size: {type: integer}, limits: {type: object, additionalProperties: {type: string}}}}}}}}`))))
	f.Await("the kind", func(c *assert.CollectT) {
		assert.NoError(c, cluster.Create(f.Context(), f.widget("{}"), client.DryRunAll))
	})
}

func (f *fixture) widget(spec string) *unstructured.Unstructured {
	return kube.Parse[unstructured.Unstructured](f, `
apiVersion: example.com/v1
kind: Widget
metadata: {namespace: `+f.Namespace+`, name: llm, labels: {modelkeel.dev/server: llm, modelkeel.dev/addon: widget}}
spec: `+spec)
}

func TestACustomResourceCanLoseTheLastFieldOfAnObject(t *testing.T) {
	f := newFixture(t)
	f.installWidgets()
	live := f.widget("{}")
	f.apply(1, f.widget("{limits: {gpu: a}}"))
	f.patch(live, `{"metadata": {"annotations": {"theirs": "x"}}}`)
	for i, spec := range []string{"{size: 1, limits: {}}", "{limits: {gpu: b}}", "{size: 2}", "{}"} {
		wanted := f.widget(spec)
		f.apply(int64(i+2), wanted)
		require.NoError(t, cluster.Get(t.Context(), client.ObjectKeyFromObject(live), live))
		assert.Equal(t, wanted.Object["spec"], live.Object["spec"])
		assert.Equal(t, "x", live.GetAnnotations()["theirs"])
		assert.True(t, metav1.IsControlledBy(live, f.server))
		f.restart()
		assert.Zero(t, f.apply(int64(i+2), wanted), "after a restart: "+spec)
	}

	_, err := f.Apply(t.Context(), f.server, 9, f.widget("{size: large}"), f.read(live))
	require.ErrorContains(t, err, ".spec.size")
	assert.Equal(t, live.GetResourceVersion(), f.read(live).GetResourceVersion())
}

func TestASelectorIsWidenedWithinARevisionAfterARestart(t *testing.T) {
	f := newFixture(t)
	wide := f.service(onePort)
	narrow := wide.DeepCopy()
	narrow.Spec.Selector["pod-template-hash"] = "x"
	f.apply(1, narrow)
	f.restart()
	f.apply(1, wide)
	assert.Equal(t, wide.Spec.Selector, f.read(wide).(*corev1.Service).Spec.Selector)
}

func TestAnObjectThatHasAppearedSinceTheReadIsNotTouched(t *testing.T) {
	f := newFixture(t)
	f.Create(f.deployment("[]"), f.service("[{port: 1}]"))
	for _, wanted := range []manifest.Object{f.deployment(oneVariable), f.deployment(repeatedKey), f.service(onePort)} {
		before := f.read(wanted)
		_, err := f.Apply(t.Context(), f.server, 1, wanted, nil)
		assert.True(t, reconcilers.IsStale(err), err)
		assert.Equal(t, before, f.read(wanted))
	}
}

func TestCollisions(t *testing.T) {
	f := newFixture(t)
	unowned, controlled, headless, otherSelector := f.service("[{port: 9000}]"), f.service(onePort), f.service(onePort), f.deployment("[]")
	controlled.OwnerReferences = []metav1.OwnerReference{{Kind: "Gateway", Name: "theirs", Controller: new(true)}}
	headless.Spec.ClusterIP = corev1.ClusterIPNone
	otherSelector.Spec.Selector.MatchLabels["app"] = "old"
	restored := f.service(onePort)
	restored.Annotations = map[string]string{v1alpha1.AnnotationRevision: "3"}
	for _, c := range []struct {
		mode         v1alpha1.CollisionProtection
		wanted, live manifest.Object
		want         string
	}{
		{"", f.service(onePort), nil, ""},
		{"", f.service(onePort), restored, ""},
		{"", f.service(onePort), unowned, "it loses port 9000"},
		{v1alpha1.CollisionIfNoController, f.service(onePort), unowned, ""},
		{v1alpha1.CollisionIfNoController, f.service(onePort), controlled, `controlled by Gateway "theirs"`},
		{v1alpha1.CollisionNone, f.service(onePort), controlled, ""},
		{v1alpha1.CollisionNone, f.service(onePort), headless, "cannot change between Headless"},
		{v1alpha1.CollisionNone, f.deployment("[]"), otherSelector, "another selector"},
		{v1alpha1.CollisionNone, f.addon(), f.addon(), "an add-on adopts nothing"},
	} {
		f.server.Spec.Rollout.CollisionProtection = c.mode
		if err := f.CheckCollision(t.Context(), f.server, c.wanted, c.live); c.want == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorAs(t, err, new(apply.CollisionError))
			assert.ErrorContains(t, err, c.want)
		}
	}
}

func TestAnAdoptedServiceKeepsItsAddressAndNothingOfItsOldSpec(t *testing.T) {
	f := newFixture(t)
	old := f.service("[{name: admin, port: 9000}]")
	old.Annotations = map[string]string{"cloud/internal": "true"}
	f.Create(old)
	f.apply(1, f.service(onePort))
	f.apply(2, f.service("[{port: 81}]"))
	live := f.read(f.service("[]")).(*corev1.Service)
	assert.Equal(t, old.Spec.ClusterIP, live.Spec.ClusterIP)
	assert.Equal(t, "true", live.Annotations["cloud/internal"])
	require.Len(t, live.Spec.Ports, 1)
	assert.EqualValues(t, 81, live.Spec.Ports[0].Port)
}

func TestARepeatedKeyComesAndGoes(t *testing.T) {
	f := newFixture(t)
	for i, env := range []string{oneVariable, repeatedKey, "[{name: B}]"} {
		wanted := f.deployment(env)
		f.apply(int64(i+1), wanted)
		assert.Equal(t, wanted.Spec.Template.Spec.Containers[0].Env, f.read(wanted).(*appsv1.Deployment).Spec.Template.Spec.Containers[0].Env)
	}
}

func TestTheExtractedManifestIsWhatWasApplied(t *testing.T) {
	f := newFixture(t)
	for _, wanted := range []manifest.Object{f.deployment(oneVariable), f.service(onePort)} {
		f.apply(1, wanted)
		f.patch(wanted, `{"metadata": {"labels": {"theirs": "x"}}}`)
		extracted, err := f.ExtractManifest(t.Context(), f.read(wanted))
		require.NoError(t, err)
		assert.True(t, equality.Semantic.DeepEqual(wanted, extracted), extracted)
	}
}

func TestAnObjectThatHasChangedSinceTheReadIsNotDeleted(t *testing.T) {
	f := newFixture(t)
	wanted := f.service(onePort)
	f.apply(1, wanted)
	outdated := f.read(wanted)
	f.patch(wanted, `{"metadata": {"ownerReferences": null}}`)
	assert.True(t, reconcilers.IsStale(f.Applier.Delete(t.Context(), f.server, outdated)))

	current := f.read(wanted)
	require.NoError(t, f.Applier.Delete(t.Context(), f.server, current))
	assert.Nil(t, f.read(wanted))
	assert.NoError(t, f.Applier.Delete(t.Context(), f.server, current), "it is gone already")
}

func TestASnapshotHasExactlyTheContentThatItsNameStandsFor(t *testing.T) {
	f := newFixture(t)
	source := &corev1.ConfigMap{ObjectMeta: kube.Named("config"), Data: map[string]string{"key": "one"}}
	name := func() string { return names.Snapshot("llm", "config", refdata.OfConfigMap(source).Content) }
	f.Create(source)
	first := name()
	require.NoError(t, f.Snapshot(t.Context(), f.server, 1, "config", first))
	assert.NoError(t, f.Snapshot(t.Context(), f.server, 2, "config", first), "it exists already")

	f.Edit(source, func() { source.Data["key"] = "two" })
	assert.ErrorIs(t, f.Snapshot(t.Context(), f.server, 2, "config", first), reconcilers.ErrStale)
	f.Create(&corev1.ConfigMap{ObjectMeta: kube.Named(name()), Data: source.Data})
	assert.ErrorAs(t, f.Snapshot(t.Context(), f.server, 2, "config", name()), new(apply.CollisionError))
}

func TestAnImportedCopyIsDeletedWithItsLastOwner(t *testing.T) {
	f, platform := newFixture(t), newFixture(t)
	source := &corev1.Secret{ObjectMeta: kube.Named("token"), Data: map[string][]byte{"key": []byte("value")}}
	id := refdata.ID{Kind: refdata.Secret, Namespace: platform.Namespace, Name: "token"}
	platform.Create(source)
	assert.ErrorIs(t, f.Import(t.Context(), f.server, id), reconcilers.ErrStale, "it is not shared")
	platform.Edit(source, func() { source.Annotations = map[string]string{v1alpha1.AnnotationShareWith: f.Namespace} })

	second, copied := f.server.DeepCopy(), &corev1.Secret{ObjectMeta: kube.Named("token")}
	second.Name, second.UID = "second", "second"
	owners := []*v1alpha1.ModelServer{f.server, second}
	for _, server := range owners {
		require.NoError(t, f.Import(t.Context(), server, id))
	}
	for _, server := range owners {
		require.NoError(t, f.Refresh(copied))
		assert.Equal(t, source.Data, copied.Data)
		require.NoError(t, f.ReleaseImport(t.Context(), server, copied))
	}
	assert.True(t, apierrors.IsNotFound(f.Refresh(copied)))
}

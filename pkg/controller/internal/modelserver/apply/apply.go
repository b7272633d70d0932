// Package apply writes a revision's objects with server-side apply, and deletes them again.
package apply

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strconv"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/fingerprint"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// Applier applies objects. It remembers what it sent and what the API server made of it, and sends nothing while both are unchanged.
// Comparing the live object with the wanted one is not enough, because a mutating webhook can make them differ for ever.
// No method changes an object that it is given.
type Applier struct {
	client   client.Client
	uncached client.Reader

	mu      sync.Mutex
	applied map[types.NamespacedName]map[string]lastApply
}

// lastApply has the hash of what was sent, and the contentVersion and resourceVersion of the result.
type lastApply struct {
	sent                    [sha256.Size]byte
	result, resourceVersion string
}

// New returns an Applier. The client reads from a cache that has only our own objects.
func New(c client.Client, uncached client.Reader) *Applier {
	return &Applier{client: c, uncached: uncached, applied: map[types.NamespacedName]map[string]lastApply{}}
}

// Read returns the object that has wanted's kind and name, whoever owns it, or nil. It does not use the cache.
func (a *Applier) Read(ctx context.Context, wanted manifest.Object) (manifest.Object, error) {
	live := emptyLike(wanted)
	if err := a.uncached.Get(ctx, client.ObjectKeyFromObject(wanted), live); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return withKind(live, wanted), nil
}

// Apply updates the live object to what is wanted, or creates the object if live is nil, and returns the result.
// Call [Applier.CheckCollision] first.
func (a *Applier) Apply(ctx context.Context, server *v1alpha1.ModelServer, revision int64, wanted, live manifest.Object) (manifest.Object, error) {
	wanted = withOwnership(wanted, server, revision)
	content, err := json.Marshal(wanted)
	if err != nil {
		return nil, err
	}
	sent := sha256.Sum256(content)
	if live != nil {
		last, remembered := a.recall(server, wanted)
		if last.sent == sent && last.resourceVersion == live.GetResourceVersion() {
			return live, nil
		}
		current := lastApply{sent, contentVersion(live), live.GetResourceVersion()}
		unchanged := last.sent == sent && last.result == current.result
		if !remembered {
			if unchanged, err = a.alreadyApplied(ctx, wanted, live); err != nil {
				return nil, err
			}
		}
		if unchanged {
			a.remember(server, wanted, current)
			return live, nil
		}
	}
	result, err := a.write(ctx, server, wanted, live)
	if err != nil {
		return nil, err
	}
	a.remember(server, wanted, lastApply{sent, contentVersion(result), result.GetResourceVersion()})
	return withKind(result, wanted), nil
}

func (a *Applier) write(ctx context.Context, server *v1alpha1.ModelServer, wanted, live manifest.Object) (manifest.Object, error) {
	if d, ok := wanted.(*appsv1.Deployment); ok && repeatsAKey(&d.Spec.Template.Spec) {
		return a.overwrite(ctx, d, live)
	}
	if live != nil && (!metav1.IsControlledBy(live, server) || wasOverwritten(live)) {
		if err := a.adopt(ctx, server, wanted, live); err != nil {
			return nil, err
		}
	}
	result, err := a.patch(ctx, wanted, live)
	// Server-side apply turns an object that loses its last field, such as `resources`, into null. A CRD's schema refuses that.
	if live != nil && apierrors.HasStatusCause(err, metav1.CauseTypeTypeInvalid) {
		if err := a.replaceContent(ctx, wanted, live); err != nil {
			return nil, err
		}
		return a.patch(ctx, wanted, live)
	}
	return result, err
}

func (a *Applier) patch(ctx context.Context, wanted, live manifest.Object) (manifest.Object, error) {
	// Either precondition turns an object that has appeared since the read into a conflict.
	if live != nil {
		wanted.SetUID(live.GetUID())
	} else {
		wanted.SetResourceVersion("1")
	}
	patch, err := json.Marshal(wanted)
	if err != nil {
		return nil, err
	}
	result := emptyLike(wanted)
	if err := a.client.Patch(ctx, result, client.RawPatch(types.ApplyPatchType, patch), client.ForceOwnership); err != nil {
		return nil, err
	}
	return result, a.finishAdoption(ctx, result)
}

// Scale changes only a workload's count, for when its revision cannot be applied.
func (a *Applier) Scale(ctx context.Context, w *workload.Workload, replicas int32) error {
	if w.Replicas == replicas {
		return nil
	}
	return a.client.SubResource("scale").Update(ctx, w.Copy().Object, client.WithSubResourceBody(&autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{Name: w.Name, Namespace: w.Object.GetNamespace(), UID: w.Object.GetUID()},
		Spec:       autoscalingv1.ScaleSpec{Replicas: replicas},
	}))
}

// Delete deletes the object, unless it has changed since it was read.
func (a *Applier) Delete(ctx context.Context, server *v1alpha1.ModelServer, object manifest.Object) error {
	a.mu.Lock()
	delete(a.applied[client.ObjectKeyFromObject(server)], manifest.ID(object))
	a.mu.Unlock()
	unchanged := client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
	return client.IgnoreNotFound(a.client.Delete(ctx, object, unchanged, client.PropagationPolicy(metav1.DeletePropagationBackground)))
}

// Forget drops what is remembered about a server that has been deleted.
func (a *Applier) Forget(server types.NamespacedName) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.applied, server)
}

func (a *Applier) recall(server *v1alpha1.ModelServer, object manifest.Object) (last lastApply, remembered bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	last, remembered = a.applied[client.ObjectKeyFromObject(server)][manifest.ID(object)]
	return last, remembered
}

func (a *Applier) remember(server *v1alpha1.ModelServer, object manifest.Object, last lastApply) {
	a.mu.Lock()
	defer a.mu.Unlock()
	key := client.ObjectKeyFromObject(server)
	if a.applied[key] == nil {
		a.applied[key] = map[string]lastApply{}
	}
	a.applied[key][manifest.ID(object)] = last
}

// contentVersion changes when any field that we might own changes. For a kind with a generation, a new status does not change it.
func contentVersion(object manifest.Object) string {
	// Kubernetes annotates a Deployment after each change, which raises its generation once more.
	if d, ok := object.(*appsv1.Deployment); ok {
		spec, _ := d.Spec.Marshal() // It only fails on a buffer of the wrong size.
		annotations := maps.Clone(d.Annotations)
		delete(annotations, "deployment.kubernetes.io/revision")
		return fmt.Sprintf("%s %x %v %v %s", d.UID, sha256.Sum256(spec), d.Labels, annotations, fingerprint.Of(d.OwnerReferences))
	}
	if object.GetGeneration() == 0 {
		return object.GetResourceVersion()
	}
	return fmt.Sprint(object.GetUID(), object.GetGeneration(), object.GetLabels(), object.GetAnnotations(), fingerprint.Of(object.GetOwnerReferences()))
}

// withOwnership returns a copy that is owned by the server and annotated with the revision's number.
func withOwnership(object manifest.Object, server *v1alpha1.ModelServer, revision int64) manifest.Object {
	object = object.DeepCopyObject().(manifest.Object)
	meta := metav1.ObjectMeta{Annotations: object.GetAnnotations()}
	metav1.SetMetaDataAnnotation(&meta, v1alpha1.AnnotationRevision, strconv.FormatInt(revision, 10))
	object.SetAnnotations(meta.Annotations)
	object.SetOwnerReferences([]metav1.OwnerReference{manifest.Owner(server)})
	return object
}

// emptyLike returns an object of the same kind and name, for a response to be
// decoded into. For an add-on, only the metadata is ever needed.
func emptyLike(like manifest.Object) manifest.Object {
	var object manifest.Object = &metav1.PartialObjectMetadata{}
	if !manifest.IsAddon(like) {
		object = reflect.New(reflect.TypeOf(like).Elem()).Interface().(manifest.Object)
	}
	object.SetNamespace(like.GetNamespace())
	object.SetName(like.GetName())
	return withKind(object, like)
}

// withKind puts back the kind, which the client clears in typed objects.
func withKind(object, like manifest.Object) manifest.Object {
	object.GetObjectKind().SetGroupVersionKind(like.GetObjectKind().GroupVersionKind())
	return object
}

// Package target is the scale client: it reads and scales an Autoscaler's target, of any kind. Most targets
// and their pods do not belong to a ModelServer, so they are read when they are needed, and not cached.
package target

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
)

// requestTimeout is for each request to the API server.
const requestTimeout = 10 * time.Second

// Kinds maps each kind that may be scaled to its resource. Discovery is not used, because
// any tenant's misspelt kind would then trigger it at every interval.
type Kinds map[schema.GroupKind]string

// Add adds a kind, given as "Kind.group=resource".
func (k *Kinds) Add(text string) error {
	kind, resource, _ := strings.Cut(text, "=")
	if kind == "" || resource == "" {
		return errors.New("must have the form Deployment.apps=deployments")
	}
	if *k == nil {
		*k = Kinds{}
	}
	(*k)[schema.ParseGroupKind(kind)] = resource
	return nil
}

// Client reads and scales targets.
type Client struct {
	Kinds Kinds
	// REST decodes autoscaling/v1.
	REST rest.Interface
	// Cache holds the pods of ModelServers.
	Cache, Uncached client.Reader
}

// Target is one object with a scale subresource.
type Target struct {
	client   *Client
	key      client.ObjectKey
	kind     schema.GroupVersionKind
	resource string
}

// Of returns an Autoscaler's target, or an error if its kind may not be scaled.
func (c *Client) Of(a *v1alpha1.Autoscaler) (Target, error) {
	ref := a.Spec.ScaleTargetRef
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	resource, allowed := c.Kinds[kind.GroupKind()]
	if !allowed {
		var kinds []string
		for each := range c.Kinds {
			kinds = append(kinds, each.String())
		}
		slices.Sort(kinds)
		return Target{}, fmt.Errorf("spec.scaleTargetRef: the kind %s may not be scaled; use one of %s, or have it added to the chart's autoscaler.extraTargets",
			kind.GroupKind(), strings.Join(kinds, ", "))
	}
	return Target{c, client.ObjectKey{Namespace: a.Namespace, Name: ref.Name}, kind, resource}, nil
}

func (t Target) String() string { return fmt.Sprintf("%s %q", t.kind.Kind, t.key.Name) }

func (t Target) isServer() bool {
	return t.kind.Group == v1alpha1.GroupVersion.Group && t.kind.Kind == v1alpha1.KindModelServer
}

// IsSuspended reports whether the cache has the target as a suspended ModelServer. Reading the scale tells of a target that is missing.
func (t Target) IsSuspended(ctx context.Context) bool {
	var server v1alpha1.ModelServer
	return t.isServer() && t.client.Cache.Get(ctx, t.key, &server, client.UnsafeDisableDeepCopy) == nil && server.Spec.Suspend
}

// Scale reads the scale subresource.
func (t Target) Scale(ctx context.Context) (*autoscalingv1.Scale, error) {
	return t.send(ctx, t.client.REST.Get())
}

// SetReplicas fails with a conflict if the target has changed since the scale was read.
func (t Target) SetReplicas(ctx context.Context, scale *autoscalingv1.Scale, replicas int32) error {
	scale = scale.DeepCopy()
	scale.Spec.Replicas = replicas
	_, err := t.send(ctx, t.client.REST.Put().Param("fieldManager", kube.FieldOwner).Body(scale))
	return err
}

func (t Target) send(ctx context.Context, request *rest.Request) (*autoscalingv1.Scale, error) {
	root := "/apis"
	if t.kind.Group == "" {
		root = "/api"
	}
	scale := &autoscalingv1.Scale{}
	return scale, request.AbsPath(root, t.kind.Group, t.kind.Version).Namespace(t.key.Namespace).Resource(t.resource).
		Name(t.key.Name).SubResource("scale").Timeout(requestTimeout).Do(ctx).Into(scale)
}

// Metadata reads the target's metadata, without the annotation in which kubectl keeps the whole object.
func (t Target) Metadata(ctx context.Context) (metav1.ObjectMeta, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(t.kind)
	if err := t.client.Uncached.Get(ctx, t.key, object); err != nil {
		return metav1.ObjectMeta{}, fmt.Errorf("reading %s: %w", t, err)
	}
	delete(object.Annotations, corev1.LastAppliedConfigAnnotation)
	return object.ObjectMeta, nil
}

// OwningServer returns the name of the ModelServer that owns the target, or "" if the target is not one of its Deployments.
func OwningServer(scale *autoscalingv1.Scale) string {
	selector, err := labels.ConvertSelectorToLabelsMap(scale.Status.Selector)
	if err != nil || !selector.Has(v1alpha1.LabelPlacement) && selector[v1alpha1.LabelRole] != v1alpha1.RoleActivator {
		return ""
	}
	return selector[v1alpha1.LabelServer]
}

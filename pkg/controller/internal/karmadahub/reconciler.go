// Package karmadahub is the controller for ModelServers on a Karmada hub. Karmada schedules and copies them.
// This controller only carries causes: from the members into the hub's status, and from the hub into an annotation that reaches the members.
package karmadahub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/karmadahub/decide"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/internal/karmada"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
)

type reconciler struct {
	Options
	client     client.Client
	references *kube.ReferenceReader
	events     kube.Recorder
	clock      clock.PassiveClock
}

// Reconcile brings a server's annotation and its status up to date. A failure of one does not hold up the other.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	server := &v1alpha1.ModelServer{}
	err := r.client.Get(ctx, request.NamespacedName, server)
	if apierrors.IsNotFound(err) || server.DeletionTimestamp != nil {
		r.references.Forget(request.NamespacedName)
		return reconcile.Result{}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	annotateErr := r.annotate(ctx, server)
	result, statusErr := r.writeStatus(ctx, server)
	switch err := errors.Join(annotateErr, statusErr); {
	case kube.IsStale(err):
		return reconcile.Result{RequeueAfter: kube.StaleRetry}, nil
	case err != nil:
		return reconcile.Result{}, err
	}
	return result, nil
}

// annotate tells the members what the hub lacks of the server's references. After a write, server is the API server's reply.
func (r *reconciler) annotate(ctx context.Context, server *v1alpha1.ModelServer) error {
	wanted, err := r.hubReferences(ctx, server)
	if err != nil || server.Annotations[v1alpha1.AnnotationHubReferences] == wanted {
		return err
	}
	// The patch has no precondition, as Karmada writes to a new server at the same moment. A null removes the annotation.
	value := &wanted
	if wanted == "" {
		value = nil
	}
	patch, err := json.Marshal(map[string]map[string]map[string]*string{"metadata": {"annotations": {v1alpha1.AnnotationHubReferences: value}}})
	if err != nil {
		return err
	}
	updated := &v1alpha1.ModelServer{ObjectMeta: metav1.ObjectMeta{Namespace: server.Namespace, Name: server.Name}}
	if err := r.client.Patch(ctx, updated, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return fmt.Errorf("writing the annotation %s: %w", v1alpha1.AnnotationHubReferences, kube.StaleIfGone(err))
	}
	*server = *updated
	return nil
}

// hubReferences returns the annotation's value, or "" in a namespace whose Secrets the controller may not read.
func (r *reconciler) hubReferences(ctx context.Context, server *v1alpha1.ModelServer) (string, error) {
	if !slices.Contains(r.Namespaces, server.Namespace) {
		return "", nil
	}
	var ids []refdata.ID
	for _, ref := range refdata.FromHub(server) {
		ids = append(ids, ref.ID)
	}
	found, err := r.references.Read(ctx, server, ids)
	if err != nil {
		return "", err
	}
	text, err := json.Marshal(refdata.CheckOnHub(server, found))
	return string(text), err
}

// writeStatus rolls up what the members report, and writes the result if it has changed.
func (r *reconciler) writeStatus(ctx context.Context, server *v1alpha1.ModelServer) (reconcile.Result, error) {
	var clusters karmada.ClusterList
	if err := r.client.List(ctx, &clusters, client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, err
	}
	binding := &karmada.ResourceBinding{}
	if err := r.client.Get(ctx, client.ObjectKey{Namespace: server.Namespace, Name: karmada.BindingName(server.Name)}, binding); apierrors.IsNotFound(err) {
		binding = nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	status, recheck := decide.RollUp(decide.Input{Server: server, Binding: binding, Clusters: clusters.Items, Now: r.clock.Now()})
	if !equality.Semantic.DeepEqual(server.Status, status) {
		updated := server.DeepCopy()
		updated.Status = status
		if err := r.client.Status().Update(ctx, updated); err != nil {
			return reconcile.Result{}, fmt.Errorf("writing the status: %w", kube.StaleIfGone(err))
		}
		r.recordEvent(server, status)
	}
	return reconcile.Result{RequeueAfter: recheck}, nil
}

// recordEvent records a change of the Ready condition's reason.
func (r *reconciler) recordEvent(server *v1alpha1.ModelServer, status v1alpha1.ModelServerStatus) {
	before, now := meta.FindStatusCondition(server.Status.Conditions, v1alpha1.ConditionReady), meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	if before != nil && before.Reason == now.Reason {
		return
	}
	severity := corev1.EventTypeNormal
	if cause.IsFault(now.Reason) {
		severity = corev1.EventTypeWarning
	}
	r.events.Record(server, nil, severity, now.Reason, now.Message)
}

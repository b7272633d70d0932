package modelserver

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/apply"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/names"
	"github.com/modelkeel/modelkeel/pkg/internal/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/refdata"
	"github.com/modelkeel/modelkeel/pkg/internal/render"
	"github.com/modelkeel/modelkeel/pkg/internal/revision"
)

// annotationSignersChanged is a time. On the copy of the signers it is that of the last change, and on a pod that of the last refresh.
const annotationSignersChanged = "modelkeel.dev/signers-changed-at"

// syncSigners keeps the server's copy of its named signers equal to the chart's, and has the pods reload it after a change.
// It returns the names of all of the chart's signers, or nil if it did not read them.
func (r *reconciler) syncSigners(ctx context.Context, observed observe.State) (defined []string, out outcome) {
	live, err := r.observer.SignersCopy(ctx, observed.Server)
	if err != nil {
		out.recordReadError(err)
		return nil, out
	}
	needed := signersInUse(observed)
	if len(needed) == 0 && live == nil {
		return nil, out
	}
	if len(needed) == 0 && !slices.ContainsFunc(observed.Revisions.History, func(kept *revision.Revision) bool { return slices.Contains(kept.ConfigMaps, live.Name) }) {
		out.recordError(r.applier.Delete(ctx, observed.Server, live), noRevision, "deleting the copy of the signers")
		return nil, out
	}
	source, err := r.observer.Signers(ctx, client.ObjectKey{Namespace: r.Namespace, Name: r.Signers})
	switch {
	case err != nil:
		out.recordReadError(err)
		return nil, out
	case source == nil && live == nil:
		out.recordCauses(cause.New(v1alpha1.ReasonSourceNotFound,
			"the chart's ConfigMap %q in the namespace %q, which has the named signers, does not exist; install the chart again", r.Signers, r.Namespace))
		return nil, out
	case source == nil:
		return nil, out // An uninstall deletes the ConfigMap before the controller has stopped, and must withdraw no signer.
	}
	defined = slices.AppendSeq([]string{}, maps.Keys(source.Data))
	signers := maps.Clone(source.Data)
	maps.DeleteFunc(signers, func(name, _ string) bool { return !slices.Contains(needed, name) })
	if live, err = r.writeSigners(ctx, observed, live, signers); err != nil {
		out.recordError(err, noRevision, "copying the named signers")
		return defined, out
	}
	return defined, r.refreshPods(ctx, observed.Pods, annotatedTime(live, annotationSignersChanged))
}

// signersInUse returns the names of the spec's signers, and of those that pods of other revisions still need.
func signersInUse(observed observe.State) []string {
	needed := names.Signers(observed.Server)
	for _, d := range append(observed.Objects.Deployments(), observed.Revisions.Newest().Deployments()...) {
		needed = append(needed, strings.Fields(d.Spec.Template.Annotations[v1alpha1.AnnotationSigners])...)
	}
	for i := range observed.Pods {
		if pod := &observed.Pods[i]; !podstate.Dead(pod) {
			needed = append(needed, strings.Fields(pod.Annotations[v1alpha1.AnnotationSigners])...)
		}
	}
	return needed
}

// writeSigners replaces the whole copy, whoever made it. A server-side apply would keep a key that someone else has added.
func (r *reconciler) writeSigners(ctx context.Context, observed observe.State, live *corev1.ConfigMap, signers map[string]string) (*corev1.ConfigMap, error) {
	server := observed.Server
	if live != nil && maps.Equal(live.Data, signers) && len(live.BinaryData) == 0 &&
		metav1.IsControlledBy(live, server) && live.Labels[v1alpha1.LabelServer] == server.Name {
		return live, nil
	}
	wanted := &corev1.ConfigMap{Data: signers, ObjectMeta: metav1.ObjectMeta{
		Namespace: server.Namespace, Name: names.SignersCopy(server.Name),
		Labels: render.Selector(server), OwnerReferences: []metav1.OwnerReference{manifest.Owner(server)},
	}}
	if len(observed.Pods) > 0 {
		annotateWithTime(&wanted.ObjectMeta, annotationSignersChanged, r.clock.Now())
	}
	if live != nil {
		wanted.ResourceVersion = live.ResourceVersion
		return wanted, apply.StaleIfGone(r.client.Update(ctx, wanted))
	}
	return wanted, apply.StaleIfExists(r.client.Create(ctx, wanted))
}

// refreshPods annotates the pods that have not seen the signers since they changed, which makes the kubelet refresh their volumes.
func (r *reconciler) refreshPods(ctx context.Context, pods []corev1.Pod, changed time.Time) (out outcome) {
	var errs []error
	for i := range pods {
		pod := &pods[i]
		last := cmp.Or(annotatedTime(pod, annotationSignersChanged), pod.CreationTimestamp.Time)
		due, wait := refdata.RefreshDue(changed, last, r.clock.Now())
		if out.requeueIn(wait); !due || podstate.Dead(pod) || pod.Annotations[v1alpha1.AnnotationSigners] == "" {
			continue
		}
		annotated := pod.DeepCopy()
		annotateWithTime(&annotated.ObjectMeta, annotationSignersChanged, r.clock.Now())
		errs = append(errs, client.IgnoreNotFound(r.client.Patch(ctx, annotated, client.MergeFrom(pod))))
	}
	out.recordError(errors.Join(errs...), noRevision, "telling the pods of a change of signers")
	return out
}

func annotateWithTime(object *metav1.ObjectMeta, key string, at time.Time) {
	metav1.SetMetaDataAnnotation(object, key, at.UTC().Format(time.RFC3339Nano))
}

// annotatedTime returns the zero time if the annotation is absent or malformed.
func annotatedTime(object metav1.Object, key string) time.Time {
	at, _ := time.Parse(time.RFC3339Nano, object.GetAnnotations()[key])
	return at
}

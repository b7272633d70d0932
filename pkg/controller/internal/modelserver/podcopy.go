package modelserver

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
)

// podCopy is a kind of ConfigMap through which the controller tells a server's running pods something.
type podCopy struct {
	what string
	name func(server string) string
	// neededBy is an annotation of the pods that mount the copy.
	neededBy string
	// changedAt is an annotation with a time. On the copy it is that of the last change, and on a pod that of the last refresh.
	changedAt string
}

// syncCopy gives a copy its data, and has the pods reload it after a change. live may be nil.
func (r *reconciler) syncCopy(ctx context.Context, observed observe.State, kind podCopy, live *corev1.ConfigMap, data map[string]string) (out outcome) {
	live, err := r.writeCopy(ctx, observed, kind, live, data)
	if err != nil {
		out.recordError(err, noRevision, "copying the "+kind.what)
		return out
	}
	return r.refreshPods(ctx, observed.Pods, kind, annotatedTime(live, kind.changedAt))
}

// writeCopy replaces the whole copy, whoever made it. A server-side apply would keep a key that someone else has added.
func (r *reconciler) writeCopy(ctx context.Context, observed observe.State, kind podCopy, live *corev1.ConfigMap, data map[string]string) (*corev1.ConfigMap, error) {
	server := observed.Server
	if live != nil && maps.Equal(live.Data, data) && len(live.BinaryData) == 0 &&
		metav1.IsControlledBy(live, server) && live.Labels[v1alpha1.LabelServer] == server.Name {
		return live, nil
	}
	wanted := &corev1.ConfigMap{Data: data, ObjectMeta: metav1.ObjectMeta{
		Namespace: server.Namespace, Name: kind.name(server.Name),
		Labels: render.Selector(server), OwnerReferences: []metav1.OwnerReference{manifest.Owner(server)},
	}}
	if len(observed.Pods) > 0 {
		annotateWithTime(&wanted.ObjectMeta, kind.changedAt, r.clock.Now())
	}
	if live != nil {
		wanted.ResourceVersion = live.ResourceVersion
		return wanted, kube.StaleIfGone(r.client.Update(ctx, wanted))
	}
	return wanted, kube.StaleIfExists(r.client.Create(ctx, wanted))
}

// refreshPods annotates the pods that have not seen the copy since it changed, which makes the kubelet refresh their volumes.
func (r *reconciler) refreshPods(ctx context.Context, pods []corev1.Pod, kind podCopy, changed time.Time) (out outcome) {
	var errs []error
	for i := range pods {
		pod := &pods[i]
		last := cmp.Or(annotatedTime(pod, kind.changedAt), pod.CreationTimestamp.Time)
		due, wait := refdata.RefreshDue(changed, last, r.clock.Now())
		if out.requeueIn(wait); !due || podstate.Dead(pod) || pod.Annotations[kind.neededBy] == "" {
			continue
		}
		annotated := pod.DeepCopy()
		annotateWithTime(&annotated.ObjectMeta, kind.changedAt, r.clock.Now())
		errs = append(errs, client.IgnoreNotFound(r.client.Patch(ctx, annotated, client.MergeFrom(pod))))
	}
	out.recordError(errors.Join(errs...), noRevision, "telling the pods of a change of "+kind.what)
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

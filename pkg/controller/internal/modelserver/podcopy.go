package modelserver

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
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

// syncCopy gives a copy its data, has the pods reload it after a change, and reports whether all of that worked. live may be nil.
func (p *pass) syncCopy(ctx context.Context, kind podCopy, live *corev1.ConfigMap, data map[string]string) bool {
	live, err := p.writeCopy(ctx, kind, live, data)
	return p.check(err, "copying the "+kind.what) &&
		p.check(p.refreshPods(ctx, kind, annotatedTime(live, kind.changedAt)), "telling the pods of a change of "+kind.what)
}

// writeCopy replaces the whole copy, whoever made it. A server-side apply would keep a key that someone else has added.
func (p *pass) writeCopy(ctx context.Context, kind podCopy, live *corev1.ConfigMap, data map[string]string) (*corev1.ConfigMap, error) {
	server := p.server
	if live != nil && maps.Equal(live.Data, data) && len(live.BinaryData) == 0 &&
		metav1.IsControlledBy(live, server) && live.Labels[v1alpha1.LabelServer] == server.Name {
		return live, nil
	}
	wanted := ownConfigMap(server, kind.name(server.Name), data)
	if len(p.observed.Pods) > 0 {
		annotateWithTime(wanted, kind.changedAt, p.clock.Now())
	}
	if live != nil {
		wanted.ResourceVersion = live.ResourceVersion
		return wanted, kube.StaleIfGone(p.client.Update(ctx, wanted))
	}
	return wanted, kube.StaleIfExists(p.client.Create(ctx, wanted))
}

// refreshPods annotates the pods that have not seen the copy since it changed, which makes the kubelet refresh their volumes.
func (p *pass) refreshPods(ctx context.Context, kind podCopy, changed time.Time) error {
	var errs []error
	for i := range p.observed.Pods {
		pod := &p.observed.Pods[i]
		last := cmp.Or(annotatedTime(pod, kind.changedAt), pod.CreationTimestamp.Time)
		due, wait := refdata.RefreshDue(changed, last, p.clock.Now())
		p.requeueIn(wait)
		if !due || podstate.Dead(pod) || pod.Annotations[kind.neededBy] == "" {
			continue
		}
		annotated := pod.DeepCopy()
		annotateWithTime(annotated, kind.changedAt, p.clock.Now())
		errs = append(errs, client.IgnoreNotFound(p.client.Patch(ctx, annotated, client.MergeFrom(pod))))
	}
	return errors.Join(errs...)
}

func annotateWithTime(object metav1.Object, key string, at time.Time) {
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{key: at.UTC().Format(time.RFC3339Nano)}))
}

// annotatedTime returns the zero time if the annotation is absent or malformed.
func annotatedTime(object metav1.Object, key string) time.Time {
	at, _ := time.Parse(time.RFC3339Nano, object.GetAnnotations()[key])
	return at
}

func ownConfigMap(server *v1alpha1.ModelServer, name string, data map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{Data: data, ObjectMeta: metav1.ObjectMeta{
		Namespace: server.Namespace, Name: name, Labels: render.Selector(server), OwnerReferences: []metav1.OwnerReference{manifest.Owner(server)},
	}}
}

package apply

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
)

// Snapshot makes sure that the immutable copy of a ConfigMap exists. It returns [kube.ErrStale] if the source no longer has the content that the name stands for.
func (a *Applier) Snapshot(ctx context.Context, server *v1alpha1.ModelServer, revision int64, source, name string) error {
	var original corev1.ConfigMap
	if err := a.uncached.Get(ctx, client.ObjectKey{Namespace: server.Namespace, Name: source}, &original); client.IgnoreNotFound(err) != nil {
		return err
	}
	content := refdata.OfConfigMap(&original).Content
	if original.Name == "" || names.Snapshot(server.Name, source, content) != name {
		return kube.ErrStale
	}
	wanted := &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: string(refdata.ConfigMap)},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: server.Namespace, Name: name,
			Labels:      map[string]string{v1alpha1.LabelServer: server.Name},
			Annotations: map[string]string{v1alpha1.AnnotationSnapshotOf: source},
		},
		Immutable: new(true), Data: original.Data, BinaryData: original.BinaryData,
	}
	if err := a.client.Create(ctx, withOwnership(wanted, server, revision)); !apierrors.IsAlreadyExists(err) {
		return err
	}
	live, err := a.Read(ctx, wanted)
	switch {
	case err != nil:
		return err
	case live == nil:
		return kube.ErrStale
	case !manifest.BelongsTo(live, server) || refdata.OfConfigMap(live.(*corev1.ConfigMap)).Content != content:
		return collision(live, "exists and is not this server's snapshot of %q; delete it", source)
	}
	return nil
}

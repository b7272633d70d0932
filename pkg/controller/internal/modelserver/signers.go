package modelserver

import (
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
)

// annotationSignersChanged holds a time: on the copy that of its last change, on a pod when it was told.
const annotationSignersChanged = "modelkeel.dev/signers-changed-at"

// syncSigners keeps the server's copy of its named signers in step with the chart's.
// It is the first step of a pass, so that no fault of the spec can hold up a withdrawal.
func (p *pass) syncSigners(ctx context.Context) error {
	live, err := p.observer.SignersCopy(ctx, p.server)
	if err != nil {
		return err
	}
	needed, name := p.signersInUse(), names.SignersCopy(p.server.Name)
	if len(needed) == 0 && live == nil {
		return nil
	}
	if len(needed) == 0 && !slices.ContainsFunc(p.world.History, func(r *observe.Revision) bool { return slices.Contains(r.ConfigMaps, name) }) {
		return p.absorb(ctx, p.applier.Delete(ctx, p.server, live.DeepCopy()), "deleting the copy of the signers")
	}
	source, err := p.observer.Signers(ctx, client.ObjectKey{Namespace: p.Namespace, Name: p.Signers})
	switch {
	case err != nil:
		return err
	case source == nil && live == nil:
		p.causes = append(p.causes, cause.New(v1alpha1.ReasonSourceNotFound,
			"the chart's ConfigMap %q in the namespace %q, which holds the named signers, does not exist; install the chart again", p.Signers, p.Namespace))
		return nil
	case source == nil:
		return nil // An uninstall takes it before the controller has stopped, and withdraws nobody.
	}
	signers := maps.Clone(source.Data)
	maps.DeleteFunc(signers, func(name, _ string) bool { return !slices.Contains(needed, name) })
	if live, err = p.writeSigners(ctx, live, signers); err != nil {
		return p.absorb(ctx, err, "copying the named signers")
	}
	return p.absorb(ctx, p.nudgePods(ctx, signersChanged(live)), "telling the pods of a change of signers")
}

// signersInUse returns the names that the spec has, and those that pods of other revisions still need.
func (p *pass) signersInUse() []string {
	needed := names.Signers(p.server)
	for _, d := range append(p.world.Deployments(), p.world.History.Latest().Deployments()...) {
		needed = append(needed, strings.Fields(d.Spec.Template.Annotations[v1alpha1.AnnotationSigners])...)
	}
	for i := range p.world.Pods {
		if pod := &p.world.Pods[i]; !podstate.Dead(pod) {
			needed = append(needed, strings.Fields(pod.Annotations[v1alpha1.AnnotationSigners])...)
		}
	}
	return needed
}

// writeSigners replaces the copy whole, whoever made it: an apply would spare a key that someone has added.
func (p *pass) writeSigners(ctx context.Context, live *corev1.ConfigMap, signers map[string]string) (*corev1.ConfigMap, error) {
	if live != nil && maps.Equal(live.Data, signers) && len(live.BinaryData) == 0 &&
		metav1.IsControlledBy(live, p.server) && live.Labels[v1alpha1.LabelServer] == p.server.Name {
		return live, nil
	}
	wanted := &corev1.ConfigMap{Data: signers, ObjectMeta: metav1.ObjectMeta{
		Namespace: p.server.Namespace, Name: names.SignersCopy(p.server.Name),
		Labels: render.Selector(p.server), OwnerReferences: []metav1.OwnerReference{manifest.Owner(p.server)},
	}}
	if len(p.world.Pods) > 0 {
		p.stampSignersChanged(&wanted.ObjectMeta)
	}
	if live != nil {
		wanted.ResourceVersion = live.ResourceVersion
		return wanted, apply.StaleIfGone(p.client.Update(ctx, wanted))
	}
	return wanted, apply.StaleIfExists(p.client.Create(ctx, wanted))
}

func (p *pass) nudgePods(ctx context.Context, changed time.Time) error {
	var errs []error
	for i := range p.world.Pods {
		pod := &p.world.Pods[i]
		last := signersChanged(pod)
		if last.IsZero() {
			last = pod.CreationTimestamp.Time
		}
		due, wait := refdata.Nudge(changed, last, p.clock.Now())
		if p.lookAgainIn(wait); !due || podstate.Dead(pod) || pod.Annotations[v1alpha1.AnnotationSigners] == "" {
			continue
		}
		nudged := pod.DeepCopy()
		p.stampSignersChanged(&nudged.ObjectMeta)
		errs = append(errs, client.IgnoreNotFound(p.client.Patch(ctx, nudged, client.MergeFrom(pod))))
	}
	return errors.Join(errs...)
}

func (p *pass) stampSignersChanged(object *metav1.ObjectMeta) {
	metav1.SetMetaDataAnnotation(object, annotationSignersChanged, p.clock.Now().UTC().Format(time.RFC3339Nano))
}

func signersChanged(object metav1.Object) time.Time {
	at, _ := time.Parse(time.RFC3339Nano, object.GetAnnotations()[annotationSignersChanged]) // Without one it is long ago.
	return at
}

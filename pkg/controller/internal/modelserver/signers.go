package modelserver

import (
	"context"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

var signersCopy = podCopy{what: "named signers", name: names.SignersCopy, neededBy: v1alpha1.AnnotationSigners, changedAt: "modelkeel.dev/signers-changed-at"}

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
	return defined, r.syncCopy(ctx, observed, signersCopy, live, signers)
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

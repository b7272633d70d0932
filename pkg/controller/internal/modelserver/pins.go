package modelserver

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

var pinsCopy = podCopy{what: "pins", name: names.Pins, neededBy: v1alpha1.AnnotationPins, changedAt: "modelkeel.dev/pins-changed-at"}

// storePins stores what the first fetch of each source has given, and then hands it to the pods, whose servers wait for that.
// It returns the revisions with their new statuses.
func (r *reconciler) storePins(ctx context.Context, observed observe.State, revisions revision.State) (_ revision.State, out outcome) {
	live, err := r.observer.PinsCopy(ctx, observed.Server)
	if err != nil {
		out.recordReadError(err)
		return revisions, out
	}
	var copied map[string]string
	if live != nil {
		copied = live.Data
	}
	pins := revision.ChoosePins(revisions.History, copied, observed.Pods)
	// If the cache is behind, one of these writes is a conflict, so no pin is stored twice.
	for _, updated := range pins.Updates(revisions.History) {
		if err := r.client.Status().Update(ctx, updated); err != nil {
			out.recordError(kube.StaleIfGone(err), noRevision, "storing a pin in "+updated.Name)
			return revisions, out
		}
		revisions = revisions.With(updated)
	}
	// The copy exists before the pods do, so that their kubelets already watch it when a pin arrives.
	if live == nil && len(pins) == 0 && len(revisions.HeldPins()) == 0 {
		return revisions, out
	}
	if out = r.syncCopy(ctx, observed, pinsCopy, live, pins.Files()); len(out.causes) > 0 {
		return revisions, out
	}
	for _, pod := range slices.DeleteFunc(slices.Clone(observed.Pods), func(pod corev1.Pod) bool { return !podstate.Live(&pod) || !pins.Reject(&pod) }) {
		_, err := r.deletePod(ctx, observed.Server, &pod, podstate.OwnGracePeriod(&pod.Spec), "it has fetched another model than the pod that pinned the source")
		out.recordError(err, noRevision, "replacing pod "+pod.Name)
	}
	return revisions, out
}

package modelserver

import (
	"context"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

var pinsCopy = podCopy{what: "pins", name: names.Pins, neededBy: v1alpha1.AnnotationPins, changedAt: "modelkeel.dev/pins-changed-at"}

// storePins stores what the first fetch of each source has given, and then hands it to the pods, whose servers wait for that.
func (p *pass) storePins(ctx context.Context) {
	live, err := p.observer.PinsCopy(ctx, p.server)
	if err != nil {
		p.recordReadError(err)
		return
	}
	var copied map[string]string
	if live != nil {
		copied = live.Data
	}
	pins := revision.ChoosePins(p.revisions.History, copied, p.observed.Pods)
	// If the cache is behind, one of these writes is a conflict, so no pin is stored twice.
	for _, updated := range pins.Updates(p.revisions.History) {
		if !p.check(p.writeRevisionStatus(ctx, updated), "storing a pin in "+updated.Name) {
			return
		}
	}
	// The copy exists before the pods do, so that their kubelets already watch it when a pin arrives.
	if live == nil && len(pins) == 0 && len(p.revisions.HeldPins()) == 0 {
		return
	}
	if !p.syncCopy(ctx, pinsCopy, live, pins.Files()) {
		return
	}
	for i := range p.observed.Pods {
		if pod := &p.observed.Pods[i]; podstate.Live(pod) && pins.Reject(pod) {
			p.deletePod(ctx, pod, podstate.OwnGracePeriod(&pod.Spec), "it has fetched another model than the pod that pinned the source")
		}
	}
}

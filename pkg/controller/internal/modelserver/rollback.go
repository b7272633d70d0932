package modelserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/apply"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/rollout"
)

// annotationRollback holds, on a revision that is a rollback, what the server's status says of it.
const annotationRollback = "modelkeel.dev/rollback"

// requestedRollback returns the revision that the server's annotation asks for, or why it is refused.
func (p *pass) requestedRollback(ctx context.Context) (*draft, []cause.Cause, error) {
	text, asked := p.server.Annotations[v1alpha1.AnnotationRollbackTo]
	if !asked {
		return nil, nil, nil
	}
	request, err := rollout.ParseRequest(text)
	// A request that was there before its revision is a leftover from an earlier server of this name.
	if err == nil && (request.Latest != p.highestNumber() || p.latest != nil && p.latest.Annotations[v1alpha1.AnnotationRollbackTo] == text) {
		return nil, nil, nil
	}
	if err == nil {
		err = request.Check(p.world.History.Numbers())
	}
	var next *draft
	if err == nil {
		target := p.world.History.Find(request.To)
		next, err = p.rollbackTo(ctx, target, v1alpha1.ReasonRequested, "it was asked for")
		if err == nil && target.Spec.RollbackOf == 0 && target.Spec.InputHash == p.inputs.hash {
			next.rollback = nil // Going back to what the spec says ends a rollback.
		}
	}
	if errors.Is(err, errNamespaceUnread) {
		return nil, nil, err
	}
	if err != nil {
		return nil, []cause.Cause{cause.New(v1alpha1.ReasonInvalidSpec,
			"the annotation %s: %v. Correct or remove it", v1alpha1.AnnotationRollbackTo, err)}, nil
	}
	return next, nil, nil
}

// rollbackTo returns a draft with the target's content.
func (p *pass) rollbackTo(ctx context.Context, target *observe.Revision, reason, message string) (*draft, error) {
	phases, err := manifest.Decode(target.ModelServerRevision)
	if err != nil {
		return nil, err
	}
	for _, name := range target.Snapshots {
		if p.world.Snapshots[name] == nil && !p.restorable(name) {
			return nil, fmt.Errorf("revision %d needs the ConfigMap %q, a snapshot that has been deleted", target.Spec.Revision, name)
		}
	}
	if err := p.checkRequired(ctx, target.Spec.Revision, phases); err != nil {
		return nil, err
	}
	return &draft{phases: phases, rollback: &v1alpha1.Rollback{
		To: target.Spec.Revision, From: p.highestNumber(), InputHash: p.inputs.hash, Reason: reason, Message: message,
	}}, nil
}

var errNamespaceUnread = errors.New("reading the namespace's labels")

// checkRequired holds a rollback to the rule that the admission policy holds a spec to.
func (p *pass) checkRequired(ctx context.Context, number int64, phases []manifest.Phase) error {
	weakness := rollout.Weakness(manifest.All[*appsv1.Deployment](phases))
	if weakness == "" {
		return nil
	}
	namespace := observe.Metadata("Namespace")
	err := p.uncached.Get(ctx, client.ObjectKey{Name: p.server.Namespace}, namespace)
	if err == nil && namespace.Labels[v1alpha1.LabelVerification] != v1alpha1.VerificationRequired {
		return nil
	}
	p.retry() // Namespaces are not watched.
	if err != nil {
		return fmt.Errorf("%w: %w", errNamespaceUnread, err)
	}
	return fmt.Errorf("this namespace requires verification, and revision %d %s", number, weakness)
}

// rollBackOnFailure makes the rollback that `onFailure` asks for, and then ends the pass.
// It acts on this pass's own diagnosis, since a stored status may be from before an outage.
func (p *pass) rollBackOnFailure(ctx context.Context, failure *cause.Cause) error {
	due := func() *draft {
		current := p.world.History.Find(p.world.History.LastSuccess())
		if !p.upToDate() || p.latest.Succeeded || p.latest.Spec.RollbackOf != 0 || current == nil || !current.Ran {
			return nil
		}
		next, _ := p.rollbackTo(ctx, current, failure.Reason, failure.Message) // If it cannot be had, the rollout halts.
		return next
	}
	if failure == nil || p.server.Spec.Rollout.OnFailure != v1alpha1.OnFailureRollback || due() == nil {
		return nil
	}
	failed := p.latest.Name
	if err := p.rereadHistory(ctx); err != nil {
		return err
	}
	p.findLatest()
	if next := due(); next != nil && p.latest.Name == failed {
		if err := p.createRevision(ctx, next); err != nil {
			log.FromContext(ctx).Error(err, "rolling back") // The status is written all the same, and says what has failed.
			p.retry()
			return nil
		}
	}
	return apply.ErrStale
}

// redoRollback replaces a rollback's revision that was deleted by hand: from the
// revision that it went back to or, if that is gone too, from the objects that run.
// If the rollback had not reached those, there is no content, and they are left as they are.
func (p *pass) redoRollback(ctx context.Context, held *v1alpha1.Rollback) (*draft, error) {
	if target := p.world.History.Find(held.To); target != nil && target.Damage == nil {
		phases, err := manifest.Decode(target.ModelServerRevision)
		return &draft{phases: phases, rollback: held}, err
	}
	reached := func(object manifest.Object) bool { return manifest.Mark(object) > held.From }
	if !slices.ContainsFunc(p.world.Deployments(), func(d *appsv1.Deployment) bool { return reached(d) }) {
		return nil, nil
	}
	var objects []manifest.Object
	for _, live := range p.world.Objects {
		if !reached(live) && manifest.IsAddon(live) {
			continue
		}
		object, err := p.applier.Salvage(ctx, live)
		if err != nil {
			return nil, fmt.Errorf("reading back %s: %w", manifest.Describe(live), apply.StaleIfGone(err))
		}
		objects = append(objects, object)
	}
	return &draft{phases: manifest.InPhases(objects), rollback: held}, nil
}

func recordRollback(revision *v1alpha1.ModelServerRevision, rollback *v1alpha1.Rollback) {
	revision.Spec.RollbackOf = rollback.To
	data, _ := json.Marshal(rollback) // Numbers and strings always encode.
	metav1.SetMetaDataAnnotation(&revision.ObjectMeta, annotationRollback, string(data))
}

// rollback returns the one that holds, or nil.
func (p *pass) rollback() *v1alpha1.Rollback {
	if p.latest == nil {
		return p.server.Status.Rollback
	}
	if p.latest.Spec.RollbackOf == 0 {
		return nil
	}
	held := &v1alpha1.Rollback{From: p.latest.Spec.Revision - 1, Reason: v1alpha1.ReasonRequested}
	_ = json.Unmarshal([]byte(p.latest.Annotations[annotationRollback]), held) // It only adds the why.
	held.To, held.InputHash = p.latest.Spec.RollbackOf, p.latest.Spec.InputHash
	return held
}

// rollbackUnrecorded reports whether the status does not yet hold the rollback. It is applied only
// once it does: if its revision were deleted before, the spec that it undid would come back.
func (p *pass) rollbackUnrecorded() bool {
	held, recorded := p.rollback(), p.server.Status.Rollback
	return held != nil && (recorded == nil || *recorded != *held)
}

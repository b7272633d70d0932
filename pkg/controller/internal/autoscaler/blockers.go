package autoscaler

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/decide"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/target"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
)

// findTarget returns the Autoscaler's target, or a blocker that says why it may not act. It reads only the cache.
func (r *reconciler) findTarget(ctx context.Context, a *v1alpha1.Autoscaler) (target.Target, *cause.Cause, error) {
	if !r.enabled {
		return target.Target{}, new(cause.New(v1alpha1.ReasonFeatureDisabled, "the chart's autoscaler.enabled is false, so the count stays as it is")), nil
	}
	t, err := r.targets.Of(a)
	if invalid := cmp.Or(err, decide.Validate(&a.Spec.Policy)); invalid != nil {
		return t, new(cause.New(v1alpha1.ReasonInvalidSpec, "%v", invalid)), nil
	}
	other, err := conflictingScaler(ctx, r.client, a)
	if other != "" {
		return t, new(cause.New(v1alpha1.ReasonTargetConflict, "%s is scaled by %s; delete one of the two", t, other)), nil
	}
	if t.IsSuspended(ctx) {
		return t, new(cause.New(v1alpha1.ReasonSuspended, "%s is suspended, so the count stays as it is", t)), nil
	}
	return t, nil, err
}

// conflictingScaler names the object that has precedence in scaling the target: any HPA, or else
// the oldest Autoscaler. It returns "" if there is none.
func conflictingScaler(ctx context.Context, cache client.Reader, a *v1alpha1.Autoscaler) (string, error) {
	sameTarget := []client.ListOption{client.InNamespace(a.Namespace), client.MatchingFields{targetIndex: indexByTarget(a)[0]}, client.UnsafeDisableDeepCopy}
	var hpas autoscalingv2.HorizontalPodAutoscalerList
	var ours v1alpha1.AutoscalerList
	if err := cmp.Or(cache.List(ctx, &hpas, sameTarget...), cache.List(ctx, &ours, sameTarget...)); err != nil {
		return "", fmt.Errorf("listing the scalers with the same target: %w", err)
	}
	if len(hpas.Items) > 0 {
		first := slices.MinFunc(hpas.Items, func(a, b autoscalingv2.HorizontalPodAutoscaler) int { return cmp.Compare(a.Name, b.Name) })
		return fmt.Sprintf("HorizontalPodAutoscaler %q", first.Name), nil
	}
	oldest := a
	for i := range ours.Items {
		other := &ours.Items[i]
		older := cmp.Or(other.CreationTimestamp.Compare(oldest.CreationTimestamp.Time), cmp.Compare(other.Name, oldest.Name)) < 0
		if older && other.DeletionTimestamp == nil {
			oldest = other
		}
	}
	if oldest.Name == a.Name {
		return "", nil
	}
	return fmt.Sprintf("the older Autoscaler %q", oldest.Name), nil
}

// readScale returns the target's scale, if it can be read, and a blocker, if the target must be left alone.
func readScale(ctx context.Context, a *v1alpha1.Autoscaler, t target.Target) (*autoscalingv1.Scale, *cause.Cause) {
	switch scale, err := t.Scale(ctx); {
	case apierrors.IsNotFound(err):
		return nil, new(cause.New(v1alpha1.ReasonTargetNotFound,
			"%s does not exist in %s, or has no scale subresource", t, a.Spec.ScaleTargetRef.APIVersion))
	case err != nil:
		return nil, new(cause.New(v1alpha1.ReasonTargetNotFound, "the scale of %s cannot be read: %v", t, err))
	case target.OwningServer(scale) != "":
		return scale, new(cause.New(v1alpha1.ReasonTargetConflict,
			"%s is scaled by ModelServer %q; name the ModelServer in spec.scaleTargetRef", t, target.OwningServer(scale)))
	case decide.ScaledToZeroByHand(a, scale.Spec.Replicas):
		return scale, new(cause.New(v1alpha1.ReasonScalingDisabled,
			"%s was scaled to zero by hand; scale it up, or set minReplicas to 0", t))
	default:
		return scale, nil
	}
}

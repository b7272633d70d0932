package decide

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
)

// These keep the status within one object, however much the members differ.
const (
	maxModels   = 64
	maxWarnings = 20
)

// models returns the models that serve, once for each digest and signer. Revisions are left out, as each member numbers its own.
func (r *rollUp) models() (models []v1alpha1.ModelStatus) {
	for _, m := range r.hosts {
		for _, model := range m.status.Models {
			// If a member gives a model neither a revision nor a count of pods, all of its ready pods serve that model.
			if model.Revision == 0 && model.ReadyPods == 0 {
				model.ReadyPods = m.status.ReadyReplicas
			}
			if model.ReadyPods == 0 {
				continue
			}
			i := slices.IndexFunc(models, func(known v1alpha1.ModelStatus) bool {
				return known.Path == model.Path && known.Digest == model.Digest && known.Signer == model.Signer
			})
			if i < 0 {
				i, models = len(models), append(models, v1alpha1.ModelStatus{
					Path: model.Path, Digest: model.Digest, Signer: model.Signer, Certificate: model.Certificate,
				})
			}
			models[i].ReadyPods += model.ReadyPods
			models[i].ClusterNames = slices.Compact(append(models[i].ClusterNames, m.name))
		}
	}
	return models[:min(len(models), maxModels)]
}

// warnings lists a warning that every member has once, and otherwise names its cluster.
func (r *rollUp) warnings() (warnings []v1alpha1.Warning) {
	warnings = r.differingDigests()
	for _, m := range r.members {
		for _, w := range m.status.Warnings {
			if slices.ContainsFunc(r.members, func(other member) bool { return !slices.Contains(other.status.Warnings, w) }) {
				w.Message = inCluster(m.name, w.Message)
			}
			if len(warnings) < maxWarnings && !slices.Contains(warnings, w) {
				warnings = append(warnings, w)
			}
		}
	}
	return warnings
}

// differingDigests warns of each path at which the members have different models. A member in a rollout does not count.
func (r *rollUp) differingDigests() (warnings []v1alpha1.Warning) {
	for _, listed := range r.Server.Spec.Models {
		var digests, examples []string
		for _, m := range r.members {
			// A member lists its present model before those that its pods may still have loaded.
			i := slices.IndexFunc(m.status.Models, func(model v1alpha1.ModelStatus) bool { return model.Path == listed.Path })
			if i >= 0 && m.isCurrent() && m.has(v1alpha1.ConditionReady, metav1.ConditionTrue) && !slices.Contains(digests, m.status.Models[i].Digest) {
				digests = append(digests, m.status.Models[i].Digest)
				examples = append(examples, fmt.Sprintf("%.19s in %q", m.status.Models[i].Digest, m.name))
			}
		}
		if len(digests) < 2 {
			continue
		}
		remedy := "give each cluster the same files"
		if listed.Source != nil {
			remedy = "run `kubectl modelkeel refetch " + r.Server.Name + "` on the hub, so that each cluster takes the source's present model"
		}
		warnings = append(warnings, v1alpha1.Warning{Reason: v1alpha1.WarningDigestsDiffer, Message: cause.Cut(fmt.Sprintf(
			"the clusters serve different models at %.200q, such as %s and %s; set the model's `digest`, or %s", listed.Path, examples[0], examples[1], remedy))})
	}
	return warnings
}

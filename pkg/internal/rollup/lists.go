package rollup

import (
	"slices"
	"strings"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/karmada"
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
			// The controller of the first release gives a model neither a revision nor a count of pods.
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
			models[i].Clusters = strings.Join(slices.Compact(append(karmada.ClustersOf(models[i]), m.name)), ",")
		}
	}
	return models[:min(len(models), maxModels)]
}

// warnings lists a warning that every member has once, and otherwise names its cluster.
func (r *rollUp) warnings() (warnings []v1alpha1.Warning) {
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

package refdata

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// OfModels returns the references of the models' sources. In a rendered pod, they are volumes.
func OfModels(models []v1alpha1.Model) []Ref {
	var r refs
	for _, model := range models {
		if source := model.Source; source != nil {
			r.add(Secret, &source.SecretName, nil, fmt.Sprintf("source.secretName of model %q", model.Path))
			if from := source.SignatureFrom; from != nil {
				r.add(ConfigMap, &from.ConfigMapKeyRef.Name, nil, fmt.Sprintf("source.signatureFrom of model %q", model.Path), from.ConfigMapKeyRef.Key)
			}
		}
	}
	return r
}

// OfChecks returns the references of a canary's checks. The canary may be nil.
func OfChecks(canary *v1alpha1.Canary) []Ref {
	var r refs
	for _, check := range ptr.Deref(canary, v1alpha1.Canary{}).Checks {
		if token := check.BearerTokenSecret; token != nil {
			r.add(Secret, &token.Name, nil, fmt.Sprintf("bearerTokenSecret of check %q", check.Name), token.Key)
		}
	}
	return r
}

// OfPlacements returns the references of the variables that placements add.
func OfPlacements(placements []v1alpha1.Placement) []Ref {
	var r refs
	for _, placement := range placements {
		r.addVariables(placement.Env, "placement", placement.Name)
	}
	return r
}

// OfSpec returns all references of the pods that a spec describes.
func OfSpec(spec *v1alpha1.ModelServerSpec) []Ref {
	return slices.Concat(OfTemplate(&spec.Template), OfPlacements(spec.Placements), OfModels(spec.Models))
}

// OfServer returns the references of a server's pod spec, its placements, its models and its canary's checks.
func OfServer(server *v1alpha1.ModelServer) []Ref {
	return slices.Concat(Of(&server.Spec.Template.Spec), OfPlacements(server.Spec.Placements), OfModels(server.Spec.Models), OfChecks(server.Spec.Rollout.Canary))
}

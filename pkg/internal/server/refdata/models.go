package refdata

import (
	"fmt"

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

// OfServer returns the references of a server's pod spec and of its models.
func OfServer(server *v1alpha1.ModelServer) []Ref {
	return append(Of(&server.Spec.Template.Spec), OfModels(server.Spec.Models)...)
}

package diagnose

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
)

const (
	// maxModels has room for the models of two revisions.
	maxModels = 32
	// expiryNotice is how long before a certificate expires the status warns of it.
	expiryNotice = 14 * 24 * time.Hour
)

// models returns the models that the live pods have verified, once for each revision, digest and signer.
// Those that serve come first, then those of newer revisions, and otherwise they are in the order of the spec.
func (d *diagnosis) models() (models []v1alpha1.ModelStatus) {
	for _, pod := range d.live {
		for _, model := range d.modelsOf(pod) {
			i := slices.IndexFunc(models, func(m v1alpha1.ModelStatus) bool {
				return m.Revision == model.Revision && m.Path == model.Path && m.Digest == model.Digest && m.Signer == model.Signer
			})
			if i < 0 {
				i, models = len(models), append(models, model)
			}
			if pod.serves() {
				models[i].ReadyPods++
			}
		}
	}
	slices.SortStableFunc(models, func(a, b v1alpha1.ModelStatus) int {
		return cmp.Or(cmp.Compare(min(b.ReadyPods, 1), min(a.ReadyPods, 1)), cmp.Compare(b.Revision, a.Revision))
	})
	models = models[:min(len(models), maxModels)]
	for _, model := range models {
		if model.Certificate != nil {
			model.Certificate.Expiring = d.elapsed(model.Certificate.NotAfter.Add(-expiryNotice), 0)
		}
	}
	return models
}

// modelsOf returns the models that passed a pod's last check, without a count of pods.
func (d *diagnosis) modelsOf(pod Pod) (models []v1alpha1.ModelStatus) {
	if pod.Agent.Verdict == nil {
		return d.modelsLastKnown(pod)
	}
	reported := pod.Agent.Verdict.Models
	for _, model := range reported[:min(len(reported), maxModels)] {
		if model.Digest == "" {
			continue
		}
		signer := model.Signer
		if signer == "" { // The agents of the first release do not report it.
			signer = pod.signerName(model.Path)
		}
		models = append(models, v1alpha1.ModelStatus{
			Path: d.pathInSpec(model.Path), Digest: model.Digest, Revision: pod.Revision,
			Signer: fmt.Sprintf("%.200s", singleLine(signer)), Certificate: certificateOf(model.Certificate),
		})
	}
	return models
}

// modelsLastKnown is for a pod whose agent is ready but cannot be asked. It keeps what the status says of the pod's template.
func (d *diagnosis) modelsLastKnown(pod Pod) (models []v1alpha1.ModelStatus) {
	for _, known := range d.Server.Status.Models {
		samePath := func(m v1alpha1.ModelStatus) bool { return m.Path == known.Path }
		if pod.passedCheck() && slices.Contains(pod.SameTemplate, known.Revision) && !slices.ContainsFunc(models, samePath) {
			known.Revision, known.ReadyPods = pod.Revision, 0
			models = append(models, *known.DeepCopy())
		}
	}
	return models
}

// pathInSpec spells a model's path as the spec does. An earlier revision's pods may have a model that the spec no longer lists.
func (d *diagnosis) pathInSpec(clean string) string {
	for _, model := range d.Server.Spec.Models {
		if path.Clean(model.Path) == clean {
			return model.Path
		}
	}
	return cause.Cut(clean)
}

// signerName returns the named signer that the pod's agent needs for a model, or "".
func (p Pod) signerName(modelPath string) string {
	for _, model := range podstate.AgentConfig(&p.Spec).Models {
		if model.Path == modelPath {
			return model.SignerName
		}
	}
	return ""
}

// certificateOf leaves out a date that the schema does not accept, such as the year 9999 that stands for never.
func certificateOf(c agentapi.Certificate) *v1alpha1.CertificateStatus {
	end := time.Unix(c.NotAfter, 0).UTC()
	if end.Year() < 2000 || end.Year() > 2999 {
		return nil
	}
	return &v1alpha1.CertificateStatus{Subject: cause.Cut(c.Subject), NotAfter: metav1.NewTime(end)}
}

// expiryWarning says that a model's certificate is about to expire, or is empty.
func expiryWarning(model v1alpha1.ModelStatus) string {
	if c := model.Certificate; c != nil && c.Expiring {
		return fmt.Sprintf("model %q stops verifying on %s, when the certificate %q expires; sign the model again before then",
			model.Path, c.NotAfter.UTC().Format(time.RFC3339), c.Subject)
	}
	return ""
}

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
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

const (
	// maxModels has room for the models of two revisions.
	maxModels = 32
	// expiryNotice is how long before a certificate expires the status warns of it.
	expiryNotice = 14 * 24 * time.Hour
)

// models returns the models that the live pods have verified, once for each revision, digest and signer.
// Those that serve come first, then those of newer revisions, and otherwise they are in the order of the spec.
func (d *Diagnosis) models() (models []v1alpha1.ModelStatus) {
	for _, pod := range d.live {
		for _, model := range d.modelsOf(pod) {
			i := slices.IndexFunc(models, func(m v1alpha1.ModelStatus) bool {
				return m.Revision == model.Revision && m.Path == model.Path && m.Digest == model.Digest && m.Signer == model.Signer
			})
			if i < 0 {
				i, models = len(models), append(models, model)
			}
			if pod.serves() && !podstate.IsWorker(pod.Pod) {
				models[i].ReadyPods++
			}
		}
	}
	slices.SortStableFunc(models, func(a, b v1alpha1.ModelStatus) int {
		return cmp.Or(cmp.Compare(min(b.ReadyPods, 1), min(a.ReadyPods, 1)), cmp.Compare(b.Revision, a.Revision))
	})
	for i := len(models) - 1; i >= 0 && len(models) > maxModels; i-- { // Earlier models make room for present ones.
		if slices.ContainsFunc(models[:i], func(m v1alpha1.ModelStatus) bool { return m.Path == models[i].Path && m.Revision == models[i].Revision }) {
			models = slices.Delete(models, i, i+1)
		}
	}
	models = models[:min(len(models), maxModels)]
	for _, model := range models {
		if model.Certificate != nil {
			model.Certificate.Expiring = d.elapsed(model.Certificate.NotAfter.Add(-expiryNotice), 0)
		}
	}
	return models
}

// modelsOf returns the models that passed a pod's last check, each followed by those that its server may have loaded before. It counts no pods.
func (d *Diagnosis) modelsOf(pod Pod) (models []v1alpha1.ModelStatus) {
	if pod.Agent.Verdict == nil {
		return d.modelsLastKnown(pod)
	}
	reported := pod.Agent.Verdict.Models
	for _, model := range reported[:min(len(reported), maxModels)] {
		current := v1alpha1.ModelStatus{
			Path: d.pathInSpec(model.Path), Digest: model.Digest, Revision: pod.Revision,
			Signer: pod.signerOf(model.Path, model.Signer), Certificate: certificateOf(model.Certificate),
		}
		if model.Digest != "" {
			models = append(models, current)
		}
		for _, earlier := range slices.Backward(slices.Concat(d.loadedUnseen(pod, model.Path), model.Earlier)) {
			if !slices.ContainsFunc(models, func(m v1alpha1.ModelStatus) bool { return m.Path == current.Path && m.Digest == earlier.Digest }) {
				models = append(models, v1alpha1.ModelStatus{Path: current.Path, Digest: earlier.Digest, Revision: pod.Revision, Signer: pod.signerOf(model.Path, earlier.Signer)})
			}
		}
	}
	return models
}

// loadedUnseen is for an agent that reports only the present model. The poller remembers their earlier answers, but
// not from before its own start or the agent's. Such a pod may have any model that the status lists for its template.
func (d *Diagnosis) loadedUnseen(pod Pod, modelPath string) (models []agentapi.SignedModel) {
	if !pod.CreationTimestamp.Time.Before(d.WatchedSince) && podstate.AgentStatus(pod.Pod).RestartCount == 0 {
		return nil
	}
	config := podstate.AgentConfig(&pod.Spec)
	canSwitch := func(m agentapi.Model) bool { return m.Path == modelPath && m.Digest == "" && !m.Fetched }
	if config.Version >= agentapi.Version2 || !slices.ContainsFunc(config.Models, canSwitch) {
		return nil
	}
	for _, known := range slices.Backward(d.Server.Status.Models) {
		if path.Clean(known.Path) == modelPath && slices.Contains(pod.SameTemplate, known.Revision) {
			models = append(models, agentapi.SignedModel{Digest: known.Digest, Signer: known.Signer})
		}
	}
	return models
}

// signerOf returns the signer that an agent has reported. If that is empty, it returns the name in the agent's settings.
func (p Pod) signerOf(modelPath, reported string) string {
	if reported == "" {
		reported = p.signerName(modelPath)
	}
	return fmt.Sprintf("%.200s", cause.SingleLine(reported))
}

// modelsLastKnown is for a pod whose agent is ready but cannot be asked. It keeps what the status says of the pod's template.
func (d *Diagnosis) modelsLastKnown(pod Pod) (models []v1alpha1.ModelStatus) {
	for _, known := range d.Server.Status.Models {
		same := func(m v1alpha1.ModelStatus) bool { return m.Path == known.Path && m.Digest == known.Digest }
		if pod.passedCheck() && slices.Contains(pod.SameTemplate, known.Revision) && !slices.ContainsFunc(models, same) {
			known.Revision, known.ReadyPods = pod.Revision, 0
			models = append(models, *known.DeepCopy())
		}
	}
	return models
}

// pathInSpec spells a model's path as the spec does. An earlier revision's pods may have a model that the spec no longer lists.
func (d *Diagnosis) pathInSpec(clean string) string {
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

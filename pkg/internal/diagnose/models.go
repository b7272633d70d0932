package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
)

const (
	// maxModels has room for the models of two revisions.
	maxModels = 32
	// expiryNotice is how long before a certificate expires the status warns of it.
	expiryNotice = 14 * 24 * time.Hour
)

// models returns the digest and certificate that each model last verified with. If pods differ, the newest pod counts.
func (d *diagnosis) models() []v1alpha1.ModelStatus {
	known := map[string]v1alpha1.ModelStatus{}
	for _, model := range d.Server.Status.Models {
		known[path.Clean(model.Path)] = *model.DeepCopy()
	}
	oldestFirst := slices.SortedFunc(slices.Values(d.live), func(a, b Pod) int {
		return cmp.Or(cmp.Compare(a.Revision, b.Revision), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	// An earlier revision's pods may serve a model that the spec no longer lists.
	served := map[string]bool{}
	for _, pod := range oldestFirst {
		for _, model := range ptr.Deref(pod.Agent.Verdict, agentapi.Verdict{}).Models {
			if served[model.Path] = true; model.Digest != "" {
				known[model.Path] = v1alpha1.ModelStatus{Digest: model.Digest, Certificate: certificateOf(model.Certificate)}
			}
		}
	}
	var paths []string
	for _, model := range d.Server.Spec.Models {
		paths = append(paths, model.Path)
		delete(served, path.Clean(model.Path))
	}
	var models []v1alpha1.ModelStatus
	for _, at := range append(paths, slices.Sorted(maps.Keys(served))...) {
		if model, verified := known[path.Clean(at)]; verified && len(models) < maxModels {
			if model.Path = cause.Cut(at); model.Certificate != nil {
				model.Certificate.Expiring = d.elapsed(model.Certificate.NotAfter.Add(-expiryNotice), 0)
			}
			models = append(models, model)
		}
	}
	return models
}

// certificateOf leaves out a date that the schema does not accept, such as the year 9999 that stands for never.
func certificateOf(c agentapi.Certificate) *v1alpha1.CertificateStatus {
	end := time.Unix(c.NotAfter, 0).UTC()
	if end.Year() < 2000 || end.Year() > 2999 {
		return nil
	}
	return &v1alpha1.CertificateStatus{Subject: cause.Cut(c.Subject), NotAfter: metav1.NewTime(end)}
}

// ExpiryWarning says that a model's certificate is about to expire, or is empty.
func ExpiryWarning(model v1alpha1.ModelStatus) string {
	if c := model.Certificate; c != nil && c.Expiring {
		return fmt.Sprintf("model %q stops verifying on %s, when the certificate %q runs out; sign it anew before then",
			model.Path, c.NotAfter.UTC().Format(time.RFC3339), c.Subject)
	}
	return ""
}

package refdata

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
)

// Needs is how far a template's references are met.
type Needs struct {
	Causes []cause.Cause
	// Hold is true if new pods could not start, so that running ones are to be left alone.
	Hold bool
	// AbsentPullSecrets block nothing, as an image may be pulled without them.
	AbsentPullSecrets []string
}

// Check finds all that a template needs and lacks. What is imported is [Imports]' to report.
func Check(server *v1alpha1.ModelServer, template *corev1.PodTemplateSpec, sources Sources, idle bool) Needs {
	var needs Needs
	// A CSI driver may make a Secret only once a pod exists, and delete it with the last.
	lazy := slices.ContainsFunc(template.Spec.Volumes, func(v corev1.Volume) bool { return v.CSI != nil })
	reported := map[ID]bool{}
	for _, ref := range OfTemplate(template) {
		source := sources[ref.ID]
		switch {
		case ref.Pull && !source.Found:
			needs.AbsentPullSecrets = append(needs.AbsentPullSecrets, ref.Name)
		case ref.Optional, reported[ref.ID], !source.Found && lazy && idle && ref.Kind == Secret:
		case !source.Found:
			if reported[ref.ID], needs.Hold = true, true; !isImported(server, ref.ID) {
				needs.Causes = append(needs.Causes, notFound(ref))
			}
		case source.Pending && !idle:
			reported[ref.ID] = true
			needs.Causes = append(needs.Causes, cause.New(v1alpha1.ReasonReferencedDataNotReady,
				"%s (%s) has no volume yet; if that lasts, see `kubectl describe pvc %s`", ref.ID, ref.Use, ref.Name))
		default:
			for _, key := range slices.DeleteFunc(ref.Keys, func(key string) bool { return slices.Contains(source.Keys, key) }) {
				needs.Hold = true
				needs.Causes = append(needs.Causes, cause.New(v1alpha1.ReasonSourceKeyNotFound,
					"%s has no key %q (%s); add the key, or mark the reference optional", ref.ID, key, ref.Use))
			}
		}
	}
	needs.Hold = needs.Hold && !lazy
	return needs
}

func notFound(ref Ref) cause.Cause {
	switch ref.Kind {
	case Network:
		return cause.New(v1alpha1.ReasonNetworkNotFound, "%s does not exist (%s); create it, or correct the name", ref.ID, ref.Use)
	case ConfigMap, Secret:
		return cause.New(v1alpha1.ReasonSourceNotFound, "%s does not exist (%s); create it, or mark the reference optional", ref.ID, ref.Use)
	default:
		return cause.New(v1alpha1.ReasonSourceNotFound, "%s does not exist (%s); create it", ref.ID, ref.Use)
	}
}

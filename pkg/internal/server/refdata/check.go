package refdata

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

// CheckInput is a pod template whose references are to be checked.
type CheckInput struct {
	Server   *v1alpha1.ModelServer
	Template *corev1.PodTemplateSpec
	// Refs are those of all pods that are made from the template, in any placement.
	Refs []Ref
	// Revision is the revision that has this template, or 0 if none has been made of it.
	Revision int64
	Sources  Sources
	Limits   Limits
	// Now tells how long a member cluster has waited for an object from its Karmada hub.
	Now time.Time
}

// Findings say what a template needs and does not have.
type Findings struct {
	Causes []cause.Cause
	// DataMissing is true if new pods could not start, so that running pods should be left alone.
	DataMissing bool
	// AbsentPullSecrets block nothing, as an image may be pulled without them.
	AbsentPullSecrets []string
}

// Check finds every reference of the template that is not met, and every import of the server that is refused.
func Check(in CheckInput) Findings {
	f := Findings{Causes: refusedImports(in)}
	hub := readHubReferences(in.Server)
	report := func(ref Ref, c cause.Cause) {
		c.Revision, c.SourceKind = in.Revision, string(ref.Kind)
		f.Causes = append(f.Causes, c)
	}
	// A CSI driver may create a Secret only once a pod exists, and delete it with the last pod.
	hasCSI := slices.ContainsFunc(in.Template.Spec.Volumes, func(v corev1.Volume) bool { return v.CSI != nil })
	idle := manifest.Replicas(in.Server) == 0
	reported := map[ID]bool{}
	for _, ref := range in.Refs {
		source := in.Sources[ref.ID]
		switch {
		case ref.Pull && !source.Found:
			f.AbsentPullSecrets = append(f.AbsentPullSecrets, ref.Name)
		case ref.Optional, reported[ref.ID], !source.Found && hasCSI && idle && ref.Kind == Secret:
		case !source.Found:
			// For an import, the refusal or the failed copy is the better explanation.
			reported[ref.ID], f.DataMissing = true, true
			if !isImported(in.Server, ref.ID) {
				report(ref, hub.explain(in, ref, "", notFound(ref)))
			}
		case source.Pending && !idle:
			reported[ref.ID] = true
			report(ref, cause.New(v1alpha1.ReasonReferencedDataNotReady,
				"%s (%s) has no volume yet; if that lasts, see `kubectl describe pvc %s`", ref.ID, ref.Use, ref.Name).About(ref.String()))
		default:
			for _, key := range missingKeys(ref, source) {
				f.DataMissing = true
				report(ref, hub.explain(in, ref, key, keyNotFound(ref, key)))
			}
		}
	}
	f.DataMissing = f.DataMissing && !hasCSI
	return f
}

func refusedImports(in CheckInput) (causes []cause.Cause) {
	for _, id := range Imports(in.Server) {
		var c cause.Cause
		switch {
		case !in.Limits.ImportsEnabled:
			c = cause.New(v1alpha1.ReasonSourceUnauthorized,
				"%s cannot be imported, as the chart's imports.enabled is false; ask the platform team", id)
		case !in.Sources[id].IsSharedWith(in.Server.Namespace):
			// The message is the same whether or not the object exists, since this tenant has no right to know.
			c = cause.New(v1alpha1.ReasonSourceUnauthorized, "%s does not exist or is not shared with this namespace; "+
				"its owner can annotate it with %s=%s", id, v1alpha1.AnnotationShareWith, in.Server.Namespace)
		default:
			continue
		}
		if slices.ContainsFunc(in.Refs, func(ref Ref) bool { return ref.ID == id.Local() }) {
			c.Revision = in.Revision
		}
		causes = append(causes, c)
	}
	return causes
}

func missingKeys(ref Ref, source Source) []string {
	return slices.DeleteFunc(slices.Clone(ref.Keys), func(key string) bool { return slices.Contains(source.Keys, key) })
}

func keyNotFound(ref Ref, key string) cause.Cause {
	return cause.New(v1alpha1.ReasonSourceKeyNotFound, "%s has no key %q (%s); add the key, or mark the reference optional", ref.ID, key, ref.Use)
}

func notFound(ref Ref) cause.Cause {
	switch ref.Kind {
	case Network:
		return cause.New(v1alpha1.ReasonNetworkNotFound, "%s does not exist (%s); create it, or correct the name", ref.ID, ref.Use)
	case ResourceClaim, ResourceClaimTemplate:
		return cause.New(v1alpha1.ReasonSourceNotFound, "%s does not exist (%s); create it, or correct the name", ref.ID, ref.Use)
	case ConfigMap, Secret:
		return cause.New(v1alpha1.ReasonSourceNotFound, "%s does not exist (%s); create it, or mark the reference optional", ref.ID, ref.Use)
	default:
		return cause.New(v1alpha1.ReasonSourceNotFound, "%s does not exist (%s); create it", ref.ID, ref.Use)
	}
}

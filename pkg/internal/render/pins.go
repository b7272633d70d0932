package render

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/fingerprint"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/names"
)

const (
	pinsDir    = agentHome + "/pins"
	pinsVolume = fetchVolumePrefix + "pins"
)

// pinNames names the pin of each source without a digest, by the index of its model. A template has only these names, so storing a pin restarts no pod.
//
// A name is "<hash of the URI and the last refetch>-<first revision>". The revision gives a new pin to a spec that returns to an earlier URI.
func pinNames(in Input) map[int]string {
	pins, seen := map[int]string{}, map[string]int{}
	for i, model := range in.Server.Spec.Models {
		if !manifest.NeedsPin(model) {
			continue
		}
		uri := model.Source.URI
		seen[uri]++ // One source may hold several models, each with a signature of its own.
		prefix := fingerprint.Of(fmt.Sprintf("%q %d %q", uri, seen[uri], in.Server.Annotations[v1alpha1.AnnotationRefetchedAt])) + "-"
		pins[i] = fmt.Sprint(prefix, in.Revision)
		if held := slices.IndexFunc(in.Pins, func(name string) bool { return strings.HasPrefix(name, prefix) }); held >= 0 {
			pins[i] = in.Pins[held]
		}
	}
	return pins
}

// pinFile returns the path of a model's pin, or "" if it has none.
func (r *renderer) pinFile(index int) string {
	if r.pins[index] == "" || r.release.version < agentapi.Version2 {
		return ""
	}
	return path.Join(pinsDir, r.pins[index])
}

// addPinsVolume gives the pod its server's pins if it needs any, and returns the mount for the fetcher and the agent.
func (r *renderer) addPinsVolume() []corev1.VolumeMount {
	if len(r.pins) == 0 || r.release.version < agentapi.Version2 {
		return nil
	}
	metav1.SetMetaDataAnnotation(&r.template.ObjectMeta, v1alpha1.AnnotationPins, strings.Join(slices.Sorted(maps.Values(r.pins)), " "))
	r.template.Spec.Volumes = append(r.template.Spec.Volumes, corev1.Volume{Name: pinsVolume, VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: names.Pins(r.server.Name)}, Optional: new(true)},
	}})
	return []corev1.VolumeMount{{Name: pinsVolume, MountPath: pinsDir, ReadOnly: true}}
}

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
	"github.com/modelkeel/modelkeel/pkg/internal/server/fingerprint"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
)

const (
	pinsDir    = agentHome + "/pins"
	pinsVolume = fetchVolumePrefix + "pins"
)

// pinNames names the pin of each source that needs one, by the index of its model. A template has only these names, so storing a pin restarts no pod.
//
// A name has three hashes: of the URI, of the model's path, and of the server and revision that began it.
// The last gives a new pin to a spec that returns to an earlier URI, and to a server that is created again.
func pinNames(in Input) map[int]string {
	hash := func(text string) string { return fingerprint.Of(text)[:8] }
	pins, models := map[int]string{}, in.Server.Spec.Models
	for i, model := range models {
		if !manifest.NeedsPin(model) {
			continue
		}
		ofURI := hash(pinnedSource(model)) + "-"
		ofModel := ofURI + hash(path.Clean(model.Path)) + "-"
		pins[i] = ofModel + hash(fmt.Sprint(in.Server.UID, " ", in.Revision))
		held := slices.IndexFunc(in.Pins, func(name string) bool { return strings.HasPrefix(name, ofModel) })
		// The path only tells apart the models of one source, so a model that has its source to itself may move.
		sharesURI := slices.ContainsFunc(models, func(m v1alpha1.Model) bool {
			return m.Path != model.Path && m.Source != nil && pinnedSource(m) == pinnedSource(model)
		})
		if held < 0 && !sharesURI {
			held = slices.IndexFunc(in.Pins, func(name string) bool { return strings.HasPrefix(name, ofURI) })
		}
		if held >= 0 {
			pins[i] = in.Pins[held]
		}
	}
	return pins
}

// pinnedSource changes with all that ends a pin.
func pinnedSource(model v1alpha1.Model) string {
	if !model.Unsigned {
		return model.Source.URI
	}
	patterns := func(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }
	return fingerprint.Of([][]string{{model.Source.URI, strings.ToLower(model.Digest)}, patterns(model.Source.Include), patterns(model.Source.Exclude)})
}

// pinFile returns the path of a model's pin, or "" if it has none.
func (r *renderer) pinFile(index int) string {
	if r.pins[index] == "" {
		return ""
	}
	return path.Join(pinsDir, r.pins[index])
}

// addPinsVolume gives the pod its server's pins if it needs any, and returns the mount for the fetcher and the agent.
func (r *renderer) addPinsVolume() []corev1.VolumeMount {
	if len(r.pins) == 0 {
		return nil
	}
	metav1.SetMetaDataAnnotation(&r.template.ObjectMeta, v1alpha1.AnnotationPins, strings.Join(slices.Sorted(maps.Values(r.pins)), " "))
	r.template.Spec.Volumes = append(r.template.Spec.Volumes, corev1.Volume{Name: pinsVolume, VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: names.Pins(r.server.Name)}, Optional: new(true)},
	}})
	return []corev1.VolumeMount{{Name: pinsVolume, MountPath: pinsDir, ReadOnly: true}}
}

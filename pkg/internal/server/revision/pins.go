package revision

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// Pins are a server's pins, by name.
type Pins map[string]agentapi.Pin

// ChoosePins returns the pins that the revisions and the pods need, as far as they are known.
//
// A pin never changes. So the revisions' statuses come first, then the copy that the pods mount,
// which outlives a deleted revision and a backup without statuses, and only then what a fetcher proposes.
func ChoosePins(history History, copied map[string]string, pods []corev1.Pod) Pins {
	pins := Pins{}
	offer := func(name string, pin agentapi.Pin, known bool) {
		if _, chosen := pins[name]; known && !chosen {
			pins[name] = pin
		}
	}
	var needed []string
	for _, r := range history {
		needed = append(needed, r.Pins...)
		for _, stored := range r.Status.Pins {
			offer(stored.Name, agentapi.Pin{Digest: stored.Digest, Version: stored.Version, Names: stored.Names}, true)
		}
	}
	for i := range pods {
		needed = append(needed, manifest.Pins(&pods[i])...)
	}
	for _, name := range needed {
		pin, known := agentapi.ParsePin(copied[name])
		offer(name, pin, known)
	}
	for _, pod := range pods {
		for name, pin := range proposals(&pod) {
			offer(name, pin, slices.Contains(manifest.Pins(&pod), name))
		}
	}
	return pins
}

func proposals(pod *corev1.Pod) Pins {
	if end := podstate.FetcherStatus(pod).State.Terminated; end != nil && end.ExitCode == 0 {
		return agentapi.ParseProposals(end.Message)
	}
	return nil
}

// Reject reports whether a pod has fetched another model than the pinned one, because its source changed between two first fetches.
func (p Pins) Reject(pod *corev1.Pod) bool {
	for name, proposed := range proposals(pod) {
		if pin, chosen := p[name]; chosen && (pin.Digest != proposed.Digest || pin.Names != proposed.Names) {
			return true
		}
	}
	return false
}

// Updates returns a copy, with the new status, of each revision that lacks one of its pins, the oldest first.
func (p Pins) Updates(history History) (updates []*v1alpha1.ModelServerRevision) {
	for _, r := range history {
		var wanted []v1alpha1.Pin
		for _, name := range r.Pins {
			if pin, chosen := p[name]; chosen {
				wanted = append(wanted, v1alpha1.Pin{Name: name, Digest: pin.Digest, Version: pin.Version, Names: pin.Names})
			}
		}
		if !slices.Equal(wanted, r.Status.Pins) {
			updated := r.DeepCopy()
			updated.Status.Pins = wanted
			updates = append(updates, updated)
		}
	}
	return updates
}

// Files returns the data of the ConfigMap that the pods mount.
func (p Pins) Files() map[string]string {
	files := map[string]string{}
	for name, pin := range p {
		files[name] = pin.String()
	}
	return files
}

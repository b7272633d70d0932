package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/modelvolume"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

const maxWarnings = 20

// warnings returns what deserves a look and blocks nothing, the most serious first.
func (d *Diagnosis) warnings() (warnings []v1alpha1.Warning) {
	add := func(reason, message string) {
		if w := (v1alpha1.Warning{Reason: reason, Message: cause.Cut(message)}); len(warnings) < maxWarnings && !slices.Contains(warnings, w) {
			warnings = append(warnings, w)
		}
	}
	latest := &workload.Workload{Template: &corev1.PodTemplateSpec{}}
	if len(d.Latest) > 0 {
		latest = d.Latest[0] // Placements have the same agent, ports and probes.
	}
	for _, spec := range d.podSpecs() {
		view := modelvolume.Of(spec, podstate.AgentConfig(spec).Models, d.Server.Spec.Container)
		for _, file := range view.UnverifiedPaths() {
			add(v1alpha1.WarningUnverifiedPath, fmt.Sprintf("the server's command, arguments or environment name %.300q, which is on a model's volume "+
				"but outside every listed model, so nothing verifies it; correct that path, or list it in spec.models", file))
		}
		for _, volume := range view.UnpinnedImages() {
			add(v1alpha1.WarningUnpinnedImageVolume, fmt.Sprintf("the image volume %q names %.300q by tag, "+
				"so the server may get other files than the agent verifies; name the image by digest", volume.Name, volume.Image.Reference))
		}
	}
	for _, w := range slices.SortedFunc(slices.Values(d.Workloads), func(a, b *workload.Workload) int { return cmp.Compare(a.Placement, b.Placement) }) {
		if message := d.fallbackWarning(w); message != "" {
			add(v1alpha1.WarningFallbackInUse, message)
		}
	}
	for _, crash := range d.crashList {
		if !d.blocks(crash) {
			add(v1alpha1.WarningGroupCrashed, fmt.Sprintf("group %s was recreated after %s, when %s", crash.Group, crash.Time.UTC().Format(time.RFC3339), crash.Message))
		}
	}
	if message := d.unreachableAgent(); message != "" {
		add(v1alpha1.WarningAgentUnreachable, message)
	}
	for _, model := range d.modelStatus {
		if message := expiryWarning(model); message != "" {
			add(v1alpha1.WarningCertificateExpiring, message)
		}
	}
	for _, w := range d.proxyWarnings(&latest.Template.Spec) {
		add(w.Reason, w.Message)
	}
	if image := podstate.Agent(&latest.Template.Spec).Image; image != "" && d.AgentImage != "" && image != d.AgentImage {
		add(v1alpha1.WarningAgentOutdated, fmt.Sprintf("the pods run the agent %s, and the chart has %s; they get it with the next change to "+
			"their template, or now with `kubectl modelkeel restart %s`", image, d.AgentImage, d.Server.Name))
	}
	if d.GuessedPort != 0 {
		add(v1alpha1.WarningGuessedPort, fmt.Sprintf(
			"the server declares no port, so the Service leads to port %d; declare the port that it listens on, or set spec.port", d.GuessedPort))
	}
	if container := latest.Annotations[v1alpha1.AnnotationDefaultProbe]; container != "" {
		add(v1alpha1.WarningDefaultProbe, fmt.Sprintf("container %q has no readiness probe and gets a default one, "+
			"which may not see that a model is still loading; give it an HTTP probe, as with `kubectl modelkeel probe set`", container))
	}
	return warnings
}

// unreachableAgent says what is lost because a serving pod's agent cannot be asked, or is empty.
func (d *Diagnosis) unreachableAgent() string {
	switch i := slices.IndexFunc(d.live, func(p Pod) bool { return p.serves() && p.Agent.Unreachable != "" }); {
	case i < 0:
		return ""
	case d.live[i].hasOnlyProxy():
		return fmt.Sprintf("the controller cannot ask a serving pod's proxy (%s), "+
			"so it can neither replace a hung pod nor judge a canary; let the controller reach the port %s", d.live[i].Agent.Unreachable, v1alpha1.AgentName)
	default:
		return fmt.Sprintf("the controller cannot ask a serving pod's agent which models it has (%s), "+
			"so status.models and the record may be incomplete or outdated; let the controller reach the port %s", d.live[i].Agent.Unreachable, v1alpha1.AgentName)
	}
}

// podSpecs includes those of earlier revisions' pods, since they may serve for long after the spec was corrected.
func (d *Diagnosis) podSpecs() (specs []*corev1.PodSpec) {
	for _, w := range d.Latest {
		for _, template := range w.Templates() {
			specs = append(specs, &template.Spec)
		}
	}
	seen := sets.New[string]()
	for _, pod := range d.live {
		if hash := podstate.TemplateHash(pod.Pod) + manifest.Role(pod); pod.Revision != d.LatestRevision && !seen.Has(hash) {
			specs, seen = append(specs, &pod.Spec), seen.Insert(hash)
		}
	}
	return specs
}

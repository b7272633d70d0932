package render

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// KeepingPods returns the output of [Render] with the running pod templates in the placements whose pods need not change.
// So a new agent, and whatever else a new release renders differently, arrives only when the pods change anyway.
//
// madeFrom is the spec that the running workloads were made from. If it is nil, a template is kept only if nothing but the agent's image has changed.
func KeepingPods(in Input, rendered Output, running workload.List, madeFrom *v1alpha1.ModelServerSpec) Output {
	if len(running) == 0 {
		return rendered
	}
	withOldAgent := in
	withOldAgent.AgentImage = podstate.Agent(&running[0].Template.Spec).Image
	reproduced, earlier := Render(withOldAgent).Workloads, renderEarlier(in, running[0], madeFrom)
	out, keptAll := rendered, true
	out.Workloads = nil
	for _, w := range rendered.Workloads {
		old, same, before := running.InPlacement(w.Placement), reproduced.InPlacement(w.Placement), earlier.InPlacement(w.Placement)
		w = w.Copy()
		switch {
		case old != nil && same.TemplateHash() == old.TemplateHash():
			keepTemplates(w, same) // The running one may have the API server's defaults.
		case old != nil && before != nil && old.HasGroups() == w.HasGroups() && before.TemplateHash() == w.TemplateHash():
			keepTemplates(w, old)
		default:
			keptAll = false
		}
		out.Workloads = append(out.Workloads, w)
	}
	if keptAll {
		out.Unsafe = nil
	}
	// Kept pods that know no pin might fetch another model than the new ones.
	pins := func(w *workload.Workload) int { return len(manifest.Pins(w.Template)) }
	if slices.ContainsFunc(out.Workloads, func(w *workload.Workload) bool { return pins(w) != pins(out.Workloads[0]) }) {
		return rendered
	}
	return out
}

func keepTemplates(w, from *workload.Workload) {
	for i, template := range w.Templates() {
		from.Templates()[i].DeepCopyInto(template)
	}
}

// renderEarlier renders the spec that a running workload was made from, as this release would.
// It returns nil if the template or the agent has been edited since: an edit that only spells out a default of this release still changes older pods.
func renderEarlier(in Input, running *workload.Workload, madeFrom *v1alpha1.ModelServerSpec) workload.List {
	now := &in.Server.Spec
	if madeFrom == nil || !equality.Semantic.DeepEqual(madeFrom.Template, now.Template) || !equality.Semantic.DeepEqual(madeFrom.Agent, now.Agent) {
		return nil
	}
	in.Server = new(*in.Server)
	in.Server.Spec, in.Server.Annotations = *madeFrom, running.Template.Annotations // Those have the time of the last restart.
	return Render(in).Workloads
}

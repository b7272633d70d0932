package render

import (
	"slices"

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
	before := in
	if madeFrom == nil {
		before.AgentImage = podstate.Agent(&running[0].Template.Spec).Image
	} else {
		before.Server = new(*in.Server)
		before.Server.Spec, before.Server.Annotations = *madeFrom, running[0].Template.Annotations // Those have the time of the last restart.
	}
	again, out, keptAll := Render(before).Workloads, rendered, true
	out.Workloads = nil
	for _, w := range rendered.Workloads {
		old, same := running.InPlacement(w.Placement), again.InPlacement(w.Placement)
		w = w.Copy()
		switch {
		case old == nil || same == nil:
			keptAll = false
		case same.TemplateHash() == old.TemplateHash() && madeFrom == nil:
			*w.Template = *same.Template // The running one may have the API server's defaults.
		case same.TemplateHash() == w.TemplateHash() && madeFrom != nil:
			*w.Template = *old.Template.DeepCopy()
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

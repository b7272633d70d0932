package diagnose

import (
	"k8s.io/apimachinery/pkg/labels"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// activatorCauses says why the activator is not ready, if the server waits for that.
func (d *Diagnosis) activatorCauses() (causes []cause.Cause) {
	if !d.AwaitsActivator {
		return nil
	}
	for _, pod := range d.Activators {
		for _, c := range pod.attribute(d.podCauses(pod)) {
			if podstate.Live(pod.Pod) && c.Priority() > cause.Waiting {
				causes = append(causes, ofActivator(c))
			}
		}
	}
	if _, refused := d.Refusals[""]; len(causes) == 0 && !refused {
		causes = append(causes, cause.New(v1alpha1.ReasonInstancesProvisioning, "the activator is starting, and the server's last pod does not stop before it is ready"))
	}
	return causes
}

// ofActivator keeps a fault of the activator from being taken for one of the server's pods, or of a revision.
func ofActivator(c cause.Cause) cause.Cause {
	c.Message, c.Placement, c.Revision = cause.Cut("the activator: "+c.Message), "", 0
	return c
}

// selector is for the scale subresource. The activator is no replica.
func (d *Diagnosis) selector() string {
	selector := labels.Set{v1alpha1.LabelServer: d.Server.Name}.String()
	if d.Latest.HasActivator() || d.Workloads.HasActivator() {
		// The client of the scale subresource, which kubectl and the HPA use, refuses the operator "!=".
		selector += "," + v1alpha1.LabelRole + " notin (" + v1alpha1.RoleActivator + ")"
	}
	return selector
}

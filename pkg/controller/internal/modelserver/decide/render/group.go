package render

import (
	"crypto/sha256"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/fingerprint"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// groupSet turns a placement's Deployment into a LeaderWorkerSet, whose leaders are that Deployment's pods.
func (r *renderer) groupSet(placement v1alpha1.Placement, d *appsv1.Deployment) *workload.Workload {
	leader, worker := d.Spec.Template, r.workerTemplate(placement)
	// All pods of a group have one hash, so that they belong to the same revisions.
	hash := fingerprint.Of([]corev1.PodTemplateSpec{leader, worker})
	leader.Annotations[v1alpha1.AnnotationTemplateHash], worker.Annotations[v1alpha1.AnnotationTemplateHash] = hash, hash
	rolling := d.Spec.Strategy.RollingUpdate
	set := &lwsv1.LeaderWorkerSet{TypeMeta: workload.GroupSetKind, ObjectMeta: d.ObjectMeta, Spec: lwsv1.LeaderWorkerSetSpec{
		LeaderWorkerTemplate: lwsv1.LeaderWorkerTemplate{
			LeaderTemplate: &leader, WorkerTemplate: worker, Size: new(r.server.Spec.Group.Size),
			// The other policies recreate a group for any restart, also of the agent, and with no back-off: each round would fetch the models again.
			RestartPolicy: lwsv1.NoneRestartPolicy,
		},
		StartupPolicy: lwsv1.LeaderCreatedStartupPolicy,
		RolloutStrategy: lwsv1.RolloutStrategy{
			Type:                       lwsv1.RollingUpdateStrategyType,
			RollingUpdateConfiguration: &lwsv1.RollingUpdateConfiguration{MaxSurge: *rolling.MaxSurge, MaxUnavailable: *rolling.MaxUnavailable},
		},
	}}
	set.Name = names.GroupSet(r.server.Name, placement.Name, r.server.Spec.Group.Size)
	return workload.Of(set)
}

// workerTemplate renders the server's template once more. A worker has an agent on the leader's port, and no proxy or gate.
func (r *renderer) workerTemplate(placement v1alpha1.Placement) corev1.PodTemplateSpec {
	w := &renderer{server: r.server, switches: r.switches, agentImage: r.agentImage, pins: r.pins, template: *r.server.Spec.Template.DeepCopy()}
	w.leader = podstate.AgentConfig(&r.template.Spec).Proxy
	w.findMain()
	w.applyPlacement(placement)
	worker := r.server.Spec.Group.Worker.DeepCopy()
	w.replaceInMain(worker.Args, worker.Resources)
	if len(worker.Command) > 0 {
		w.main.Command = worker.Command
	}
	w.main.ReadinessProbe, w.main.LivenessProbe, w.main.StartupProbe = worker.ReadinessProbe, worker.LivenessProbe, worker.StartupProbe
	routes := w.routes()
	for _, route := range routes {
		if c := route.container; c != w.main { // It stands in front of the server, so its probes may reach that too.
			c.ReadinessProbe, c.LivenessProbe, c.StartupProbe = nil, nil, nil
		}
	}
	w.completeProbes()
	w.planStop(routes)
	w.switches = Switches{}
	w.addAgent(nil)
	// While a Service also selects pods without a proxy, only a port's name keeps it from a worker.
	for _, c := range w.regularContainers() {
		for i, port := range c.Ports {
			if slices.ContainsFunc(routes, func(route route) bool { return route.target.Name == port.Name }) {
				unnamePort(c, i)
			}
		}
	}
	w.template.Labels = merged(w.template.Labels, map[string]string{v1alpha1.LabelRole: v1alpha1.RoleWorker})
	r.faults = append(r.faults, w.faults...)
	return w.deployment(placement).Spec.Template
}

// groupConfig returns nil for a server without groups.
func (r *renderer) groupConfig() *agentapi.Group {
	if r.server.Spec.Group == nil {
		return nil
	}
	config := &agentapi.Group{Size: r.server.Spec.Group.Size, Key: fmt.Sprintf("%x", sha256.Sum256([]byte("group "+r.server.UID)))}
	if r.leader != nil {
		config.DrainTimeout, config.CutConnections = r.leader.DrainTimeout, r.leader.CutConnections
	}
	return config
}

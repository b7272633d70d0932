package rollout_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/activator"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/rollout"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/service"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	fixture "github.com/modelkeel/modelkeel/pkg/internal/server/revision/revisiontest"
)

// withPorts returns the spec of a pod. ports is a list of name:number.
func withPorts(ports string) corev1.PodSpec {
	var container corev1.Container
	for port := range strings.FieldsSeq(ports) {
		name, number, _ := strings.Cut(port, ":")
		container.Ports = append(container.Ports, corev1.ContainerPort{Name: name, ContainerPort: intstr.Parse(number).IntVal})
	}
	return corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{container}}
}

// serviceTo returns a Service with a port for each target in the list. "@x" at its end selects the ReplicaSet x.
func serviceTo(targets string) *corev1.Service {
	s := newService("")
	s.Spec.Ports, s.Spec.Selector = nil, map[string]string{v1alpha1.LabelServer: "llm"}
	targets, replicaSet, narrowed := strings.Cut(targets, "@")
	for target := range strings.FieldsSeq(targets) {
		s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{Port: int32(80 + len(s.Spec.Ports)), Protocol: corev1.ProtocolTCP, TargetPort: intstr.Parse(target)})
	}
	if narrowed {
		s.Spec.Selector[appsv1.DefaultDeploymentUniqueLabelKey] = replicaSet
	}
	return s
}

func TestATargetPortIsRenamedSoThatOneEndpointSliceWriteIsEnough(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	// The pods of the ReplicaSets "new" and "new2" have the latest revision's template.
	pod := func(replicaSet, ports string, changes ...func(*corev1.Pod)) corev1.Pod {
		p := fixture.Pod(strings.TrimSuffix(replicaSet, "2"), corev1.ConditionTrue)
		p.Labels, p.Spec = map[string]string{v1alpha1.LabelServer: "llm", appsv1.DefaultDeploymentUniqueLabelKey: replicaSet}, withPorts(ports)
		for _, change := range changes {
			change(&p)
		}
		return p
	}
	stopping := func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{Time: now} }
	lost := func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{Time: now.Add(-time.Hour)} }
	evicted := func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }
	unselected := func(p *corev1.Pod) { delete(p.Labels, v1alpha1.LabelServer) }
	udp := func(p *corev1.Pod) { p.Spec.Containers[0].Ports[1].Protocol = corev1.ProtocolUDP }
	old, renumbered := pod("old", "a:8"), pod("new", "b:9")
	type pods = []corev1.Pod
	for name, c := range map[string]struct {
		live string
		pods pods
		// template has the latest revision's ports. Its Service leads to all of them.
		template, want string
	}{
		"the number changes":                 {"a", pods{old, pod("new", "a:9")}, "a:9", "a"},
		"the name changes":                   {"a", pods{old, pod("new", "b:8")}, "b:8", "8"},
		"the number stays for an old pod":    {"8", pods{pod("old", "a:8", stopping), pod("new", "b:8")}, "b:8", "8"},
		"the name returns without one":       {"8", pods{pod("old", "a:8", lost), pod("old", "a:8", evicted), pod("new", "b:8")}, "b:8", "b"},
		"only selected pods count":           {"a", pods{old, pod("canary", "b:9", unselected), pod("new", "b:8")}, "b:8", "8"},
		"old pods have the name for UDP":     {"a", pods{pod("old", "a:8 b:8", udp), pod("new", "b:8")}, "b:8", "8"},
		"one name of two changes":            {"a m", pods{pod("old", "a:8 m:1"), pod("new", "b:8 m:1")}, "b:8 m:1", "8 m"},
		"the number has another use on them": {"a", pods{pod("old", "a:8 admin:9"), renumbered}, "b:9", "b @new"},
		"a port is added":                    {"a", pods{old, pod("new", "a:8 m:1")}, "a:8 m:1", "a m"},
		"name and number change":             {"a", pods{old, renumbered}, "b:9", "b @new"},
		"old pods still serve another port":  {"a m", pods{pod("old", "a:8 m:1"), pod("new", "b:9 m:1")}, "b:9 m:1", "b m"},
		"the selector stays for an old pod":  {"b @new", pods{pod("old", "a:8", stopping), renumbered}, "b:9", "b @new"},
		"it widens without one":              {"b @new", pods{renumbered}, "b:9", "b"},
		"two placements are ready at once":   {"a", pods{old, pod("new2", "b:9"), renumbered}, "b:9", "b @new"},
		"it widens for the second":           {"b @new", pods{old, pod("new2", "b:9"), renumbered}, "b:9", "b"},
		"but not before that is ready":       {"b @new", pods{old, pod("new2", "b:9", unready), renumbered}, "b:9", "b @new"},
		"it widens for a later revision":     {"b @between", pods{old, pod("between", "b:9"), pod("new", "b:9", unready)}, "b:9", "b"},
		"and keeps the pods of both":         {"b", pods{old, pod("between", "b:9"), renumbered}, "b:9", "b"},
	} {
		var names []string
		for _, port := range withPorts(c.template).Containers[0].Ports {
			names = append(names, port.Name)
		}
		latest := fixture.Deployment("a", "new", func(d *appsv1.Deployment) { d.Spec.Template.Spec = withPorts(c.template) })
		in := rollout.Input{Objects: manifest.Set{running("a", 1), fixture.Applied(1, serviceTo(c.live))}, Pods: c.pods, Now: now}
		update := plan(in, 1, fixture.Revision(2, "", latest, serviceTo(strings.Join(names, " ")))).Phases[0].Updates[1]
		assert.Equal(t, serviceTo(c.want).Spec, update.Desired.(*corev1.Service).Spec, name)
		assert.False(t, update.Deferred, name)
	}
}

func TestAServiceGivesUpItsInterimTargetsBeforeItWaitsForALaterRevision(t *testing.T) {
	server := &v1alpha1.ModelServer{ObjectMeta: metav1.ObjectMeta{Name: "llm"}}
	between := fixture.Revision(1, "", fixture.Deployment("a", "old"), serviceTo("b"))
	latest := fixture.Revision(2, "", fixture.Deployment("a", "new", func(d *appsv1.Deployment) { d.Spec.Template.Spec = withPorts("c:9") }), serviceTo("c"))
	planned := func(live string, history ...*v1alpha1.ModelServerRevision) rollout.Update {
		in := rollout.Input{Server: server, Objects: manifest.Set{running("a", 1), fixture.Applied(1, serviceTo(live))}}
		in.Revisions = revision.NewState(server, fixture.History(history...), in.Objects)
		return rollout.Plan(in, activator.Plan{}).Phases[0].Updates[1]
	}
	for _, live := range []string{"8", "b @old"} {
		update := planned(live, between, latest)
		assert.Equal(t, serviceTo("b").Spec, update.Desired.(*corev1.Service).Spec, live)
		assert.Equal(t, []any{int64(1), true, false}, []any{update.Revision, update.StandsIn, update.Deferred}, live)
	}
	assert.True(t, planned("b", between, latest).Deferred, "then it waits")
	assert.True(t, planned("8", latest).Deferred, "as it does if its revision is gone")
}

func TestInterimTargetsAreUndoneInObjectsThatWereReadBack(t *testing.T) {
	objects := manifest.Set{serviceTo("8 m @new"), fixture.Deployment("a", "new", func(d *appsv1.Deployment) { d.Spec.Template.Spec = withPorts("m:1 :8 b:8") })}
	service.UndoInterimTargets(objects)
	assert.Equal(t, serviceTo("b m"), objects[0])
}

func TestARenamedTargetPortKeepsTheActivatorInTheService(t *testing.T) {
	rename := func(s *v1alpha1.ModelServer) { s.Spec.Template.Spec.Containers[0].Ports[0].Name = "http" }
	planned := func(w *world) corev1.ServiceSpec { return w.plan().Phases[0].Updates[1].Desired.(*corev1.Service).Spec }
	const fields = "agent: {port: 9000}, proxy: {activator: {enabled: true}}"

	w := newWorld(t, fields+", replicas: 0", nil)
	w.Pods = nil
	w.settle()
	asleep := newWorld(t, fields+", replicas: 0", rename)
	asleep.Pods, asleep.Activators = nil, w.Activators
	assert.Equal(t, intstr.FromInt(9001), planned(asleep).Ports[0].TargetPort, "the proxy's port, which the old activator has under the old name")

	w = newWorld(t, fields, func(s *v1alpha1.ModelServer) { rename(s); s.Spec.Agent.Port = 9100 })
	w.plan()
	w.Pods = append(w.Pods, podOf(w.Revisions.Latest().Workloads()[0].Object.(*appsv1.Deployment), "new"))
	w.Pods[1].Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "new"
	assert.Equal(t, w.Revisions.Latest().Service().Spec.Selector, planned(w).Selector)
}

func TestAHeadlessServiceKeepsItsOldPodsWhenTheTargetPortChanges(t *testing.T) {
	w := newWorld(t, "", func(s *v1alpha1.ModelServer) {
		s.Spec.Proxy.Enabled, s.Spec.Service.Type = new(false), v1alpha1.ServiceHeadless
		s.Spec.Template.Spec.Containers[0].Ports[0].Name = "http"
	})
	w.plan()
	w.Pods = append(w.Pods, podOf(w.Revisions.Latest().Workloads()[0].Object.(*appsv1.Deployment), "new"))
	w.Pods[1].Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "new"
	assert.Equal(t, w.Revisions.Latest().Service().Spec.Selector, w.plan().Phases[0].Updates[1].Desired.(*corev1.Service).Spec.Selector)
}

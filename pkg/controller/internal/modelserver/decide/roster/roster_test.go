package roster_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/roster"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

type world struct {
	*testing.T
	roster.Input
	made int
}

func newWorld(t *testing.T, pods int) *world {
	t.Helper()
	w := &world{T: t, Input: roster.Input{Agents: map[types.UID]agentapi.Report{}, Now: time.Unix(1e9, 0)}}
	for range pods {
		w.add(v1alpha1.RoleStable)
	}
	w.write()
	return w
}

func (w *world) add(role string) {
	w.made++
	pod := kube.Parse[corev1.Pod](w, fmt.Sprintf(`
metadata: {name: pod-%[1]d, uid: "%[1]d", labels: {%[2]s: %[3]s}, annotations: {a: b}}
spec:
  nodeName: node
  initContainers: [{name: %[4]s, env: [{name: %[5]s, value: '{"proxy": {"port": 9914}}'}]}]
  containers:
    - {name: a, ports: [{name: web, containerPort: 80}], readinessProbe: {httpGet: {path: /health, port: web}, periodSeconds: 2, timeoutSeconds: 1, failureThreshold: 3}}
    - {name: b, readinessProbe: {exec: {command: ["true"]}}}
status: {podIP: "fd00::%[1]d", conditions: [{type: Ready, status: "True"}]}`, w.made, v1alpha1.LabelRole, role, v1alpha1.AgentName, agentapi.EnvConfig))
	pod.CreationTimestamp = metav1.Unix(int64(w.made), 0)
	w.Pods, w.Agents[pod.UID] = append(w.Pods, *pod), agentapi.Report{Verdict: &agentapi.Verdict{Ready: true, PeerKey: fmt.Sprintf("%032d", w.made)}}
}

// write stores the settings, and returns how many pods that has changed.
func (w *world) write() (writes int) {
	settings := map[types.UID]agentapi.Settings{}
	for _, pod := range w.Pods {
		if pod.DeletionTimestamp == nil {
			settings[pod.UID] = agentapi.Settings{}
		}
	}
	roster.AddTo(settings, w.Input)
	for _, pod := range w.Pods {
		planned, isPlanned := settings[pod.UID]
		if text, _ := json.Marshal(planned); isPlanned && string(text) != pod.Annotations[v1alpha1.AnnotationProxySettings] {
			pod.Annotations[v1alpha1.AnnotationProxySettings] = string(text)
			writes++
		}
	}
	return writes
}

func (w *world) settings(pod int) (settings agentapi.Settings) {
	require.NoError(w, json.Unmarshal([]byte(w.Pods[pod].Annotations[v1alpha1.AnnotationProxySettings]), &settings))
	return settings
}

func (w *world) members(pod int) (list []string) {
	for _, m := range w.settings(pod).Roster.Members {
		list = append(list, m.Key[31:]+map[bool]string{true: " unready"}[m.Unready])
	}
	return list
}

func TestANewPodCostsThreeWritesAmongAnyNumberAndRestCostsNone(t *testing.T) {
	for _, pods := range []int{2, 10, 100} {
		w := newWorld(t, pods)
		before := w.settings(0).Roster.Version
		w.add(v1alpha1.RoleStable)
		assert.Equal(t, 3, w.write(), pods)
		assert.Greater(t, w.settings(pods).Roster.Version, before)
		w.Now = w.Now.Add(time.Hour)
		assert.Zero(t, w.write())
		clear(w.Agents)
		assert.Zero(t, w.write(), "while the agents have not answered")
	}
}

func TestARollingUpdateCostsAFewWritesForEachPod(t *testing.T) {
	const pods = 40
	w, writes := newWorld(t, pods), 0
	for old := pods - 1; old >= 0; old-- {
		w.add(v1alpha1.RoleStable)
		writes += w.write()
		w.Pods[old].DeletionTimestamp = &metav1.Time{Time: w.Now}
		writes += w.write()
		w.Pods = slices.Delete(w.Pods, old, old+1)
		writes += w.write()
	}
	assert.LessOrEqual(t, writes, 7*pods)
	assert.Len(t, w.members(0), pods)
}

func TestWhoIsAMember(t *testing.T) {
	w := newWorld(t, 3)
	assert.Equal(t, "[fd00::1]:9914", w.settings(0).Roster.Members[0].Address)
	assert.Equal(t, []agentapi.Probe{{Port: 80, Path: "/health", Period: 2 * time.Second, Timeout: time.Second, FailureThreshold: 3}}, w.settings(0).Probes)
	for _, role := range []string{v1alpha1.RoleCanary, v1alpha1.RoleCanary, v1alpha1.RoleStable, v1alpha1.RoleStable} {
		w.add(role)
	}
	w.Agents["1"].Verdict.Ready, w.Pods[5].Status.Conditions, w.Agents["7"].Verdict.PeerKey = false, nil, ""
	w.write()
	assert.Equal(t, []string{"2", "3", "1 unready"}, w.members(1), "not a pod that was never ready, nor one that does not balance")
	assert.Equal(t, []string{"4", "5"}, w.members(3))
	assert.Empty(t, w.members(5))
}

func TestAStartingPodJoinsEarlyOnlyIfItsAgentCanTellWhenItIsReady(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*corev1.Pod)
		joins  bool
	}{
		"an HTTP probe":     {func(*corev1.Pod) {}, true},
		"the same at start": {func(p *corev1.Pod) { p.Spec.Containers[0].StartupProbe = p.Spec.Containers[0].ReadinessProbe }, true},
		"another at start":  {func(p *corev1.Pod) { p.Spec.Containers[0].StartupProbe = p.Spec.Containers[1].ReadinessProbe }, false},
		"a delay":           {func(p *corev1.Pod) { p.Spec.Containers[0].ReadinessProbe.InitialDelaySeconds = 60 }, false},
		"a command":         {func(p *corev1.Pod) { p.Status.ContainerStatuses[1].Ready = false }, false},
		"a readiness gate":  {func(p *corev1.Pod) { p.Spec.ReadinessGates = make([]corev1.PodReadinessGate, 1) }, false},
		"a restart":         {func(p *corev1.Pod) { p.Status.ContainerStatuses[0].RestartCount = 1 }, false},
		"a lost node":       {func(p *corev1.Pod) { p.Status.ContainerStatuses[0].Ready = true }, false},
	} {
		w := newWorld(t, 2)
		w.add(v1alpha1.RoleStable)
		w.Pods[2].Status.Conditions, w.Pods[2].Status.ContainerStatuses = nil, []corev1.ContainerStatus{{Name: "a"}, {Name: "b", Ready: true}}
		c.change(&w.Pods[2])
		w.write()
		assert.Equal(t, c.joins, slices.ContainsFunc(w.settings(0).Roster.Members, func(m agentapi.Member) bool { return m.AwaitsProbes && m.Unready }), name)
	}
}

func TestAnOlderPodThatJoinsOrReturnsDoesNotDisplaceTheCoordinator(t *testing.T) {
	w := newWorld(t, 3)
	w.add(v1alpha1.RoleStable)
	w.Pods[3].CreationTimestamp = metav1.Unix(0, 0)
	w.write()
	assert.Equal(t, []string{"1", "2", "3", "4"}, w.members(0))
	for _, ready := range []bool{false, true} {
		w.Agents["1"].Verdict.Ready = ready
		w.write()
	}
	assert.Equal(t, []string{"2", "3", "4", "1"}, w.members(1))
}

func TestALonePodAndAServiceWithAffinityHaveNoRoster(t *testing.T) {
	w := newWorld(t, 2)
	w.Objects = manifest.Set{&corev1.Service{Spec: corev1.ServiceSpec{SessionAffinity: corev1.ServiceAffinityClientIP}}}
	assert.Equal(t, 2, w.write())
	assert.Zero(t, w.settings(0))
	assert.Zero(t, newWorld(t, 1).settings(0))
}

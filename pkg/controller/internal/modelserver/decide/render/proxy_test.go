package render_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

const proxied = "proxy: {enabled: true, drainTimeout: 10m}"

func TestTheProxyTakesOnePortAndTheGateTheOthers(t *testing.T) {
	const pod = "containers: [{name: a, " + mounted + ", ports: [{containerPort: 8000, name: http}, {containerPort: 8001, name: grpc}]}]"
	for more, want := range map[string]string{
		proxied:                                        "8000>a:9914 8001>a:8001",
		"proxy: {enabled: true, port: grpc}":           "8000>a:8000 8001>a:9914",
		`proxy: {enabled: true, port: "8001"}`:         "8000>a:8000 8001>a:9914",
		"proxy: {enabled: true, port: 8001}, " + gated: "8000>a:9915 8001>a:9914",
	} {
		assert.Equal(t, want, mustRender(t, pod, more).routes(), more)
	}
}

func TestTheProxyIsRefusedForAPortThatItCannotRead(t *testing.T) {
	const pod = "containers: [{name: a, ports: [{containerPort: 53, name: dns, protocol: UDP}, {containerPort: 443, name: https}]}]"
	for more, want := range map[string]string{
		"proxy: {enabled: true}":             "which is UDP",
		"proxy: {enabled: true, port: 443}":  "which carries TLS",
		"proxy: {enabled: true, port: http}": `spec.proxy.port is "http", but the Service's ports are 53 (dns), 443 (https)`,
		"proxy: {enabled: true}, service: {ports: [{port: 1, targetPort: 2, appProtocol: HTTPS}]}":   "which carries TLS",
		"proxy: {enabled: true}, service: {ports: [{port: 1, targetPort: 2}]}, agent: {port: 65535}": "leaves no port after it",
	} {
		invalid := render.Render(render.Input{Server: server(t, pod, more)}).Invalid
		require.Len(t, invalid, 1, more)
		assert.Contains(t, invalid[0].Message, want)
	}
}

func TestAPodDrainsUnlessItsServerHasAHookOfItsOwn(t *testing.T) {
	r := mustRender(t, "terminationGracePeriodSeconds: 7, containers: [{name: a, livenessProbe: {tcpSocket: {}}}, {name: b}]", proxied)
	assert.EqualValues(t, 607, *r.pod.TerminationGracePeriodSeconds)
	assert.EqualValues(t, 7, *r.pod.Containers[0].LivenessProbe.TerminationGracePeriodSeconds)
	assert.EqualValues(t, 7, podstate.OwnGracePeriod(r.pod))
	for _, c := range r.pod.Containers {
		assert.Equal(t, agentapi.PathDrain, c.Lifecycle.PreStop.HTTPGet.Path)
	}

	for _, hook := range []string{"httpGet: {port: 80}", "exec: {command: [sh, -c, 'flush; sleep 9']}", "exec: {command: [sleep, '9', '9']}"} {
		r = mustRender(t, "containers: [{name: a, lifecycle: {preStop: {"+hook+"}}}]", proxied)
		assert.Nil(t, r.pod.TerminationGracePeriodSeconds)
		assertYAML(t, "{"+hook+"}", r.pod.Containers[0].Lifecycle.PreStop)
		assert.Zero(t, r.config(t).Proxy.DrainTimeout)
	}
}

func TestAStopDelayOrAHookThatOnlySleepsDelaysTheDrain(t *testing.T) {
	for _, c := range []struct {
		hook, stopDelay string
		want            time.Duration
	}{
		{"null", "30s", 30 * time.Second},
		{"{sleep: {seconds: 30}}", "5s", 30 * time.Second},
		{"{sleep: {seconds: 9}}", "20s", 20 * time.Second},
		{"{exec: {command: [/bin/sleep, '15']}}", "5s", 15 * time.Second},
		{"{exec: {command: [/bin/sh, -c, 'sleep 15s']}}", "5s", 15 * time.Second},
	} {
		r := mustRender(t, "containers: [{name: a, lifecycle: {preStop: "+c.hook+"}}]", "proxy: {drainTimeout: 1m, stopDelay: "+c.stopDelay+"}")
		assert.Equal(t, c.want, r.config(t).Proxy.StopDelay, c)
		assert.Equal(t, time.Minute+c.want-agentapi.StopDelay, r.config(t).Proxy.DrainTimeout, c)
		assert.EqualValues(t, corev1.DefaultTerminationGracePeriodSeconds, podstate.OwnGracePeriod(r.pod), c)
		assert.Equal(t, agentapi.PathDrain, r.pod.Containers[0].Lifecycle.PreStop.HTTPGet.Path, c)
	}
}

func TestTheActivatorHasTheServersLabelsAndPortsButNeitherItsNodesNorItsGPU(t *testing.T) {
	const pod = `nodeSelector: {gpu: h100}, tolerations: [{key: nvidia.com/gpu}, {key: team}],
		containers: [{name: a, ports: [{containerPort: 8000, name: http}], resources: {limits: {nvidia.com/gpu: 1, cpu: 8, memory: 8Gi}}}],
		affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: llm}}}]}}`
	s := server(t, pod, "proxy: {enabled: true, drainTimeout: 1m, activator: {enabled: true, timeout: 2m, maxWaiting: 1000}}")
	s.Spec.Template.Labels, s.Spec.Template.Annotations = map[string]string{"app": "llm"}, map[string]string{"linkerd.io/inject": "enabled", "k8s.v1.cni.cncf.io/networks": "rdma"}
	r := renderInput(t, render.Input{Server: s, AgentImage: "agent:1"})
	objects := render.Activator(workload.Of(r.Deployment), r.service)
	template, direct := *workload.In(objects)[0].Template, objects.Services()[0]
	byNumber := r.service.DeepCopy()
	byNumber.Spec.Ports[0].TargetPort = intstr.FromInt32(r.config(t).Proxy.Port)
	assert.Equal(t, objects, render.Activator(workload.Of(r.Deployment), byNumber), "a Service in the middle of a rename gives the same")

	selects := func(selector map[string]string, pod corev1.PodTemplateSpec) bool {
		return labels.SelectorFromSet(selector).Matches(labels.Set(pod.Labels))
	}
	canary := *workload.In(render.Canary(workload.List{workload.Of(r.Deployment)}, r.service, 2, nil))[0].Template
	for i, pod := range []corev1.PodTemplateSpec{r.Spec.Template, template, canary} {
		assert.Equal(t, "llm", pod.Labels["app"])
		assert.Equal(t, []bool{i < 2, i < 1}, []bool{selects(r.service.Spec.Selector, pod), selects(direct.Spec.Selector, pod)}, manifest.Role(&pod))
	}
	repelled, err := metav1.LabelSelectorAsSelector(r.pod.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector)
	require.NoError(t, err)
	assert.Equal(t, []bool{true, false}, []bool{repelled.Matches(labels.Set(canary.Labels)), repelled.Matches(labels.Set(template.Labels))})

	assert.Equal(t, "8000>modelkeel-agent:9914", rendered{pod: &template.Spec, service: r.service}.routes())
	assert.Equal(t, map[string]string{"linkerd.io/inject": "enabled"}, template.Annotations)
	assert.Equal(t, []corev1.Toleration{{Key: "team"}}, template.Spec.Tolerations)
	assert.NotContains(t, template.Spec.NodeSelector, "gpu")
	assert.EqualValues(t, 210, *template.Spec.TerminationGracePeriodSeconds)
	resources, err := json.Marshal(template.Spec.Containers[0].Resources)
	require.NoError(t, err)
	assert.JSONEq(t, `{"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"cpu": "2", "memory": "346Mi"}}`, string(resources))

	s.Spec.Proxy.Activator.Enabled = false
	assert.Equal(t, r.Spec.Template, renderInput(t, render.Input{Server: s, AgentImage: "agent:1"}).Spec.Template)
}

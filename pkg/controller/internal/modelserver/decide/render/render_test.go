package render_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

const publicKey = `"-----BEGIN PUBLIC KEY-----\nMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAETL2SKle65GUrrpXsuApEx7sDfP3d\n` +
	`6WZSZ15AUUQmgdNGVpxhALFTTRjWnhjPm5diTv8QqVJmwahThGwIyvfAvQ==\n-----END PUBLIC KEY-----\n"`

// server makes a server from the pod's spec and the other fields of its own, both in YAML's flow style. KEY stands for a signer.
func server(t *testing.T, pod, more string) *v1alpha1.ModelServer {
	t.Helper()
	text := fmt.Sprintf("{metadata: {name: llm, namespace: team}, spec: {template: {spec: {%s}}, %s}}", pod, more)
	return kube.Parse[v1alpha1.ModelServer](t, strings.ReplaceAll(text, "KEY", "signer: {publicKey: "+publicKey+"}"))
}

// The agent is in front of a server unless these say otherwise.
const (
	unproxied = "proxy: {enabled: false}, "
	direct    = unproxied + "continuousValidation: {cutConnections: false}, "
)

type rendered struct {
	*appsv1.Deployment
	pod     *corev1.PodSpec
	service *corev1.Service
}

func renderInput(t *testing.T, in render.Input) rendered {
	t.Helper()
	before := in.Server.DeepCopy()
	out := render.Render(in)
	require.Empty(t, out.Invalid)
	require.Equal(t, before, in.Server, "the server is only read")
	r := rendered{Deployment: manifest.OfType[*appsv1.Deployment](out.Objects())[0]}
	r.pod = &r.Spec.Template.Spec
	if services := out.Objects().Services(); len(services) > 0 {
		r.service = services[0]
	}
	return r
}

func mustRender(t *testing.T, pod, more string) rendered {
	t.Helper()
	return renderInput(t, render.Input{Server: server(t, pod, more), AgentImage: "agent:1"})
}

// routes describes each port of the Service as "port>container:number", resolved as Kubernetes does.
func (r rendered) routes() string {
	var routes []string
	for _, port := range r.service.Spec.Ports {
		route := fmt.Sprintf("%d>nowhere", port.Port)
		for _, c := range slices.Backward(r.pod.Containers) {
			for _, p := range c.Ports {
				if p.Name == port.TargetPort.StrVal && cmp.Or(p.Protocol, "TCP") == port.Protocol {
					route = fmt.Sprintf("%d>%s:%d", port.Port, c.Name, p.ContainerPort)
				}
			}
		}
		routes = append(routes, route)
	}
	return strings.Join(routes, " ")
}

func TestTheServiceReachesEachPortByName(t *testing.T) {
	const two = "containers: [{name: a, ports: [{containerPort: 8000}, {containerPort: 9000, name: metrics}]}, {name: b, ports: [{containerPort: 7000}]}]"
	for _, c := range []struct{ pod, more, want string }{
		{"containers: [{name: a}]", "", "8080>a:8080"},
		{"containers: [{name: a}]", "port: 8000", "8000>a:8000"},
		{"containers: [{name: a}]", "port: 8000, service: {ports: [{port: 80}]}", "80>a:8000"},
		{"containers: [{name: a}]", "service: {ports: [{port: 80, targetPort: 81}]}", "80>a:81"},
		{"containers: [{name: a, ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]}]", "", "53>a:53 53>a:53"},
		{two, "", "8000>a:8000 9000>a:9000"},
		{two, "container: b", "7000>b:7000"},
		{two, "service: {ports: [{name: p, port: 1, targetPort: metrics}, {name: q, port: 2, targetPort: 7000}, {name: r, port: 9000}]}", "1>a:9000 2>b:7000 9000>a:9000"},
		{"containers: [{name: a}], initContainers: [{name: proxy, restartPolicy: Always, ports: [{name: tls, containerPort: 8443}]}]",
			"service: {ports: [{port: 443, targetPort: tls}]}", "443>a:8443"},
	} {
		r := mustRender(t, c.pod, direct+c.more)
		assert.Equal(t, c.want, r.routes(), c)
		for _, port := range r.service.Spec.Ports {
			assert.Empty(t, validation.IsValidPortName(port.TargetPort.StrVal))
			assert.True(t, port.Name != "" || len(r.service.Spec.Ports) == 1)
		}
	}
}

func TestOldAndNewPodsCanDifferInPort(t *testing.T) {
	const more = "service: {ports: [{port: 80}]}"
	before := mustRender(t, "containers: [{name: a, ports: [{containerPort: 8000}]}]", more)
	after := mustRender(t, "containers: [{name: a, ports: [{containerPort: 9000}]}]", more)
	assert.Equal(t, before.service, after.service)
}

func TestAChangeToTheServiceAloneLeavesThePodsAlone(t *testing.T) {
	const pod = "containers: [{name: a, readinessProbe: {grpc: {port: 8000}}, ports: [{containerPort: 8000}, {containerPort: 9000}]}]"
	for _, service := range []string{"type: None", "type: Headless, name: other", "type: NodePort, ports: [{port: 80, targetPort: 9000}]", "labels: {a: b}"} {
		assert.Equal(t, mustRender(t, pod, direct).Deployment, mustRender(t, pod, direct+"service: {"+service+"}").Deployment, service)
	}
	for _, service := range []string{"name: other", "type: NodePort, ports: [{port: 80}]", "labels: {a: b}"} {
		assert.Equal(t, mustRender(t, pod, "").Deployment, mustRender(t, pod, "service: {"+service+"}").Deployment, "with the proxy: "+service)
	}
}

func TestTheAddedSleepLeavesHalfTheGracePeriod(t *testing.T) {
	for grace, want := range map[string]int64{"null": 5, "600": 5, "5": 2, "3": 1, "1": 0, "0": 0} {
		lifecycle := mustRender(t, "containers: [{name: a}], terminationGracePeriodSeconds: "+grace, direct).pod.Containers[0].Lifecycle
		if want == 0 {
			assert.Nil(t, lifecycle, grace)
		} else {
			assert.Equal(t, want, lifecycle.PreStop.Sleep.Seconds, grace)
		}
	}
	containers := mustRender(t,
		"containers: [{name: a, lifecycle: {preStop: {exec: {command: [drain]}}}}, {name: proxy, ports: [{containerPort: 80}]}, {name: logs}]",
		direct+"service: {ports: [{port: 80}]}").pod.Containers
	assert.Nil(t, containers[0].Lifecycle.PreStop.Sleep)
	assert.NotNil(t, containers[1].Lifecycle.PreStop.Sleep)
	assert.Nil(t, containers[2].Lifecycle)
}

func TestATCPProbeIsAddedOnlyForAPortThatTheUserGave(t *testing.T) {
	for _, c := range []struct{ container, more, want string }{
		{"ports: [{containerPort: 8000}]", "", "a"},
		{"", "port: 8080", "a"},
		{"", "", ""},
		{"ports: [{containerPort: 53, protocol: UDP}]", "", ""},
		{"ports: [{containerPort: 8000}], readinessProbe: {exec: {}}", "", ""},
		{"ports: [{containerPort: 8000}]", "service: {type: None}", ""},
	} {
		assert.Equal(t, c.want, mustRender(t, "containers: [{name: a, "+c.container+"}]", c.more).Annotations[v1alpha1.AnnotationDefaultProbe], c)
	}
}

func TestThePortIsGuessedOnlyIfTheServiceLeadsToOneThatTheUserNeverGave(t *testing.T) {
	for _, c := range []struct {
		containers, more string
		want             int32
	}{
		{"{name: a}", "", 8080},
		{"{name: a}", "service: {ports: [{port: 80}]}", 8080},
		{"{name: a}", "service: {ports: [{port: 80, targetPort: 8000}]}", 0},
		{"{name: a}", "service: {type: None}", 0},
		{"{name: a}", "port: 8080", 0},
		{"{name: a}", "container: absent", 0},
		{"{name: a, ports: [{containerPort: 8000}]}", "", 0},
		{"{name: a}, {name: proxy, ports: [{containerPort: 8080}]}", "", 0},
	} {
		given := server(t, "containers: ["+c.containers+"]", c.more)
		before := given.DeepCopy()
		assert.Equal(t, c.want, render.GuessedPort(given), c)
		assert.Equal(t, before, given)
	}
}

func TestServiceLinksAreOffUnlessAskedFor(t *testing.T) {
	assert.False(t, *mustRender(t, "containers: [{name: a}]", "").pod.EnableServiceLinks)
	assert.True(t, *mustRender(t, "containers: [{name: a}], enableServiceLinks: true", "").pod.EnableServiceLinks)
}

func TestTheURLLeadsToTheServer(t *testing.T) {
	for service, want := range map[string]string{
		"": "http://llm.team.svc:8000",
		"name: api, ports: [{port: 443, appProtocol: https}]": "https://api.team.svc:443",
		"type: Headless, ports: [{port: 80}]":                 "http://llm.team.svc:8000",
	} {
		r := mustRender(t, "containers: [{name: a, ports: [{containerPort: 8000}]}]", "service: {"+service+"}")
		assert.Equal(t, want, render.URL(r.service, r.pod))
	}
}

func TestEveryFaultOfASpecIsNamed(t *testing.T) {
	const pod = "containers: [{name: a, ports: [{containerPort: 80}], volumeMounts: [{name: m, mountPath: /models}]}]"
	for _, c := range []struct {
		pod, more string
		says      []string
	}{
		{pod, "container: vllm", []string{`spec.container is "vllm", but the template's containers are ["a"]`}},
		{pod, "models: [{path: /models-2, KEY}, {path: /models, signature: /sig/m.sig, signer: {publicKey: nonsense}}]", []string{
			`spec.models[0].path "/models-2" is on no volume of container "a", whose mounts are ["/models"]`,
			`spec.models[1].signature "/sig/m.sig" is on no volume`,
			`spec.models[1].signer.publicKey: not PEM`,
		}},
		{pod, "models: [{path: /models/../etc, KEY}]", []string{"is on no volume"}},
		{pod, "models: [{path: /models, KEY}], agent: {port: 80}", []string{"spec.agent.port is 80"}},
		{pod, "models: [{path: /models, ignorePaths: [" + strings.Repeat("$", 30000) + "], KEY}]", []string{"the limit is 120 KiB"}},
		{pod, "service: {ports: [{port: 80, targetPort: web}]}", []string{`targetPort "web", but no container declares`}},
		{"containers: [{name: a, ports: [{name: http, containerPort: 1}]}, {name: b, ports: [{name: http, containerPort: 2}]}]",
			"container: b", []string{`container "a" has that name for port 1`}},
		{"containers: [{name: modelkeel-agent}]", "", []string{"is reserved"}},
		{"containers: [{name: a, volumeMounts: [{name: m, mountPath: /modelkeel}]}]", "models: [{path: /modelkeel, KEY}]", []string{"would cover the agent's own files"}},
	} {
		out := render.Render(render.Input{Server: server(t, c.pod, c.more)})
		assert.Empty(t, out.Objects())
		require.Len(t, out.Invalid, len(c.says), out.Invalid)
		for i, says := range c.says {
			assert.Equal(t, v1alpha1.ReasonInvalidSpec, out.Invalid[i].Reason)
			assert.Contains(t, out.Invalid[i].Message, says)
		}
	}
	digit := server(t, pod, "")
	digit.Name = "7b"
	assert.Contains(t, render.Render(render.Input{Server: digit}).Invalid[0].Message, "set spec.service.name")
}

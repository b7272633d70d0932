package render_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

func TestAMissingProbePortIsFilledIn(t *testing.T) {
	const probes = "readinessProbe: {httpGet: {}}, livenessProbe: {tcpSocket: {}}, startupProbe: {grpc: {}}"
	pod := mustRender(t, `containers: [{name: server, ports: [{containerPort: 1}], `+probes+`}, {name: own, ports: [{containerPort: 2}], `+probes+`},
		{name: portless, `+probes+`}], initContainers: [{name: native, restartPolicy: Always, ports: [{containerPort: 3}], `+probes+`}]`, direct+"port: 8000").pod
	for i, c := range append(pod.Containers, pod.InitContainers...) {
		want := []int32{8000, 2, 8000, 3}[i]
		assert.Equal(t, []int32{want, want, want}, []int32{c.ReadinessProbe.HTTPGet.Port.IntVal, c.LivenessProbe.TCPSocket.Port.IntVal, c.StartupProbe.GRPC.Port}, c.Name)
	}
	out := render.Render(render.Input{Server: server(t, "containers: [{name: a, livenessProbe: {httpGet: {port: web}}}, {name: b, ports: [{name: web, containerPort: 1}]}]", "")})
	assert.Contains(t, out.Invalid[0].Message, `the livenessProbe of container "a" uses the port "web"`)
}

func TestAPlacementAddsToTheTemplateAndReplacesTheServersResources(t *testing.T) {
	out := render.Render(render.Input{Server: server(t,
		"nodeSelector: {os: linux, gpu: any}, tolerations: [{key: a}], containers: [{name: a, resources: {limits: {cpu: 1}}}]",
		"placements: [{name: big, nodeSelector: {gpu: h100}, tolerations: [{key: b}], resources: {limits: {memory: 1Gi}}}, {name: plain}]")})
	deployments := manifest.OfType[*appsv1.Deployment](out.Objects())
	big, plain := deployments[0].Spec.Template.Spec, deployments[1].Spec.Template.Spec
	assertYAML(t, "[{os: linux, gpu: h100}, [{key: a}, {key: b}], {limits: {memory: 1Gi}}]", []any{big.NodeSelector, big.Tolerations, big.Containers[0].Resources})
	assertYAML(t, "[{os: linux, gpu: any}, [{key: a}], {limits: {cpu: '1'}}]", []any{plain.NodeSelector, plain.Tolerations, plain.Containers[0].Resources})
}

func TestTheAgentProbesAServerWithoutAProbeWhereItHasAProxy(t *testing.T) {
	const pod = "containers: [{name: a, ports: [{containerPort: 8000}]}]"
	assertYAML(t, "{httpGet: {path: /loadedz, port: 9913}}", mustRender(t, pod, "").pod.Containers[0].ReadinessProbe.ProbeHandler)
	assertYAML(t, "{tcpSocket: {port: 8000}}", mustRender(t, pod, direct).pod.Containers[0].ReadinessProbe.ProbeHandler)
}

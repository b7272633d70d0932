package render_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

const gated = oneModel + ", continuousValidation: {cutConnections: true}"

func TestTheGateTakesThePortsNamesAndLeavesTheServiceAsItIs(t *testing.T) {
	const pod = `
		initContainers: [{name: sidecar, restartPolicy: Always, ports: [{containerPort: 6000}]}],
		containers: [{name: a, ` + mounted + `, ports: [{containerPort: 8000, name: http}, {containerPort: 53, protocol: UDP}, {containerPort: 9914}],
			livenessProbe: {tcpSocket: {port: http}}, readinessProbe: {httpGet: {port: http}}, lifecycle: {preStop: {httpGet: {port: http}}}},
		{name: b, ports: [{containerPort: 7000}]}]`
	const service = `, service: {ports: [{name: a, port: 80, targetPort: http}, {name: b, port: 8000}, {name: c, port: 53, protocol: UDP},
		{name: d, port: 7000}, {name: e, port: 6000}]}`
	r := mustRender(t, pod, unproxied+gated+service)
	assert.Equal(t, "80>a:9915 8000>a:9915 53>a:53 7000>b:9916 6000>a:9917", r.routes())
	assert.Equal(t, []agentapi.Gate{{Port: 9915, Target: 8000}, {Port: 9916, Target: 7000}, {Port: 9917, Target: 6000}}, r.config(t).Gates)
	assert.Equal(t, mustRender(t, pod, direct+oneModel+service).service, r.service)

	a := r.pod.Containers[0]
	assert.Equal(t, []int32{8000, 8000, 8000, 8000},
		[]int32{a.Ports[0].ContainerPort, a.LivenessProbe.TCPSocket.Port.IntVal, a.ReadinessProbe.HTTPGet.Port.IntVal, a.Lifecycle.PreStop.HTTPGet.Port.IntVal})
}

func TestTheGateNeedsPortsAfterTheAgents(t *testing.T) {
	out := render.Render(render.Input{Server: server(t, "containers: [{name: a, "+mounted+"}]", unproxied+gated+", agent: {port: 65535}")})
	assert.Contains(t, out.Invalid[0].Message, "leaves no ports after it")
}

func TestAHostPortLeadsThroughTheAgentToo(t *testing.T) {
	r := mustRender(t, "containers: [{name: a, "+mounted+", ports: [{name: http, containerPort: 8000, hostPort: 80}]}]", oneModel)
	assertYAML(t, "[{containerPort: 8000}, {name: http, containerPort: 9914, hostPort: 80, protocol: TCP}]", r.pod.Containers[0].Ports)
}

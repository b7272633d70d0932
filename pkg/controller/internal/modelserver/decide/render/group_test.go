package render_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
)

func TestAWorkerLosesTheProbesThatMayReachItsServer(t *testing.T) {
	const probe = "livenessProbe: {httpGet: {}}"
	out := render.Render(render.Input{AgentImage: "agent:1", Server: server(t,
		"containers: [{name: server, ports: [{containerPort: 8000}], "+probe+"}, {name: auth, ports: [{name: http, containerPort: 8443}], "+probe+"}, "+
			"{name: logs, ports: [{containerPort: 2020}], "+probe+"}]",
		"group: {size: 2, worker: {args: [--headless]}}, service: {ports: [{port: 80, targetPort: http}]}")})
	require.Empty(t, out.Invalid)
	for i, worker := range out.Workloads[0].WorkerTemplate.Spec.Containers {
		assert.Equal(t, worker.Name == "logs", worker.LivenessProbe != nil, worker.Name)
		assert.NotNil(t, out.Workloads[0].Template.Spec.Containers[i].LivenessProbe, worker.Name)
	}
}

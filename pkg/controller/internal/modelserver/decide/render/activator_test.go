package render_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

func activatorOf(t *testing.T, pod, spec string) manifest.Set {
	t.Helper()
	s := server(t, "containers: [{name: a, ports: [{containerPort: 8000}]}], "+pod, "proxy: {enabled: true, activator: {enabled: true}}, "+spec)
	r := renderInput(t, render.Input{Server: s, AgentImage: "agent:1"})
	return render.Activator(workload.Of(r.Deployment), r.service)
}

func TestTheActivatorsServiceHasTheServersSessionAffinity(t *testing.T) {
	assert.Equal(t, corev1.ServiceAffinityClientIP, activatorOf(t, "", "service: {sessionAffinity: ClientIP}").Services()[0].Spec.SessionAffinity)
	assert.Empty(t, activatorOf(t, "", "").Services()[0].Spec.SessionAffinity)
}

// Any other activator keeps its template, so an upgrade does not restart it.
func TestOnlyAnActivatorThatToleratesALostNodeAvoidsTheNodesOfTheServersPods(t *testing.T) {
	for toleration, avoids := range map[string]bool{
		"{operator: Exists}":                                       true,
		"{operator: Exists, effect: NoSchedule}":                   true,
		"{key: node.kubernetes.io/unreachable}":                    true,
		"{key: node.kubernetes.io/not-ready}":                      true,
		"{key: node.kubernetes.io/unreachable, effect: NoExecute}": false,
		"{key: team}": false,
	} {
		template := workload.In(activatorOf(t, "tolerations: ["+toleration+"]", ""))[0].Template
		assert.Equal(t, avoids, template.Spec.Affinity != nil, toleration)
	}
}

package render_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

const plainPod = "containers: [{name: a, ports: [{containerPort: 8000}], " + mounted + "}]"

var (
	both      = render.Switches{Proxy: true, CutConnections: true}
	onlyProxy = render.Switches{Proxy: true}
	onlyCut   = render.Switches{CutConnections: true}
	neither   = render.Switches{}
)

func TestANewServerHasTheAgentInFrontWhereverThatWorks(t *testing.T) {
	for _, c := range []struct {
		pod, more string
		want      render.Switches
	}{
		{plainPod, oneModel, both},
		{plainPod, "", onlyProxy},
		{plainPod, unproxied + oneModel, onlyCut},
		{plainPod, "continuousValidation: {cutConnections: false}, " + oneModel, onlyProxy},
		{plainPod, "service: {type: LoadBalancer}, " + oneModel, both},
		{plainPod, "service: {type: Headless}, " + oneModel, neither},
		{plainPod, "service: {type: None}, " + oneModel, neither},
		{plainPod, "service: {ports: [{port: 443, appProtocol: https}]}, " + oneModel, onlyCut},
		{plainPod, "service: {ports: [{port: 53, targetPort: 53, protocol: UDP}]}", neither},
		{plainPod + ", hostNetwork: true", oneModel, neither},
		{plainPod + ", hostNetwork: true", "proxy: {enabled: true}, " + oneModel, onlyProxy},
	} {
		assert.Equal(t, c.want, render.SwitchesOf(server(t, c.pod, c.more), nil), c)
		r := mustRender(t, c.pod, c.more)
		if c.want != neither {
			assert.Equal(t, c.want, render.Switches{Proxy: r.config(t).Proxy != nil, CutConnections: r.config(t).CutsConnections()}, c)
		}
	}
}

func TestAServerThatRunsWithoutTheProxyKeepsItsPortsUntilItsManifestDecides(t *testing.T) {
	for _, c := range []struct {
		running, more string
		want          render.Switches
	}{
		{direct, "", neither},
		{direct, "continuousValidation: {cutConnections: false}, ", neither},
		{direct, "continuousValidation: {cutConnections: true}, ", onlyCut},
		{direct, "proxy: {enabled: true}, ", both},
		{direct, unproxied, onlyCut},
		{unproxied, "", onlyCut},
		{unproxied, "service: {type: Headless}, ", neither},
		{"", "", both},
	} {
		given := server(t, plainPod, c.more+oneModel)
		got := render.SwitchesOf(given, workload.List{workload.Of(mustRender(t, plainPod, c.running+oneModel).Deployment)})
		assert.Equal(t, c.want, got, c)
		assert.Contains(t, render.PossibleSwitches(given), got, c)
	}
}

func TestANewServerGetsTheProxyOnceItsSpecAllowsOne(t *testing.T) {
	headless := renderInput(t, render.Input{Server: server(t, plainPod, "service: {type: Headless}, "+oneModel), FollowsDefaults: true})
	assert.Equal(t, both, render.SwitchesOf(server(t, plainPod, oneModel), workload.List{workload.Of(headless.Deployment)}))
}

func TestACanaryIsNotSkippedForLackOfAProxy(t *testing.T) {
	for _, more := range []string{"rollout: {canary: {steps: [{weight: 10}]}}", "proxy: {activator: {enabled: true}}"} {
		invalid := render.Render(render.Input{Server: neither.Set(server(t, plainPod, more))}).Invalid
		require.Len(t, invalid, 1, more)
		assert.Contains(t, invalid[0].Message, "set spec.proxy.enabled to true")
	}
}

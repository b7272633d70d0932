package render_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
)

func TestTheProxysResourcesFollowTheServers(t *testing.T) {
	for containers, want := range map[string]string{
		"{name: a}": "requests: {cpu: 10m, memory: 32Mi}",
		"{name: a, resources: {requests: {cpu: 16}, limits: {memory: 80Gi}}}":                        "requests: {cpu: 250m, memory: 32Mi}, limits: {memory: 512Mi}",
		"{name: a, resources: {requests: {cpu: 200m}}}, {name: b, resources: {limits: {cpu: 300m}}}": "requests: {cpu: 100m, memory: 32Mi}",
		"{name: a, resources: {limits: {cpu: 20m}}}, {name: b, resources: {requests: {cpu: 8}}}":     "requests: {cpu: 20m, memory: 32Mi}, limits: {cpu: 20m}",
		"{name: a, resources: {limits: {memory: 300Mi}}}":                                            "requests: {cpu: 10m, memory: 32Mi}, limits: {memory: 300Mi}",
		"{name: a, resources: {limits: {cpu: 8, memory: 8Gi}}}":                                      "requests: {cpu: 500m, memory: 512Mi}, limits: {cpu: 500m, memory: 512Mi}",
		"{name: a, resources: {limits: {cpu: 100m, memory: 64Mi}}}":                                  "requests: {cpu: 100m, memory: 128Mi}, limits: {cpu: 100m, memory: 128Mi}",
	} {
		assertYAML(t, "{"+want+"}", mustRender(t, "containers: ["+containers+"]", "container: a").agent().Resources, containers)
	}
}

func TestAProxyOfTheFirstReleaseKeepsItsResources(t *testing.T) {
	const pod, proxied = "containers: [{name: a, resources: {limits: {memory: 300Mi}, requests: {cpu: 2}}}]", "proxy: {enabled: true}"
	const releasedHash = "4fc41d39c54250c0"
	running := mustRender(t, pod, proxied)
	running.Spec.Template.Annotations[v1alpha1.AnnotationTemplateHash] = releasedHash
	config := &running.pod.InitContainers[0].Env[0]
	config.Value = strings.Replace(config.Value, `"version":2,`, "", 1)

	kept := renderInput(t, render.Input{Server: server(t, pod, proxied), AgentImage: "agent:2", Running: []*appsv1.Deployment{running.Deployment}})
	assert.Equal(t, releasedHash, kept.Spec.Template.Annotations[v1alpha1.AnnotationTemplateHash])
	assertYAML(t, "{requests: {cpu: 10m, memory: 32Mi}, limits: {memory: 512Mi}}", kept.agent().Resources)
}

package render_test

import (
	"testing"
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

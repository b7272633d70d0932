package render_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

const (
	mounted  = "volumeMounts: [{name: m, mountPath: /models}]"
	oneModel = "models: [{path: /models/llm, KEY}]"
)

func (r rendered) agent() corev1.Container { return r.pod.InitContainers[len(r.pod.InitContainers)-1] }

func (r rendered) config(t *testing.T) (config agentapi.Config) {
	t.Helper()
	for _, v := range r.agent().Env {
		if v.Name == agentapi.EnvConfig {
			assert.NotContains(t, v.Value, "$", "the kubelet would expand it")
			require.NoError(t, json.Unmarshal([]byte(v.Value), &config))
		}
	}
	return config
}

func assertYAML(t *testing.T, want string, got any, context ...any) {
	t.Helper()
	text, err := yaml.Marshal(got)
	require.NoError(t, err)
	assert.YAMLEq(t, want, string(text), context...)
}

func TestTheAgentComesLastOnAFreePortWithTheSettings(t *testing.T) {
	assert.Empty(t, mustRender(t, "containers: [{name: a}]", direct).pod.InitContainers)

	r := mustRender(t, "initContainers: [{name: download}], containers: [{name: a, ports: [{containerPort: 9913}], "+mounted+"}]",
		unproxied+`port: 9914, models: [{path: "/models/$(HOME)/", KEY}], continuousValidation: {cutConnections: false, interval: 90s, watch: false, failureThreshold: 0, recovery: Resume}`)
	assert.Equal(t, "download", r.pod.InitContainers[0].Name)
	assert.Equal(t, v1alpha1.AgentName, r.agent().Name)
	config := r.config(t)
	assert.Equal(t, "/models/$(HOME)", config.Models[0].Path)
	config.Models, config.Mounts = nil, nil
	assert.Equal(t, agentapi.Config{Version: agentapi.Version2, Port: 9915, StateDir: "/modelkeel/state", Continuous: true, Interval: 90 * time.Second}, config)
}

func TestTheAgentGetsTheMountsAtAboveAndBelowReadOnly(t *testing.T) {
	r := mustRender(t, `volumes: [{name: sig, configMap: {name: sig}}], containers: [{name: a,
		env: [{name: TOKEN, value: secret}, {name: A, value: a}, {name: DIR, value: $(A)}], envFrom: [{secretRef: {name: all}}],
		volumeMounts: [
			{name: above, mountPath: /data/, mountPropagation: Bidirectional},
			{name: at, mountPath: /data/llm, subPathExpr: $(DIR), readOnly: true},
			{name: below, mountPath: /data/llm/lora, subPath: v2},
			{name: aside, mountPath: /data/llm2},
			{name: sig, mountPath: /sig},
			{name: shm, mountPath: /dev/shm}]}]`,
		direct+"models: [{path: /data/llm, signature: /sig/llm.sig, KEY}]")
	assertYAML(t, `
- {name: above, mountPath: /data/, readOnly: true, mountPropagation: HostToContainer}
- {name: at, mountPath: /data/llm, readOnly: true, subPathExpr: $(DIR)}
- {name: below, mountPath: /data/llm/lora, readOnly: true, subPath: v2}
- {name: sig, mountPath: /sig, readOnly: true}
- {name: at, mountPath: /modelkeel/volumes/at, readOnly: true}
- {name: below, mountPath: /modelkeel/volumes/below, readOnly: true}
- {name: modelkeel-state, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
- {name: modelkeel-state, mountPath: /modelkeel/state}`, r.agent().VolumeMounts)
	assert.Equal(t, agentapi.Mounts{
		{Path: "/data", Writable: true},
		{Path: "/data/llm", VolumeRoot: "/modelkeel/volumes/at", SubPathEnv: "MODELKEEL_SUBPATH_1"},
		{Path: "/data/llm/lora", Writable: true, VolumeRoot: "/modelkeel/volumes/below", SubPath: "v2"},
		{Path: "/sig", Projected: true}, {Path: "/data/llm2", Hidden: true},
	}, r.config(t).Mounts)
	assertYAML(t, "[{name: A, value: a}, {name: DIR, value: $(A)}, {name: MODELKEEL_SUBPATH_1, value: $(DIR)}]", r.agent().Env[:len(r.agent().Env)-3])
	assert.Empty(t, r.agent().EnvFrom)
}

func TestTheAgentHasALimitOnlyWhereTheServerDoes(t *testing.T) {
	for _, c := range []struct{ server, agent, want string }{
		{"", "", "requests: {cpu: 10m, memory: 32Mi}"},
		{"limits: {memory: 80Gi, nvidia.com/gpu: 1}", "", "requests: {cpu: 10m, memory: 32Mi}, limits: {memory: 256Mi}"},
		{"limits: {cpu: 1}", "", "requests: {cpu: 10m, memory: 32Mi}, limits: {cpu: '1'}"},
		{"limits: {cpu: 8, memory: 8Gi}", "", "requests: {cpu: 500m, memory: 128Mi}, limits: {cpu: 500m, memory: 128Mi}"},
		{"limits: {cpu: 8, memory: 8Gi}, requests: {cpu: 1}", "", "requests: {cpu: 10m, memory: 32Mi}, limits: {cpu: '2', memory: 256Mi}"},
		{"limits: {cpu: 8, memory: 8Gi}", "limits: {cpu: 4}, requests: {memory: 1Gi}", "requests: {cpu: '4', memory: 1Gi}, limits: {cpu: '4', memory: 1Gi}"},
		{"limits: {memory: 8Gi}", "limits: {cpu: 5m}, requests: {memory: 1Gi}", "requests: {cpu: 5m, memory: 1Gi}, limits: {cpu: 5m, memory: 1Gi}"},
	} {
		r := mustRender(t, fmt.Sprintf("containers: [{name: a, resources: {%s}, %s}]", c.server, mounted), direct+oneModel+", agent: {resources: {"+c.agent+"}}")
		assertYAML(t, "{"+c.want+"}", r.agent().Resources, c)
	}
}

func TestTheAgentRunsAsTheServersUser(t *testing.T) {
	const always = "allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}, "
	const seccomp = ", seccompProfile: {type: RuntimeDefault}"
	for _, c := range []struct{ pod, server, agent, want string }{
		{"", "privileged: true", "", "runAsNonRoot: true" + seccomp},
		{"", "runAsUser: 1000, runAsGroup: 5", "", "runAsNonRoot: true, runAsUser: 1000, runAsGroup: 5" + seccomp},
		{"runAsUser: 0" + seccomp, "", "", "runAsNonRoot: false"},
		{"", "runAsUser: 1000", "runAsUser: 0", "runAsNonRoot: false, runAsUser: 0" + seccomp},
	} {
		r := mustRender(t, fmt.Sprintf("securityContext: {%s}, containers: [{name: a, securityContext: {%s}, %s}]", c.pod, c.server, mounted),
			oneModel+", agent: {securityContext: {"+c.agent+"}}")
		assertYAML(t, "{"+always+c.want+"}", r.agent().SecurityContext, c)
	}
}

func TestTheAgentIsProbedByItsOwnProgramAndIsToldItsMemoryLimit(t *testing.T) {
	agent := mustRender(t, "containers: [{name: a, "+mounted+"}]", oneModel+", agent: {port: 7000}").agent()
	assertYAML(t, "{exec: {command: [/modelkeel/bin/agent, --startup-probe, '7000']}}", agent.StartupProbe.ProbeHandler)
	assertYAML(t, "{name: MODELKEEL_MEMORY_LIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: '1'}}}", agent.Env[len(agent.Env)-1])
}

func TestTheAgentIsToldToAllowAnExpiredCertificate(t *testing.T) {
	r := mustRender(t, "containers: [{name: a, "+mounted+"}]", "models: [{path: /models/llm, digest: d, allowExpiredCertificate: true, KEY}]")
	assert.True(t, r.config(t).Models[0].AllowExpiredCertificate)
}

// Pods carry this hash. If it moves, a server whose revisions have been deleted gets new pods after an upgrade.
func TestTheTemplateOfThisReleaseIsPinned(t *testing.T) {
	r := mustRender(t, "containers: [{name: a, image: v1, "+mounted+"}]", oneModel)
	assert.Equal(t, "f0536cf6c049e5a8", r.Spec.Template.Annotations[v1alpha1.AnnotationTemplateHash])
}

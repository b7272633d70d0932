//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func fromYAML(s *kube.Space, text string) *unstructured.Unstructured {
	s.Helper()
	object := &unstructured.Unstructured{}
	require.NoError(s, yaml.Unmarshal([]byte(text), object))
	return object
}

func serverWith(s *kube.Space, name, spec string) *unstructured.Unstructured {
	if !strings.Contains(spec, "template:") {
		spec = "template: {spec: {containers: [{name: a, image: a}]}}, " + spec
	}
	return fromYAML(s, fmt.Sprintf("{apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, metadata: {name: %s}, spec: {%s}}", name, spec))
}

// chainOf lists placements from p0 on, each the fallback for the one before, with the last one first. p0 gets a field.
func chainOf(length int, field string) string {
	list := "{name: p0, " + field + "}"
	for i := 1; i < length; i++ {
		list = fmt.Sprintf("{name: p%d, fallbackFor: p%d}, %s", i, i-1, list)
	}
	return list
}

func TestTheAPIServerRefusesABadSpecAndNamesTheField(t *testing.T) {
	s := newSpace(t)
	const signed, canary = "models: [{signer: {publicKey: k}, ", "proxy: {enabled: true}, rollout: {canary: {"
	for spec, field := range map[string]string{
		"continuousValidation: {failureThreshold: -1}":                                  "spec.continuousValidation.failureThreshold",
		"continuousValidation: {interval: 999ms}":                                       `spec.continuousValidation.interval: Invalid value`,
		"continuousValidation: {interval: 1d}":                                          "spec.continuousValidation.interval",
		"continuousValidation: {recovery: Restart}":                                     "spec.continuousValidation.recovery",
		"models: [{path: /m}]":                                                          "spec.models[0]: Invalid value: \"object\": needs a signer",
		"models: [{path: /m, signer: {}}]":                                              "needs exactly one of name, publicKey",
		"models: [{path: /m, signer: {publicKey: k, name: a}}]":                         "needs exactly one of name, publicKey",
		"models: [{path: /m, signer: {name: ../n}}]":                                    "spec.models[0].signer.name",
		"models: [{path: /m, signer: {keyless: {identity: a, trustedRoot: r}}}]":        "keyless.issuer: Required",
		"models: [{path: /m, signer: {keyless: {issuer: i, trustedRoot: r}}}]":          "exactly one of identity and identityRegexp",
		"continuousValidation: {cutConnections: true}, service: {type: Headless}":       "would bypass the agent",
		"continuousValidation: {cutConnections: true}, service: {type: None}":           "would bypass the agent",
		signed + "path: models/llm}]":                                                   "spec.models[0].path",
		signed + "path: /m, allowExpiredCertificate: true}]":                            "spec.models[0].allowExpiredCertificate: Invalid value",
		signed + "path: /m, digest: abc}]":                                              "spec.models[0].digest",
		signed + "path: /m, ignorePaths: [ok, /m/logs]}]":                               "spec.models[0].ignorePaths[1]",
		signed + "path: /m, ignorePaths: [a/../..]}]":                                   "spec.models[0].ignorePaths[0]",
		signed + "path: /m, ignorePaths: [./]}]":                                        "spec.models[0].ignorePaths[0]",
		signed + `path: /m, ignorePaths: [""]}]`:                                        "spec.models[0].ignorePaths[0]",
		"proxy: {enabled: true}, service: {type: Headless}":                             "would bypass the proxy",
		"proxy: {enabled: true}, service: {type: None}":                                 "would bypass the proxy",
		"proxy: {activator: {enabled: true}}, service: {type: None}":                    "needs proxy.enabled",
		"proxy: {stopDelay: 0s}":                                                        "spec.proxy.stopDelay",
		"proxy: {enabled: false, activator: {enabled: true}}":                           "needs proxy.enabled",
		"proxy: {enabled: true, ignorePaths: [/v1/*]}":                                  "spec.proxy.ignorePaths[0]",
		"proxy: {enabled: false}, rollout: {canary: {steps: [{weight: 10}]}}":           "needs proxy.enabled",
		canary + "steps: []}}":                                                          "spec.rollout.canary.steps",
		canary + "steps: [{weight: 101}]}}":                                             "spec.rollout.canary.steps[0].weight",
		canary + "steps: [{weight: -1}]}}":                                              "spec.rollout.canary.steps[0].weight",
		canary + "steps: [{weight: 1}], checks: [{name: a, path: '@example.com/'}]}}":   "spec.rollout.canary.checks[0].path",
		canary + "steps: [{weight: 1}], analysis: {maxLatencyRatio: 0.5}}}":             "must be 1 or more",
		"placements: [{name: a}, {name: b, fallbackFor: c}]":                            `the placement "b" falls back for "c", which is not among the placements`,
		"placements: [{name: a, fallbackFor: a}]":                                       "in a circle",
		"placements: [{name: a}, {name: b, fallbackFor: c}, {name: c, fallbackFor: b}]": "in a circle",
		"placements: [" + chainOf(16, "fallbackFor: p15") + "]":                         "in a circle",
		"placements: [{name: a}, {name: b, fallbackFor: a}, {name: c, fallbackFor: a}]": "only one fallback",
		"placements: [{name: a}, {name: b, fallbackFor: a, weight: 1}]":                 "spec.placements[1].weight",
		"placements: [{name: a, fallbackAfter: 1m}]":                                    "needs fallbackFor",
		"placements: [{name: a}, {name: b, fallbackFor: a, fallbackAfter: 1d}]":         "spec.placements[1].fallbackAfter",
		"group: {size: 1}": "spec.group.size",
		"group: {}":        "spec.group.size: Required",
		"group: {size: 2, worker: {livenessProbe: {}}}":                        "needs exactly one of httpGet",
		"group: {size: 2}, proxy: {enabled: false}":                            "needs proxy.enabled",
		"group: {size: 2}, service: {type: Headless}":                          "needs proxy.enabled",
		"group: {size: 2}, strategy: {type: Recreate}":                         "no strategy Recreate",
		"group: {size: 2}, minReadySeconds: 1":                                 "no minReadySeconds",
		"group: {size: 2}, rollout: {canary: {steps: [{weight: 1}]}}":          "cannot have a canary",
		"group: {size: 2}, placements: [{name: a}, {name: b, fallbackFor: a}]": "cannot have a fallback",
		"placements: [{name: a, args: []}]":                                    "spec.placements[0].args",
		"placements: [{name: a, env: [{name: A}, {name: A}]}]":                 "spec.placements[0].env[1]",
		"replicas: -1":         "spec.replicas",
		"replicas: 2147483648": "spec.replicas",
		"template: {spec: {containers: [{name: a, ports: [{containerPort: 80.00000000001}]}]}}":         "spec",
		"template: {spec: {containers: [{name: a, livenessProbe: {httpGet: {port: 80.00000000001}}}]}}": "whole number",
		"template: {spec: {containers: [{name: a}], tolerations: [{tolerationSeconds: 1.0000000001}]}}": "spec",
		"port: 65536":           "spec.port",
		"minReadySeconds: 1800": "spec.progressDeadlineSeconds",
		"strategy: {type: Recreate, rollingUpdate: {}}":                                                  "spec.strategy.rollingUpdate",
		"service: {name: llama-3.1}":                                                                     "spec.service.name",
		"service: {ports: [{port: 1}, {port: 2}]}":                                                       "spec.service.ports",
		"service: {ports: [{port: 1, nodePort: 30001}]}":                                                 "spec.service.ports",
		"template: {spec: {containers: []}}":                                                             "spec.template.spec.containers",
		"template: {metadata: {labels: {modelkeel.dev/server: other}}, spec: {containers: [{name: a}]}}": "spec.template.metadata.labels",
		"template: {spec: {containers: [{name: a}, {name: a}]}}":                                         "spec.template.spec.containers[1]",
		"template: {spec: {containers: [{name: a, resources: {limits: {cpu: '1e-999999999'}}}]}}":        "resources.limits.cpu",
	} {
		assert.ErrorContains(t, s.Client.Create(t.Context(), serverWith(s, "llm", spec), client.DryRunAll), field, spec)
	}
	assert.ErrorContains(t, s.Client.Create(t.Context(), serverWith(s, strings.Repeat("n", 64), ""), client.DryRunAll), "metadata.name")
	assert.NoError(t, s.Client.Create(t.Context(), serverWith(s, "llm", "placements: ["+chainOf(16, "weight: 2")+"]"), client.DryRunAll))
	assert.NoError(t, s.Client.Create(t.Context(), serverWith(s, "llm", signed+"path: /m, ignorePaths: [.cache, ./a/, ..data, a..b]}]"), client.DryRunAll))
	for _, fields := range []string{"allowExpiredCertificate: false", "allowExpiredCertificate: true, digest: 'sha256:" + strings.Repeat("0", 64) + "'"} {
		assert.NoError(t, s.Client.Create(t.Context(), serverWith(s, "llm", signed+"path: /m, "+fields+"}]"), client.DryRunAll))
	}
}

func TestTheSchemaFillsInTheDefaults(t *testing.T) {
	s := newSpace(t)
	server := serverWith(s, "llm", "models: [{path: /m, signer: {publicKey: k}}]")
	require.NoError(t, s.Client.Create(t.Context(), server, client.DryRunAll))
	unstructured.RemoveNestedField(server.Object, "spec", "template")
	got, err := json.Marshal(map[string]any{"spec": server.Object["spec"], "status": server.Object["status"]})
	require.NoError(t, err)
	assert.YAMLEq(t, `
spec:
  replicas: 1
  minReadySeconds: 0
  progressDeadlineSeconds: 1800
  revisionHistoryLimit: 5
  service: {type: ClusterIP}
  models: [{path: /m, signature: model.sig, signer: {publicKey: k}, ignoreUnsignedFiles: false, allowSymlinks: false}]
  continuousValidation: {enabled: true, watch: true, failureThreshold: 1, recovery: Replace}
  proxy: {drainTimeout: 10m, stopDelay: 5s, hangTimeout: 0s, ignorePaths: [/health, /healthz, /ready, /ping, /metrics]}
  rollout: {collisionProtection: Prevent, onFailure: Halt}
status: {observedGeneration: -1}`, string(got))
}

func TestADeploymentConvertsByItsFirstTwoLines(t *testing.T) {
	s := newSpace(t)
	for _, grace := range []int{0, 3, 5} {
		s.Create(fromYAML(s, fmt.Sprintf(`
apiVersion: modelkeel.dev/v1alpha1
kind: ModelServer
metadata: {name: grace-%[1]d, creationTimestamp: null, labels: {app: llm}}
spec:
  replicas: 2
  selector: {matchLabels: {app: llm}}
  strategy: {}
  template:
    metadata: {name: llm, creationTimestamp: null, labels: {app: llm}}
    spec:
      terminationGracePeriodSeconds: %[1]d
      imagePullSecrets: [{name: registry}]
      containers:
        - {name: vllm, image: vllm, resources: {requests: {cpu: 0.5, memory: 1e9}, limits: {nvidia.com/gpu: 1}}}
status: {}`, grace)))
		s.AwaitReady(&v1alpha1.ModelServer{ObjectMeta: kube.Named(fmt.Sprint("grace-", grace))})
	}
}

func TestHeadlessAndOrdinaryServicesNeverChangeIntoEachOther(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	change := func(kind v1alpha1.ServiceType, name string) error {
		return s.TryEdit(server, func() { server.Spec.Service = v1alpha1.Service{Type: kind, Name: name} })
	}
	const advice = "change service.name with it"
	require.ErrorContains(t, change(v1alpha1.ServiceHeadless, ""), advice)
	require.ErrorContains(t, change(v1alpha1.ServiceHeadless, "llm"), advice, "the same name, spelt out")

	require.NoError(t, change(v1alpha1.ServiceHeadless, "pods"))
	s.AwaitReady(server)
	s.AwaitGone(service("llm"))
	require.ErrorContains(t, change(v1alpha1.ServiceClusterIP, "pods"), advice)

	// While a rollout is stuck the old Service stays, so two edits can lead back to it as the other kind.
	setImage(s, server, stuckImage)
	require.NoError(t, change(v1alpha1.ServiceNone, ""))
	require.NoError(t, change(v1alpha1.ServiceClusterIP, "pods"))
	setImage(s, server, "v2")
	s.AwaitBlocked(server, v1alpha1.ReasonObjectCollision, `Service "pods"`, "change service.name")
	s.Delete(service("pods"))
	s.AwaitReady(server)
}

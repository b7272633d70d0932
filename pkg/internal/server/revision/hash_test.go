package revision

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/modelkeel/modelkeel/internal/test/chart"
	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

const minimal = `
spec:
  template: {spec: {containers: [{name: server, image: vllm}]}}
`

func TestTheHashFollowsTheInputsAndNothingElse(t *testing.T) {
	hash := func(more string) string {
		return InputHash(kube.Parse[v1alpha1.ModelServer](t, minimal+more), OtherInputs{})
	}
	// Stored revisions hold this. If it moves, an upgrade restarts every model server.
	assert.Equal(t, "c3db3edad0b4de26", hash(""))

	for _, steering := range []string{
		"  replicas: 7", "  selector: {matchLabels: {a: b}}", "  progressDeadlineSeconds: 5", "  revisionHistoryLimit: 0",
		"  rollout: {collisionProtection: None, onFailure: Rollback}", "  continuousValidation: {interval: 300s, watch: true}",
		"metadata: {labels: {a: b}, annotations: {c: d}}",
		"  rollout: {canary: {steps: [{weight: 10}]}}", "  proxy: {enabled: false, drainTimeout: 1m, ignorePaths: [/a]}",
		"  continuousValidation: {cutConnections: false}", "metadata: {annotations: {modelkeel.dev/refetched-at: now}}",
	} {
		assert.Equal(t, hash(""), hash(steering), steering)
	}
	for _, input := range []string{
		"  minReadySeconds: 1", "  proxy: {enabled: true}", "  service: {type: None}", "  continuousValidation: {failureThreshold: 0}",
		"  continuousValidation: {watch: false}", "metadata: {annotations: {modelkeel.dev/restarted-at: now}}",
	} {
		assert.NotEqual(t, hash(""), hash(input), input)
	}
	const fetched = "  models: [{path: /m, source: {uri: 'hf://o/m'}}]\n"
	for _, input := range []string{"metadata: {annotations: {modelkeel.dev/refetched-at: now}}", "  continuousValidation: {interval: 5m}"} {
		assert.NotEqual(t, hash(fetched), hash(fetched+input), input)
	}
	for _, others := range []OtherInputs{{Snapshots: map[string]string{"a": "b"}}, {Addons: []string{"{}"}}, {AgentImage: "new"}} {
		assert.NotEqual(t, hash(""), InputHash(kube.Parse[v1alpha1.ModelServer](t, minimal), others), others)
	}
}

func TestEveryDefaultOfTheSchemaIsKeptOutOfTheHash(t *testing.T) {
	steering := []string{"spec.replicas", "spec.progressDeadlineSeconds", "spec.revisionHistoryLimit", "spec.rollout.collisionProtection", "spec.rollout.onFailure"}
	var defaults []string
	chart.Walk("", chart.Schema(t, "modelservers"), func(path string, schema *apiextensionsv1.JSONSchemaProps) {
		if schema.Default == nil || !strings.HasPrefix(path, "spec.") || slices.Contains(steering, path) || strings.HasPrefix(path, "spec.rollout.canary.") {
			return
		}
		if path == "spec.proxy.ignorePaths" {
			return // The hash cannot tell an empty list from none, so this default must count. It is as old as the proxy.
		}
		value := string(schema.Default.Raw)
		if duration, err := time.ParseDuration(strings.Trim(value, `"`)); err == nil && schema.Type == "string" {
			text, _ := json.Marshal(duration.String())
			value = string(text)
		}
		if !slices.Contains([]string{"{}", "0", "false", `""`, `"0s"`}, value) {
			defaults = append(defaults, path+"="+value)
		}
	})
	defaults = append(defaults, `spec.continuousValidation.interval="5m0s"`, `spec.placements[].weight=1`) // Stored servers have these, though they are no defaults.
	assert.ElementsMatch(t, defaults, schemaDefaults)
}

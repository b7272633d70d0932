//go:build integration

package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/chart"
	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func serverWithUnits(s *kube.Space, hangTimeout, maxSize string) *unstructured.Unstructured {
	return serverWith(s, "llm", fmt.Sprintf(`replicas: 0, proxy: {hangTimeout: %s},
template: {spec: {containers: [{name: a, image: v1, ports: [{containerPort: 8000}]}], volumes: [{name: v, hostPath: {path: /cache}}]}},
models: [{path: /m, signer: {publicKey: %q}, %s, source: {uri: "hf://a/b", cache: {volume: v, maxSize: %s}}}]`, hangTimeout, model.NewKey(s).Public, pinned, maxSize))
}

func TestTheAPIServerRefusesATimeOrASizeThatCannotBeMeant(t *testing.T) {
	s := newSpace(t)
	create := func(object client.Object) error { return s.Client.Create(t.Context(), object, client.DryRunAll) }
	for _, timeout := range []string{"1ms", "999ms", "0.5s"} {
		assert.ErrorContains(t, create(serverWithUnits(s, timeout, "1Gi")), "must be 0s, for no limit, or at least 1s", timeout)
	}
	for _, size := range []string{"500m", "5u", "5n", "'500'", "'0.5'", "'5e-1'"} {
		assert.ErrorContains(t, create(serverWithUnits(s, "0s", size)), "as in 500M or 500Mi; 500m is half a byte", size)
	}
	for _, size := range []string{"500", "0.5"} {
		assert.ErrorContains(t, create(serverWithUnits(s, "0s", size)), "maxSize in body should be greater than or equal to", size)
	}
	for _, size := range []string{"500M", "500Mi", "1.1Gi", "1181116006400m", "'5e9'", "5000000000", "'5000000000'", "0", "'0'"} {
		assert.NoError(t, create(serverWithUnits(s, "1s", size)), size)
	}
	for _, fields := range []string{
		"load: {metrics: [a], capacityPerReplica: 1, timeout: 5ms}, policy: " + fixedAt(1),
		"policy: {type: Webhook, webhook: {service: {name: a}, timeout: 5ms}}",
	} {
		assert.ErrorContains(t, create(newAutoscaler(s, fields)), "must be at least 10ms", fields)
	}
}

// It changes the CRD, so it does not run in parallel.
func TestAStoredTimeOrSizeThatIsNowRefusedStillGetsAStatusAndEdits(t *testing.T) {
	s := kube.NewSpace(t, admin, nil)
	spec := chart.Schema(t, "modelservers").Properties["spec"].Properties
	current, err := json.Marshal(spec)
	require.NoError(t, err)
	restore := sync.OnceFunc(func() { patchSchema(t, fmt.Sprintf(`{"op": "replace", "path": %q, "value": %s}`, specSchema, current)) })
	t.Cleanup(restore)
	patchSchema(t, fmt.Sprintf(`{"op": "remove", "path": "%s/proxy/properties/hangTimeout/x-kubernetes-validations"},
		{"op": "remove", "path": "%[1]s/models/items/properties/source/properties/cache/properties/maxSize/allOf"}`, specSchema))
	s.Await("the older schema", func(c *assert.CollectT) {
		assert.NoError(c, s.Client.Create(t.Context(), serverWithUnits(s, "0.5s", "500m")))
	})
	restore()
	s.Await("the present schema", func(c *assert.CollectT) {
		assert.ErrorContains(c, s.Client.Create(t.Context(), serverWithUnits(s, "0s", "500m"), client.DryRunAll), "half a byte")
	})

	server := &v1alpha1.ModelServer{ObjectMeta: kube.Named("llm")}
	patch := func(text string) error {
		return s.Client.Patch(t.Context(), server, client.RawPatch(types.JSONPatchType, []byte("["+text+"]")))
	}
	require.NoError(t, patch(`{"op": "add", "path": "/spec/models/0/source/insecure", "value": true}`))
	s.AwaitCondition(server, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonScaledToZero)
	s.Scale(server, 1)
	setImage(s, server, "v2")
	s.AwaitReady(server)
	assert.NoError(t, patch(`{"op": "add", "path": "/spec/proxy/hangTimeout", "value": "500ms"}`), "as a client in Go spells it")
	assert.ErrorContains(t, patch(`{"op": "add", "path": "/spec/proxy/hangTimeout", "value": "1ms"}`), "at least 1s")
}

// It changes the CRD, so it does not run in parallel.
func TestAnAutoscalerWithAStoredTimeoutThatIsNowRefusedStillGetsAStatusAndEdits(t *testing.T) {
	s := kube.NewSpace(t, admin, nil)
	setSchema := func(spec map[string]apiextensionsv1.JSONSchemaProps) {
		patch, err := json.Marshal([]map[string]any{{"op": "replace", "path": specSchema, "value": spec}})
		require.NoError(t, err)
		crd := fromYAML(s, "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: autoscalers.modelkeel.dev}}")
		require.NoError(t, admin.Patch(context.WithoutCancel(t.Context()), crd, client.RawPatch(types.JSONPatchType, patch)))
	}
	current := chart.Schema(t, "autoscalers").Properties["spec"]
	older := current.DeepCopy().Properties
	older["load"].Properties["timeout"] = apiextensionsv1.JSONSchemaProps{Type: "string"}
	older["policy"].Properties["webhook"].Properties["timeout"] = apiextensionsv1.JSONSchemaProps{Type: "string"}
	restore := sync.OnceFunc(func() { setSchema(current.Properties) })
	t.Cleanup(restore)
	setSchema(older)
	const fields = "load: {metrics: [a], capacityPerReplica: 1, timeout: 5ms}, policy: {type: Webhook, webhook: {service: {name: a}, timeout: 5ms}}"
	a := newAutoscaler(s, fields)
	s.Await("the older schema", func(c *assert.CollectT) { assert.NoError(c, s.Client.Create(t.Context(), a)) })
	restore()
	s.Await("the present schema", func(c *assert.CollectT) {
		assert.ErrorContains(c, s.Client.Create(t.Context(), newAutoscaler(s, fields), client.DryRunAll), "at least 10ms")
	})

	s.Edit(a, func() { a.Spec.MaxReplicas = 3 })
	require.NoError(t, s.Client.Status().Patch(t.Context(), a, client.RawPatch(types.MergePatchType, []byte(`{"status": {"desiredReplicas": 2}}`))))
	s.AwaitObject(a, func(c *assert.CollectT) { assert.Equal(c, a.Generation, a.Status.ObservedGeneration) })
}

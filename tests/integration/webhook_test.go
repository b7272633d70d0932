//go:build integration

package integration

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
)

// mutateDeployments has a mock webhook on loopback apply a JSON patch to the namespace's Deployments.
func mutateDeployments(s *kube.Space, patch string) {
	s.Helper()
	const rule = "{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}"
	mockWebhook(s, rule, func(*admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
		return &admissionv1.AdmissionResponse{Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(patch)}
	})
}

// mockWebhook answers those of the namespace's requests that match the rule. While answer returns nil, the webhook is down.
func mockWebhook(s *kube.Space, rule string, answer func(*admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse) {
	s.Helper()
	mock := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		assert.NoError(s, json.NewDecoder(r.Body).Decode(&review))
		if review.Response = answer(review.Request); review.Response == nil {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		review.Response.UID = review.Request.UID
		assert.NoError(s, json.NewEncoder(w).Encode(review))
	}))
	s.Cleanup(mock.Close)
	webhook := kube.Parse[registrationv1.MutatingWebhookConfiguration](s, `
metadata: {name: `+s.Namespace+`}
webhooks:
  - name: mock.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: "`+mock.URL+`"}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: `+s.Namespace+`}}
    rules: [`+rule+`]`)
	webhook.Webhooks[0].ClientConfig.CABundle = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mock.Certificate().Raw})
	require.NoError(s, admin.Create(s.Context(), webhook))
	s.Cleanup(func() { assert.NoError(s, admin.Delete(context.WithoutCancel(s.Context()), webhook)) })
}

func TestAMutatingWebhookCausesNoFight(t *testing.T) {
	s := newSpace(t)
	const container = "/spec/template/spec/containers/0"
	mutateDeployments(s, `[{"op": "replace", "path": "`+container+`/image", "value": "mirror/v1"},
		{"op": "replace", "path": "`+container+`/resources/requests/cpu", "value": "1"}]`)
	server := newServer(s)
	mainContainer(server).Resources = *kube.Parse[corev1.ResourceRequirements](t, "requests: {cpu: 300m}")
	s.Await("the webhook", func(c *assert.CollectT) {
		trial := kube.Parse[appsv1.Deployment](t, "{metadata: {name: trial}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}}}}")
		trial.Spec.Template.Spec = *server.Spec.Template.Spec.DeepCopy()
		require.NoError(c, s.Client.Create(t.Context(), trial, client.DryRunAll))
		assert.Equal(c, "mirror/v1", trial.Spec.Template.Spec.Containers[0].Image)
	})
	serve(s, server)
	first := s.Pod(server)
	assert.Equal(t, "mirror/v1", first.Spec.Containers[0].Image)

	s.Scale(server, 2)
	s.AwaitReady(server)
	assert.Contains(t, s.PodNames(server), first.Name)
	assertAtRest(s, server)
}

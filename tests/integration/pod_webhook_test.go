//go:build integration

package integration

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// guardPods is [mockWebhook] for new pods. It returns once the API server calls the webhook.
func guardPods(s *kube.Space, answer func(*admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse) {
	s.Helper()
	var called atomic.Bool
	mockWebhook(s, `{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}`, func(r *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
		called.Store(true)
		return answer(r)
	})
	s.Await("the webhook", func(c *assert.CollectT) {
		trial := &corev1.Pod{ObjectMeta: kube.Named("trial"), Spec: newServer(s).Spec.Template.Spec}
		_ = s.Client.Create(s.Context(), trial, client.DryRunAll) // The webhook may refuse it.
		assert.True(c, called.Load())
	})
}

func TestAPodWebhookThatIsDownCausesNoRollback(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct {
		rollout string
		// passesDryRuns stands for a webhook that is up now and then. Only the ReplicaSet meets its outage.
		passesDryRuns bool
		during, after string
	}{
		"onFailure":               {"onFailure: Rollback", false, v1alpha1.ReasonApplyFailed, v1alpha1.ReasonRolledOut},
		"a canary":                {"canary: {steps: [{weight: 10}]}", false, v1alpha1.ReasonApplyFailed, v1alpha1.ReasonCanaryPaused},
		"only for the ReplicaSet": {"onFailure: Rollback", true, v1alpha1.ReasonInstancesProvisioning, v1alpha1.ReasonRolledOut},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSpace(t)
			server := newServer(s)
			server.Spec.Rollout = *kube.Parse[v1alpha1.Rollout](t, row.rollout)
			serve(s, server)
			var mended atomic.Bool
			guardPods(s, func(r *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
				if mended.Load() || row.passesDryRuns && *r.DryRun {
					return &admissionv1.AdmissionResponse{Allowed: true}
				}
				return nil
			})

			s.Edit(server, func() { mainContainer(server).Image, server.Spec.ProgressDeadlineSeconds = "v2", new(int32(3)) })
			s.Await("the deadline", func(c *assert.CollectT) {
				assert.NoError(c, s.Refresh(server))
				assert.True(c, kube.Condition(server, v1alpha1.ConditionStalled).Status == metav1.ConditionTrue || server.Status.Rollback != nil)
			})
			ageBlockers(s, server, server.Status.Blockers[0].Reason)
			assertAtRest(s, server)
			require.NoError(t, s.Refresh(server))
			require.Nil(t, server.Status.Rollback)
			s.AwaitBlocked(server, row.during, `failed calling webhook "mock.example.com"`)

			mended.Store(true)
			s.AwaitObject(server, func(c *assert.CollectT) {
				assert.Contains(c, []string{row.after, v1alpha1.ReasonRolledBack}, kube.Condition(server, v1alpha1.ConditionReady).Reason)
			})
			assert.Nil(t, server.Status.Rollback)
			assert.EqualValues(t, 2, server.Status.LatestRevision)
		})
	}
}

func TestARevisionWhosePodsAWebhookDeniesIsRolledBack(t *testing.T) {
	s := newSpace(t)
	server := serveWithRollback(s, newServer(s))
	guardPods(s, func(*admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
		return &admissionv1.AdmissionResponse{Result: &metav1.Status{Message: "not this image"}}
	})
	setImage(s, server, "v2")
	ageBlockers(s, server, v1alpha1.ReasonPodRejected)
	s.AwaitBlocked(server, v1alpha1.ReasonRolledBack, "PodRejected", "not this image")
}

//go:build e2e

package karmada

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestASecretThatTheHubLacksOutranksAQuotaAndTiesGoByName(t *testing.T) {
	t.Parallel()
	s := newTeam(t)
	token := s.needToken()
	quota := s.one.refusePods()
	s.Create(s.policy(), s.server)
	const message = `on the hub, Secret "token" does not exist (env TOKEN of container "server")`
	s.one.AwaitBlocked(s.one.copy(), v1alpha1.ReasonSourceNotFound, message)
	s.two.AwaitBlocked(s.two.copy(), v1alpha1.ReasonSourceNotFound, message)
	s.AwaitObject(s.server, func(c *assert.CollectT) {
		assert.Equal(c, []string{"member1 SourceNotFound", "member2 SourceNotFound", "member1 QuotaNotGranted"}, kube.ClusterReasons(s.server))
	})
	s.record("missing-secret")

	t.Log("a Secret that only member1 has is no fault there, so member2's comes before member1's quota")
	own := token.DeepCopy()
	s.one.Create(own)
	s.AwaitBlocked(s.server, v1alpha1.ReasonSourceNotFound, `cluster "member2": `+message)
	s.awaitClusters("member1 0/2 QuotaNotGranted", "member2 0/1 SourceNotFound")

	s.one.Delete(own)
	s.one.Delete(quota)
	s.Create(token)
	s.AwaitReady(s.server)
}

func TestASecretOnItsWayIsNotMissingUntilAMinuteHasPassed(t *testing.T) {
	t.Parallel()
	s := newTeam(t)
	s.Create(s.needToken(), s.policy("propagateDeps: true", "propagateDeps: false"), s.server)
	stop := s.Record(hub, s.server)
	s.AwaitBlocked(s.server, v1alpha1.ReasonReferencedDataNotReady, `Secret "token"`, "on its way from the hub")
	began := s.server.Status.Blockers[0].Since.Time
	assert.NotContains(t, stop(), "Ready=False SourceNotFound")

	s.AwaitBlocked(s.server, v1alpha1.ReasonSourceNotFound, "propagateDeps")
	assert.GreaterOrEqual(t, time.Since(began), 58*time.Second, "the members' waits began within two seconds of each other")
	s.kubectl("apply", "--filename=examples/karmada/propagation-policy.yaml")
	s.AwaitReady(s.server)
}

func TestOutsideTheListedNamespacesMembersReportOnTheirOwn(t *testing.T) {
	t.Parallel()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "unlisted-"}}
	require.NoError(t, hub.Create(t.Context(), namespace))
	s := newTeamIn(t, namespace.Name)
	s.needToken()
	s.Create(s.policy(), s.server)
	s.awaitClusters("member1 0/2 SourceNotFound", "member2 0/1 SourceNotFound")
	assert.Contains(t, kube.Condition(s.server, v1alpha1.ConditionReady).Message, `cluster "member1": Secret "token" does not exist`)
	assert.NotContains(t, s.server.Annotations, v1alpha1.AnnotationHubReferences)
}

//go:build e2e

package karmada

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/repo"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// None of these tests is parallel, since each disturbs a whole cluster.

// must also works in a cleanup.
func (c cluster) must(t *testing.T, program string, args ...string) {
	t.Helper()
	_, err := c.run(context.WithoutCancel(t.Context()), program, args...)
	require.NoError(t, err)
}

func TestAMemberThatIsCutOffNoLongerCounts(t *testing.T) {
	s := newTeam(t)
	s.serve()
	link := func(action string) {
		hub.must(t, "tests/cluster/karmada", "in", "member2", "iptables", "--wait", action, "INPUT", "--in-interface", "hub", "--jump", "DROP")
	}
	func() {
		link("--insert")
		defer link("--delete")
		s.AwaitBlocked(s.server, v1alpha1.ReasonClusterUnreachable, `cluster "member2"`)
		assert.Equal(t, []string{"member1 2/2 RolledOut", "member2 0/1 ClusterUnreachable"}, kube.Clusters(s.server))
		assert.Equal(t, "2/3", s.server.Status.ReplicaSummary)
		assert.Equal(t, metav1.ConditionUnknown, kube.Condition(s.server, v1alpha1.ConditionModelVerified).Status)
		assert.Equal(t, []string{"member1"}, s.server.Status.Models[0].ClusterNames)
		s.record("unreachable")
		models, _ := s.plugin("models")
		assert.Contains(t, models, `the hub does not know what the cluster "member2" serves`)
	}()
	s.AwaitReady(s.server)
}

func TestWithTheHubDownMembersServeAndRevoke(t *testing.T) {
	s := newTeam(t)
	s.serve()
	stopped := filepath.Join(hubDir, "stopped")
	func() {
		require.NoError(t, os.WriteFile(stopped, nil, 0o600))
		defer os.Remove(stopped)
		s.Await("the hub to go down", func(c *assert.CollectT) { assert.Error(c, s.Client.List(t.Context(), &corev1.ConfigMapList{})) })
		s.one.awaitAnswer(model.Answer)
		s.two.awaitAnswer(model.Answer)
		s.two.flipWeights()
		s.two.awaitRefusal()
		s.two.AwaitBlocked(s.two.copy(), v1alpha1.ReasonModelTampered)
		s.one.awaitAnswer(model.Answer)
	}()
	s.AwaitBlocked(s.server, v1alpha1.ReasonModelTampered, `cluster "member2"`)
}

func TestAMemberWithNoChartOrAReleasedOneDoesNotDisturbTheOther(t *testing.T) {
	helm := func(args ...string) {
		member2.must(t, *helmPath, append(args, "--namespace=modelkeel", "--wait", "--timeout=3m")...)
	}
	t.Cleanup(func() { helm("upgrade", "--install", "modelkeel", ".", "--reset-values") })
	repo.ForEachRelease(t, func(t *testing.T, tree string) {
		helm("uninstall", "modelkeel")
		member2.must(t, "kubectl", "delete", "crd,validatingadmissionpolicy,validatingadmissionpolicybinding", "--selector=app.kubernetes.io/name=modelkeel")
		s := newTeam(t)
		s.Create(s.needToken(), s.policy(), s.server)
		s.awaitClusters("member1 2/2 RolledOut", "member2 0/1 ApplyFailed")
		s.AwaitBlocked(s.server, v1alpha1.ReasonApplyFailed, `cluster "member2"`, "install the chart there")
		s.one.awaitAnswer(model.Answer)
		s.record("no-chart")

		helm("install", "modelkeel", tree, "--set-string=image.tag="+filepath.Base(tree))
		s.AwaitReady(s.server)
		s.AwaitCondition(s.server, v1alpha1.ConditionModelVerified, metav1.ConditionTrue, v1alpha1.ReasonVerified)
		s.two.awaitAnswer(model.Answer)
		s.record("released-chart")
		s.two.flipWeights()
		s.AwaitBlocked(s.server, v1alpha1.ReasonModelTampered, `cluster "member2"`)
	})
}

func TestAMissingKubeconfigSecretIsNamedInThePodsStatus(t *testing.T) {
	s := &kube.Space{TB: t, Client: client.NewNamespacedClient(member2, "modelkeel"), Namespace: "modelkeel"}
	t.Cleanup(func() {
		member2.must(t, *helmPath, "upgrade", "modelkeel", ".", "--namespace=modelkeel", "--reset-values")
	})
	member2.must(t, *helmPath, "upgrade", "modelkeel", ".", "--namespace=modelkeel",
		"--set=karmada.hubController.enabled=true", "--set=karmada.hubController.kubeconfigSecret=misspelt")
	s.Await("the hub controller to end", func(c *assert.CollectT) {
		var pods corev1.PodList
		require.NoError(c, s.Client.List(t.Context(), &pods, client.MatchingLabels{"app.kubernetes.io/name": "modelkeel-hub"}))
		require.Len(c, pods.Items, 1)
		require.Len(c, pods.Items[0].Status.ContainerStatuses, 1)
		ended := pods.Items[0].Status.ContainerStatuses[0].LastTerminationState.Terminated
		require.NotNil(c, ended)
		assert.Regexp(c, `^error: the Secret in karmada.hubController.kubeconfigSecret needs .* no such file or directory\n$`, ended.Message)
	})
}

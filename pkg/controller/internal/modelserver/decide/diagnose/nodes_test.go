package diagnose_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/diagnose"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// markedNotReady are a serving pod's conditions once the node lifecycle controller has given up on its node.
const markedNotReady = "[{type: Ready, status: 'False'}, {type: ContainersReady, status: 'True'}]"

// withConditions is input, with the first pod on node2 and not ready. The Deployment still counts that pod.
func withConditions(t *testing.T, conditions string, kinds ...string) diagnose.Input {
	t.Helper()
	in := input(t, kinds...)
	in.Pods[0].Spec.NodeName, in.Pods[0].Status.Conditions = "node2", *kube.Parse[[]corev1.PodCondition](t, conditions)
	return in
}

func TestAPodOnALostNodeIsNeitherReadyNorVerified(t *testing.T) {
	for name, c := range map[string]struct {
		pods                         []string
		summary, available, verified string
	}{
		"its agent still answers": {[]string{"serving"}, "0/1", "F:NodeNotReady", "U:NodeNotReady"},
		"its agent is silent":     {[]string{"unheard"}, "0/1", "F:NodeNotReady", "U:NodeNotReady"},
		"its check fails":         {[]string{"tolerated"}, "0/1", "F:NodeNotReady", "F:ModelTampered"},
		"another pod serves":      {[]string{"unheard", "serving"}, "1/2", "T:StableInstanceFound", "T:Verified"},
	} {
		t.Run(name, func(t *testing.T) {
			result := after(withConditions(t, markedNotReady, c.pods...), time.Hour)
			status := result.Status
			require.Len(t, status.Blockers, 1)
			assert.Contains(t, status.Blockers[0].Message, `node "node2"`)
			assert.Equal(t, []string{"pod-0"}, status.Blockers[0].PodNames)
			assert.Equal(t, []string{"F:NodeNotReady", c.summary, c.available, c.verified},
				[]string{condition(status, "Ready"), status.ReplicaSummary, condition(status, "Available"), condition(status, "ModelVerified")})
			assert.Empty(t, result.Failures, "a lost node is no fault of the revision, and must not roll it back")
		})
	}
}

func TestANodeIsNotBlamedForWhatItsKubeletReports(t *testing.T) {
	for _, conditions := range []string{
		"[{type: Ready, status: 'False', reason: ReadinessGatesNotReady}, {type: ContainersReady, status: 'True'}]",
		"[{type: Ready, status: 'False', reason: ContainersNotReady}, {type: ContainersReady, status: 'False'}]",
	} {
		status, _ := statusOf(withConditions(t, conditions, "serving"))
		assert.NotContains(t, condition(status, "Ready"), "NodeNotReady", conditions)
	}
}

func TestADeletedPodOnALostNodeBlocksOnlyARecreateOfItsRevision(t *testing.T) {
	for _, c := range []struct {
		strategy appsv1.DeploymentStrategyType
		latest   int64
		ready    string
	}{
		{appsv1.RecreateDeploymentStrategyType, 2, "F:NodeNotReady"},
		{appsv1.RecreateDeploymentStrategyType, 1, "F:InstancesProvisioning"},
		{appsv1.RollingUpdateDeploymentStrategyType, 2, "F:InstancesProvisioning"},
	} {
		in := withConditions(t, markedNotReady, "unheard")
		in.Pods[0].DeletionTimestamp, in.LatestRevision = &metav1.Time{Time: now}, c.latest
		in.Latest = workload.List{parseWorkload(t, "spec: {strategy: {type: "+string(c.strategy)+"}}")}
		status, _ := statusOf(in)
		assert.Equal(t, c.ready, condition(status, "Ready"), c)
	}
}

func TestOnlyAnActivatorThatWasReadyOnALostNodeIsReplaced(t *testing.T) {
	in := withConditions(t, markedNotReady, "serving", "serving", "serving", "serving")
	in.Pods, in.Activators = nil, in.Pods
	deleted, neverStarted := in.Activators[1], in.Activators[2]
	deleted.Status, deleted.DeletionTimestamp = in.Activators[0].Status, &metav1.Time{Time: now}
	neverStarted.Spec.NodeName, neverStarted.Status = "node2", corev1.PodStatus{}
	assert.Equal(t, in.Activators[:1], diagnose.Diagnose(in).LostActivators())
}

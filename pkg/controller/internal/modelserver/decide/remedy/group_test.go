package remedy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/remedy"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

func TestAGroupIsReplacedByWhatItsLeaderSaysOrElseByItsPods(t *testing.T) {
	leader := kube.Parse[corev1.Pod](t, `{status: {conditions: [{type: Initialized, status: "True", lastTransitionTime: "2026-01-01T00:00:10Z"}]},
		spec: {initContainers: [{name: modelkeel-agent, env: [{name: MODELKEEL_CONFIG, value: '{"models": [{"inUseLock": "/lock"}]}'}]}]}}`)
	decide := func(workerCreated string, verdict *agentapi.Verdict) remedy.Replacement {
		worker := kube.Parse[corev1.Pod](t, `metadata: {creationTimestamp: "2026-01-01T00:00:`+workerCreated+`Z"}`)
		return remedy.GroupNeedsReplacing(&v1alpha1.ModelServer{}, leader, []*corev1.Pod{leader, worker}, verdict)
	}
	assert.Zero(t, decide("10", nil))
	assert.Contains(t, decide("11", nil).Why, "a worker has been replaced")
	silent := &agentapi.Verdict{Group: agentapi.GroupVerdict{Failed: true, Silent: true}}
	assert.Zero(t, decide("10", silent))
	assert.Contains(t, decide("11", silent).Why, "a worker has been replaced", "the new worker answers only once it has fetched")
	assert.Zero(t, decide("11", &agentapi.Verdict{}), "the agent knows better than the nodes' clocks")
	assert.Equal(t, remedy.Replacement{Why: "revoked", ForModel: true, Urgent: true, Recheck: true},
		decide("00", &agentapi.Verdict{Group: agentapi.GroupVerdict{Message: "revoked", Broken: true, Revoked: true}}))
}

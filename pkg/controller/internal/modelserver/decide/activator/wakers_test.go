package activator_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler/decide"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/activator"
)

func TestWhichPoliciesCanWakeAServer(t *testing.T) {
	const zero, counter = "type: Fixed, fixed: {replicas: 0}", "type: Counter, counter: {bufferSize: 0}"
	for policy, want := range map[string]bool{
		zero: false, counter: true, "type: Webhook, webhook: {}": true,
		"type: Chain, chain: [{type: Schedule, schedule: {policy: {" + zero + "}}}, {" + counter + "}]": true,
		"type: Chain, chain: [{type: Schedule, schedule: {policy: {" + zero + "}}}, {" + zero + "}]":    false,
	} {
		assert.Equal(t, want, activator.CanWake(kube.Parse[v1alpha1.Autoscaler](t, "spec: {policy: {"+policy+"}}")), policy)
	}
}

func TestTheCountDoesNotFallWhileARequestWaits(t *testing.T) {
	spec := kube.Parse[v1alpha1.AutoscalerSpec](t, "{minReplicas: 0, maxReplicas: 5, policy: {type: Fixed, fixed: {replicas: 0}}}")
	for waiting, want := range map[int64]int32{0: 0, 1: 2} {
		outcome := decide.Evaluate(&spec.Policy, decide.Inputs{Current: 2, Waiting: waiting})
		assert.Equal(t, want, decide.Decide(spec, outcome.Answer, 2, nil, time.Time{}).Replicas)
	}
}

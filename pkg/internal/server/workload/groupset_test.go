package workload

import (
	"testing"

	"github.com/stretchr/testify/assert"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
)

func TestGroupsAreNotRolledOutWhileTheSurgeStandsInForTheLast(t *testing.T) {
	for updating, want := range map[string]bool{"True": false, "False": true} {
		set := kube.Parse[lwsv1.LeaderWorkerSet](t, `{spec: {replicas: 2},
			status: {replicas: 2, updatedReplicas: 2, readyReplicas: 2, conditions: [{type: UpdateInProgress, status: "`+updating+`"}]}}`)
		assert.Equal(t, want, Of(set).RolledOut(), updating)
	}
}

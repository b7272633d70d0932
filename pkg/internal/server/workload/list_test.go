package workload

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"
)

func TestCountsFollowTheWeightsWithTiesByName(t *testing.T) {
	assert.Equal(t, map[string]int32{"a": 1, "b": 0}, distribute(1, map[string]int64{"a": 1, "b": 1}))
	assert.Equal(t, map[string]int32{"a": 4, "b": 3, "c": 1, "d": 0}, distribute(8, map[string]int64{"a": 100, "b": 80, "c": 30, "d": 20}))
	assert.Equal(t, map[string]int32{"a": 1 << 30, "b": 1<<30 - 1}, distribute(math.MaxInt32, map[string]int64{"a": 1e6, "b": 1e6}))
	assert.Empty(t, distribute(3, map[string]int64{}))
}

func TestOneMoreReplicaNeverMovesAnother(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		weights := rapid.MapOfN(rapid.StringMatching("[a-f]"), rapid.Int64Range(1, 1e6), 1, 6).Draw(r, "weights")
		replicas := rapid.Int32Range(0, math.MaxInt32-1).Draw(r, "replicas")
		before, total := distribute(replicas, weights), int32(0)
		for name, count := range distribute(replicas+1, weights) {
			assert.GreaterOrEqual(r, count, before[name])
			total += count
		}
		assert.Equal(r, replicas+1, total)
	})
}

func distribute(replicas int32, weights map[string]int64) map[string]int32 {
	var list List
	for placement, weight := range weights {
		list = append(list, &Workload{Placement: placement, Weight: weight})
	}
	return list.Distribute(replicas)
}

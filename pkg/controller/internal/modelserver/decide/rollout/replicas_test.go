package rollout

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"
)

func TestCountsFollowTheWeightsWithTiesByName(t *testing.T) {
	assert.Equal(t, map[string]int32{"a": 1, "b": 0}, Distribute(1, map[string]int64{"a": 1, "b": 1}))
	assert.Equal(t, map[string]int32{"a": 4, "b": 3, "c": 1, "d": 0}, Distribute(8, map[string]int64{"a": 100, "b": 80, "c": 30, "d": 20}))
	assert.Equal(t, map[string]int32{"a": 1 << 30, "b": 1<<30 - 1}, Distribute(math.MaxInt32, map[string]int64{"a": 1e6, "b": 1e6}))
	assert.Empty(t, Distribute(3, map[string]int64{}))
}

func TestOneMoreReplicaNeverMovesAnother(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		weights := rapid.MapOfN(rapid.StringMatching("[a-f]"), rapid.Int64Range(1, 1e6), 1, 6).Draw(r, "weights")
		replicas := rapid.Int32Range(0, math.MaxInt32-1).Draw(r, "replicas")
		before, total := Distribute(replicas, weights), int32(0)
		for name, count := range Distribute(replicas+1, weights) {
			assert.GreaterOrEqual(r, count, before[name])
			total += count
		}
		assert.Equal(r, replicas+1, total)
	})
}

package rollout

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"
)

func TestSharesFollowTheWeightsWithTiesByName(t *testing.T) {
	assert.Equal(t, map[string]int32{"a": 1, "b": 0}, Weights{"a": 1, "b": 1}.Share(1))
	assert.Equal(t, map[string]int32{"a": 4, "b": 3, "c": 1, "d": 0}, Weights{"a": 100, "b": 80, "c": 30, "d": 20}.Share(8))
	assert.Equal(t, map[string]int32{"a": 1 << 30, "b": 1<<30 - 1}, Weights{"a": 1e6, "b": 1e6}.Share(math.MaxInt32))
	assert.Empty(t, Weights{}.Share(3))
}

func TestOneMoreReplicaNeverMovesAnother(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		weights := Weights(rapid.MapOfN(rapid.StringMatching("[a-f]"), rapid.Int64Range(1, 1e6), 1, 6).Draw(r, "weights"))
		replicas := rapid.Int32Range(0, math.MaxInt32-1).Draw(r, "replicas")
		before, total := weights.Share(replicas), int32(0)
		for name, share := range weights.Share(replicas + 1) {
			assert.GreaterOrEqual(r, share, before[name])
			total += share
		}
		assert.Equal(r, replicas+1, total)
	})
}

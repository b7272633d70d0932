package monitor

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// startGated starts with a gate, and has each later reading take so long.
func (r *rig) startGated(reading time.Duration) {
	r.Helper()
	r.config.Gates, r.config.Replace = make([]agentapi.Gate, 1), true
	r.start()
	r.expectGate(0, "open")
	r.slowDown(reading)
}

func TestTrafficWaitsForAFileThatWasReplacedByTheSame(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.startGated(10 * time.Second)
		r.Replace(model.Weights, model.Answer+"\n")
		r.expectGate(10*time.Second, "hold")
		r.expectGate(soon, "release")
		r.expectReady(0)
	})
}

func TestHeldBytesAreNotLetGoBeforeTheGateIsShut(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.startGated(10 * time.Second)
		r.Replace(model.Weights, strings.ToUpper(model.Answer)+"\n")
		r.expectGate(10*time.Second+soon, "hold", "shut", "release")
	})
}

func TestAPodThatIsHeldForTooLongLeavesAndReturnsOnlyIfItPasses(t *testing.T) {
	for content, returns := range map[string]bool{model.Answer + "\n": true, strings.ToUpper(model.Answer) + "\n": false} {
		withRig(t, func(t *testing.T, r *rig) {
			r.startGated(time.Minute)
			r.Replace(model.Weights, content)
			r.expectGate(scanPeriod+maxHold-time.Millisecond, "hold")
			r.expectGate(time.Millisecond, "shut", "release")
			waiting := r.after(0)
			assert.False(t, waiting.Verified() || waiting.NeedsReplacement || waiting.Models[0].Fault != "" || waiting.FailedAt != 0, "%+v", waiting)

			last := r.after(maxHold + soon)
			assert.Equal(t, returns, last.Ready)
			assert.Equal(t, !returns, last.NeedsReplacement)
		})
	}
}

func TestAHashThatHoldsTrafficUsesEveryCore(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.Write(model.Weights, "12345678")
		r.Options.ShardSize = 1
		r.Sign()
		r.startGated(10 * time.Second)
		r.Replace(model.Weights, "12345678")
		r.expectGate(scanPeriod+2*10*time.Second+minRest, "hold", "release") // The rig has four cores.
	})
}

func TestNothingIsHeldForAttributesOrAFullCheckOrWithAnotherThreshold(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.startGated(10 * time.Second)
		require.NoError(t, os.Chmod(r.Path(model.Weights), 0o640))
		r.expectGate(2 * interval)
		assert.Equal(t, 3, r.reads[model.Weights], "it was hashed for the change, and in a full check")
	})
	withRig(t, func(_ *testing.T, r *rig) {
		r.config.FailureThreshold = 2
		r.startGated(10 * time.Second)
		r.Replace(model.Weights, "other")
		r.expectGate(maxHold + soon)
	})
}

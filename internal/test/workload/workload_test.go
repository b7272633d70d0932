package workload_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/internal/test/engine"
	"github.com/modelkeel/modelkeel/internal/test/workload"
)

func TestASeedDecidesTheWorkload(t *testing.T) {
	for _, kind := range workload.Kinds() {
		options := workload.Options{Pods: 2, Seed: 1}
		first, second := kind.New(options), kind.New(options)
		assert.Equal(t, first, second, kind.Name)
	}
}

// One cache of unbounded size gives the least work that any balancer can cause.
func TestWorkloadsKeepMostSlotsBusy(t *testing.T) {
	const pods, seeds = 8, 5
	for _, kind := range workload.Kinds() {
		var busy, offered time.Duration
		var requests int
		for seed := range uint64(seeds) {
			w, cache := kind.New(workload.Options{Pods: pods, Seed: seed}), engine.NewCache(1<<30)
			for _, client := range w.Clients {
				for _, request := range client.Requests {
					prompt := engine.Prompt(request.Messages)
					busy += w.Engine.FirstToken(engine.Tokens(prompt)-cache.Match(engine.Blocks(prompt))) + w.Engine.Rest(request.MaxTokens)
					cache.Add(engine.Blocks(prompt + engine.Reply(request.MaxTokens)))
					requests++
				}
			}
			duration := workload.Duration
			if w.ScaleUp != nil {
				duration = workload.ScaleUpDuration
			}
			offered += duration * time.Duration(pods*w.Engine.Slots)
		}
		t.Logf("%s: %d requests, %.2f", kind.Name, requests/seeds, busy.Seconds()/offered.Seconds())
		assert.InDelta(t, 0.675, busy.Seconds()/offered.Seconds(), 0.075, kind.Name)
		assert.Greater(t, requests/seeds, 300, kind.Name)
	}
}

//go:build integration

package integration

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// After each few steps the server must settle, with no crash of the controller making a difference.
func TestRandomHistoriesOfCapacitySettle(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*histories/2; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s, nodes, server := newFallbackServer(t, 2, 2)
			h := &capacityHistory{history: &history{Space: s, random: rand.New(rand.NewPCG(seed, 0)), server: server}, nodes: nodes}
			h.play()
		})
	}
}

type capacityHistory struct {
	*history
	nodes *scheduler
}

func (h *capacityHistory) play() {
	h.server.Spec.Placements = append(h.server.Spec.Placements, v1alpha1.Placement{Name: "t4", FallbackFor: "l4", FallbackAfter: &metav1.Duration{}})
	h.server.Spec.Strategy = *kube.Parse[appsv1.DeploymentStrategy](h, []string{
		"rollingUpdate: {maxSurge: 1, maxUnavailable: 0}", "rollingUpdate: {maxSurge: 0, maxUnavailable: 1}", "type: Recreate", "{}",
	}[h.random.IntN(4)])
	serve(h.Space, h.server)
	h.injectFaults()
	for range 4 {
		for range 3 {
			h.step()
			h.awaitWrites(1 + h.random.IntN(6))
		}
		h.awaitSettled()
	}
	operator.setHook(h.Space, nil)
	h.nodes.setRoom(h.Context(), "h100", 9)
	h.awaitSettled()
	assertAtRest(h.Space, h.server)
}

func (h *capacityHistory) step() {
	n := h.random.IntN(4)
	steps := []struct {
		name string
		do   func()
	}{
		{"room in h100", func() { h.nodes.setRoom(h.Context(), "h100", n) }},
		{"no room in h100", func() { h.nodes.setRoom(h.Context(), "h100", 0) }},
		{"room in l4", func() { h.nodes.setRoom(h.Context(), "l4", n) }},
		{"scale", func() { h.Scale(h.server, int32(n+1)) }},
		{"image", func() { setImage(h.Space, h.server, fmt.Sprint("v", n)) }},
		{"suspend", func() { suspend(h.Space, h.server, n == 0) }},
		{"crash", func() { h.fuse.Store(int32(1 + n)) }},
	}
	step := steps[h.random.IntN(len(steps))]
	h.Log(step.name, n)
	step.do()
}

// awaitSettled waits until the server is ready with just its replicas, all of the latest revision, and each on the best hardware that has room.
func (h *capacityHistory) awaitSettled() {
	h.AwaitObject(h.server, func(c *assert.CollectT) {
		condition := kube.Condition(h.server, v1alpha1.ConditionReady)
		require.True(c, condition.Status == "True" && condition.ObservedGeneration == h.server.Generation, condition)
		left := map[bool]int{false: int(*h.server.Spec.Replicas)}[h.server.Spec.Suspend]
		ready := map[string]int{}
		for _, pod := range h.Pods(h.server) {
			if placement := pod.Labels[v1alpha1.LabelPlacement]; placement != "" {
				assert.Equal(c, mainContainer(h.server).Image, pod.Spec.Containers[0].Image)
				ready[placement] += map[bool]int{true: 1}[kube.IsReady(&pod)]
			}
		}
		for _, placement := range []string{"h100", "l4", "t4"} {
			assert.Equal(c, min(left, h.nodes.roomIn(placement)), ready[placement], placement)
			left -= ready[placement]
		}
	})
	assertRestsWithin(h.Space, h.server, 30)
}

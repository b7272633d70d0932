//go:build integration

package integration

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

var (
	firstSeed = flag.Uint64("histories.seed", 1, "the seed of the first random history")
	histories = flag.Uint64("histories", 16, "how many random histories to play")
)

// The kinds that a server makes. Each is listed whole, so that a leftover is found.
const (
	kindRevision = "modelkeel.dev/v1alpha1 ModelServerRevision"
	kindBudget   = "policy/v1 PodDisruptionBudget"
)

var ours = client.HasLabels{v1alpha1.LabelServer}

// The histories run side by side, so each also suffers the others' crashes of the controller.
func TestRandomHistoriesConverge(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := &history{Space: newSpace(t), random: rand.New(rand.NewPCG(seed, 0))}
			h.play()
		})
	}
}

type history struct {
	*kube.Space
	random *rand.Rand
	server *v1alpha1.ModelServer
	// fuse counts down the controller's writes; the one that brings it to zero is never made.
	fuse atomic.Int32
}

func (h *history) play() {
	foreign := []client.Object{
		kube.Parse[corev1.Service](h, "{metadata: {name: other, labels: {modelkeel.dev/server: llm}}, spec: {ports: [{port: 80}]}}"),
		kube.Parse[corev1.ConfigMap](h, "metadata: {name: llm-config-foreign, labels: {modelkeel.dev/server: llm}}"),
		kube.Parse[policyv1.PodDisruptionBudget](h, "metadata: {name: other, labels: {modelkeel.dev/server: llm}}"),
	}
	h.Create(foreign...)
	stopWatching := h.watchNumbers()
	operator.setHook(h.Space, func(r *http.Request) int {
		if isWrite(r) && h.fuse.Add(-1) == 0 {
			assert.NoError(h, operator.crash())
			return http.StatusServiceUnavailable
		}
		return 0
	})
	h.server = serve(h.Space, configured(h.Space, "0"))
	for range 14 {
		h.step()
		// Mostly the next step comes in the middle of what this one has set off.
		if h.random.IntN(3) == 0 {
			h.AwaitObject(h.server, func(c *assert.CollectT) { assert.Equal(c, h.server.Generation, h.server.Status.ObservedGeneration) })
		} else {
			h.awaitWrites(1 + h.random.IntN(4))
		}
	}
	operator.setHook(h.Space, nil)
	h.converge(foreign)
	stopWatching()
}

// awaitWrites gives up soon, since a step may need no write.
func (h *history) awaitWrites(count int) {
	_ = wait.PollUntilContextTimeout(h.Context(), 5*time.Millisecond, 300*time.Millisecond, true, func(context.Context) (bool, error) {
		count -= len(operator.takeWrites(h.Space))
		return count <= 0, nil
	})
}

func (h *history) step() {
	n, spec := h.random.IntN(3), &h.server.Spec
	deleteSome := func(kind string, all bool) {
		for i, object := range listKind(h.Space, kind, ours) {
			if len(object.GetOwnerReferences()) > 0 && (all || i%3 == n) {
				require.NoError(h, client.IgnoreNotFound(h.Client.Delete(h.Context(), &object)))
			}
		}
	}
	steps := []struct {
		name string
		do   func()
	}{
		{"image", func() { setImage(h.Space, h.server, []string{"v1", "v2", stuckImage}[n]) }},
		{"config", func() { configure(h.Space, strconv.Itoa(n)) }},
		{"service", func() { h.Edit(h.server, func() { spec.Service.Name = []string{"", "a", "b"}[n] }) }},
		{"addons", func() {
			setAddons(h.Space, h.server, []string{"[]", "[{name: pdb}]", "[{name: pdb}, {name: account}]"}[n])
		}},
		{"scale", func() { h.Edit(h.server, func() { spec.Replicas = new(int32(n)) }) }},
		{"placements", func() {
			setPlacements(h.Space, h.server, "v1", []string{"[]", "[{name: a}, {name: b}]", "[{name: a}, {name: b, weight: 3}]"}[n])
		}},
		{"limit", func() { h.Edit(h.server, func() { spec.RevisionHistoryLimit = new(int32(2 * n)) }) }},
		{"rollback", func() { plugin(h.Space, "rollback", "llm") }},
		{"delete some revisions", func() { deleteSome(kindRevision, false) }},
		{"delete all revisions", func() { deleteSome(kindRevision, true) }},
		{"delete objects", func() { deleteSome([]string{"apps/v1 Deployment", "v1 Service", kindBudget}[n], true) }},
		{"crash", func() { h.fuse.Store(int32(1 + 2*n)) }},
	}
	step := steps[h.random.IntN(len(steps))]
	h.Log(step.name, n)
	step.do()
}

// converge first lets what was asked for settle, and then makes a last, good edit.
func (h *history) converge(foreign []client.Object) {
	assertAtRest(h.Space, h.server)
	if require.NoError(h, h.Refresh(h.server)); kube.Condition(h.server, v1alpha1.ConditionReady).Status == "True" {
		h.awaitTidy()
	}
	h.Edit(h.server, func() { mainContainer(h.server).Image, h.server.Annotations = "final", nil })
	h.AwaitObject(h.server, func(c *assert.CollectT) {
		ready := kube.Condition(h.server, v1alpha1.ConditionReady)
		assert.True(c, ready.Status == "True" && ready.ObservedGeneration == h.server.Generation, ready)
	})
	h.awaitTidy()
	assertAtRest(h.Space, h.server)
	for _, object := range foreign {
		assertUnchanged(h.Space, object)
	}
}

// awaitTidy waits until there is one active revision, and nothing of ours that no kept revision names.
func (h *history) awaitTidy() {
	h.Await("one active revision and nothing left over", func(c *assert.CollectT) {
		var revisions v1alpha1.ModelServerRevisionList
		require.NoError(c, h.Client.List(h.Context(), &revisions))
		assert.LessOrEqual(c, len(revisions.Items), 1+int(*h.server.Spec.RevisionHistoryLimit))
		var active, wanted, live []string
		var stored strings.Builder
		for _, r := range revisions.Items {
			for _, phase := range r.Spec.Phases {
				for _, raw := range phase.Objects {
					stored.Write(raw.Raw)
					if object := fromYAML(h.Space, string(raw.Raw)); r.Spec.LifecycleState == v1alpha1.LifecycleActive {
						wanted = append(wanted, object.GetKind()+"/"+object.GetName())
					}
				}
			}
			if r.Spec.LifecycleState == v1alpha1.LifecycleActive {
				active = append(active, r.Name)
			}
		}
		require.Len(c, active, 1)
		for _, kind := range []string{"apps/v1 Deployment", "v1 Service", "v1 ServiceAccount", kindBudget, "v1 ConfigMap"} {
			for _, object := range listKind(h.Space, kind, ours) {
				switch {
				case len(object.GetOwnerReferences()) == 0:
				case object.GetKind() == "ConfigMap":
					assert.Contains(c, stored.String(), object.GetName())
				default:
					live = append(live, object.GetKind()+"/"+object.GetName())
				}
			}
		}
		assert.ElementsMatch(c, wanted, live)
	})
}

// watchNumbers checks that no revision is made with a number below an earlier one. The same
// number may return only if its revision was deleted before anything else could record it.
func (h *history) watchNumbers() (stop func()) {
	events, err := admin.Watch(h.Context(), &v1alpha1.ModelServerRevisionList{}, client.InNamespace(h.Namespace),
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	require.NoError(h, err)
	var numbers []int64
	var watching sync.WaitGroup
	watching.Go(func() {
		for event := range events.ResultChan() {
			if event.Type == watch.Added {
				numbers = append(numbers, event.Object.(*v1alpha1.ModelServerRevision).Spec.Revision)
			}
		}
	})
	return func() {
		events.Stop()
		watching.Wait()
		assert.True(h, len(numbers) > 1 && slices.IsSorted(numbers), "%v", numbers)
	}
}

//go:build integration

package integration

import (
	"context"
	"encoding/json"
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
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

var (
	firstSeed = flag.Uint64("histories.seed", 1, "the seed of the first random history")
	histories = flag.Uint64("histories", 16, "how many random histories to play")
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
	// errorsLeft is how many of the controller's next writes fail with errorStatus.
	errorsLeft, errorStatus atomic.Int32

	// platform is the namespace of the Secret that the server may import.
	platform  *kube.Space
	signer    v1alpha1.Signer
	setSigner func(*v1alpha1.Signer)

	mu sync.Mutex
	// created are all revisions in the order of their creation, also those that were deleted since.
	created []*v1alpha1.ModelServerRevision
}

func (h *history) play() {
	foreign := []client.Object{
		kube.Parse[corev1.Service](h, "{metadata: {name: other, labels: {modelkeel.dev/server: llm}}, spec: {ports: [{port: 80}]}}"),
		kube.Parse[corev1.ConfigMap](h, "metadata: {name: llm-config-foreign, labels: {modelkeel.dev/server: llm}}"),
		kube.Parse[policyv1.PodDisruptionBudget](h, "metadata: {name: other, labels: {modelkeel.dev/server: llm}}"),
	}
	h.Create(foreign...)
	h.platform = kube.NewSpace(h, admin, nil)
	h.platform.Create(token("unshared"))
	h.signer, h.setSigner = h.NamedSigner(admin, v1alpha1.Signer{PublicKey: "first"})
	stopWatching := h.watchRevisions()
	h.injectFaults()
	h.server = configured(h.Space, "0")
	h.server.Spec.Proxy.Enabled = new(h.random.IntN(4) > 0)
	serve(h.Space, h.server)
	for range 20 {
		h.step()
		// Mostly the next step comes in the middle of what this one has set off.
		if h.random.IntN(3) == 0 {
			h.awaitObserved()
		} else {
			h.awaitWrites(1 + h.random.IntN(4))
		}
	}
	operator.setHook(h.Space, nil)
	h.converge(foreign)
	stopWatching()
}

// injectFaults lets the steps crash the controller, and make its writes fail.
func (h *history) injectFaults() {
	operator.setHook(h.Space, func(r *http.Request) int {
		if isWrite(r) && h.fuse.Add(-1) == 0 {
			assert.NoError(h, operator.crash())
			return http.StatusServiceUnavailable
		}
		if isWrite(r) && h.errorsLeft.Add(-1) >= 0 {
			return int(h.errorStatus.Load())
		}
		return 0
	})
}

func (h *history) awaitObserved() {
	h.AwaitObject(h.server, func(c *assert.CollectT) { assert.Equal(c, h.server.Generation, h.server.Status.ObservedGeneration) })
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
		{"rollback, not waited for", func() { plugin(h.Space, "rollback", "llm", "--wait", "0") }},
		{"rollback", func() { h.rollBack() }},
		{"an edit, and a rollback to any revision before it", func() {
			revisions := listKind(h.Space, kindRevision)
			setImage(h.Space, h.server, fmt.Sprint("v", h.random.Int32()))
			h.awaitObserved()
			if len(revisions) > 0 {
				h.rollBack("--to", strings.TrimPrefix(revisions[n%len(revisions)].GetName(), "llm-"))
			}
		}},
		{"fail", func() { h.failRollout(n > 0) }},
		{"proxy", func() {
			h.Edit(h.server, func() {
				spec.Proxy.Enabled, spec.Proxy.Activator.Enabled, spec.Rollout.Canary = new(n > 0), n > 1, nil
			})
		}},
		{"canary", func() { h.startCanary(n) }},
		{"promote", func() { plugin(h.Space, "promote", "llm", fmt.Sprint("--full=", n == 0)) }},
		{"import", func() { h.setImport(n) }},
		{"share", func() { h.share([]string{"", "*", "*"}[n], strconv.Itoa(n)) }},
		{"models", func() {
			signers := []v1alpha1.Signer{h.signer, {PublicKey: model.NewKey(h).Public}}
			h.Edit(h.server, func() {
				spec.Models = nil
				if n < len(signers) {
					spec.Models = []v1alpha1.Model{{Path: "/models", Signer: signers[n]}}
				}
			})
		}},
		{"signer", func() { h.setSigner([]*v1alpha1.Signer{nil, {PublicKey: "first"}, {PublicKey: "second"}}[n]) }},
		{"write errors", func() {
			h.errorStatus.Store([]int32{http.StatusConflict, http.StatusInternalServerError, http.StatusForbidden}[n])
			h.errorsLeft.Store(int32(1 + h.random.IntN(3)))
		}},
		{"delete some revisions", func() { deleteSome(kindRevision, false) }},
		{"delete all revisions", func() { deleteSome(kindRevision, true) }},
		{"delete objects", func() { deleteSome([]string{"apps/v1 Deployment", "v1 Service", kindBudget}[n], true) }},
		{"crash", func() { h.fuse.Store(int32(1 + 2*n)) }},
	}
	step := steps[h.random.IntN(len(steps))]
	h.Log(step.name, n)
	step.do()
}

// startCanary edits the pods under a canary that pauses, passes by itself, or never becomes ready.
func (h *history) startCanary(n int) {
	h.Edit(h.server, func() {
		h.server.Spec.Proxy.Enabled, mainContainer(h.server).Image = new(true), []string{"v3", "v4", stuckImage}[n]
		h.server.Spec.Rollout.Canary = kube.Parse[v1alpha1.Canary](h, []string{"steps: [{weight: 10}, {weight: 100}]", "steps: [{weight: 0, duration: 0s}]"}[n%2])
	})
	h.awaitObserved()
	h.Logf("the canary is %+v", h.server.Status.Canary)
}

// setImport gives the server no import, one that the pods do not use, or one that they need.
func (h *history) setImport(n int) {
	h.Edit(h.server, func() {
		h.server.Spec.Imports, mainContainer(h.server).Env = nil, nil
		if n > 0 {
			h.server.Spec.Imports = []v1alpha1.Import{{Kind: "Secret", Namespace: h.platform.Namespace, Name: "token"}}
		}
		if n > 1 {
			needToken(h.Space, h.server)
		}
	})
}

func (h *history) share(with, value string) {
	source := token("")
	h.platform.Edit(source, func() {
		source.Annotations, source.Data["token"] = map[string]string{v1alpha1.AnnotationShareWith: with}, []byte(value)
	})
}

// failRollout rolls out pods that never start, and waits for the deadline. The settings stay, so later rollouts may be rolled back too.
func (h *history) failRollout(rollBack bool) {
	h.Edit(h.server, func() {
		mainContainer(h.server).Image, h.server.Spec.ProgressDeadlineSeconds = stuckImage, new(int32(1))
		h.server.Spec.Rollout.OnFailure = map[bool]v1alpha1.OnFailure{true: v1alpha1.OnFailureRollback, false: v1alpha1.OnFailureHalt}[rollBack]
	})
	h.AwaitObject(h.server, func(c *assert.CollectT) {
		assert.Equal(c, h.server.Generation, h.server.Status.ObservedGeneration)
		// A rollout that waits for an import has not begun, and fails only after a minute.
		// A canary at zero replicas has no pod that could fail.
		asleep := h.server.Status.Canary != nil && *h.server.Spec.Replicas == 0
		if !asleep && kube.Condition(h.server, v1alpha1.ConditionReferencedDataReady).Status != metav1.ConditionFalse {
			assert.NotEqual(c, metav1.ConditionTrue, kube.Condition(h.server, v1alpha1.ConditionReconciling).Status)
		}
	})
	h.Logf("the rollback is %+v", h.server.Status.Rollback)
}

// rollBack asks with the plugin. Unless that is refused, a new revision must have the target's content, and reach the Deployments.
func (h *history) rollBack(args ...string) {
	code, out := plugin(h.Space, append([]string{"rollback", "llm", "--output", "json", "--wait", kube.Patience.String()}, args...)...)
	h.Log(strings.Join(strings.Fields(out), " "))
	if code == 1 {
		return
	}
	require.Zero(h, code)
	var result struct{ From, To int64 }
	require.NoError(h, json.Unmarshal([]byte(out), &result))
	h.AwaitObject(h.server, func(c *assert.CollectT) {
		target, made := h.lastCreated(result.To), h.lastCreated(result.From+1)
		require.True(c, target != nil && made != nil)
		wanted := templateHashes(h.Space, target)
		require.NotEmpty(c, wanted)
		require.Equal(c, wanted, templateHashes(h.Space, made))
		// A later revision may have come at once, and running pods are left alone while new ones could not start.
		// Going back to the spec is tried on a canary again.
		if h.server.Status.LatestRevision > made.Spec.Revision || h.server.Status.Canary != nil || kube.Condition(h.server, v1alpha1.ConditionReferencedDataReady).Status == metav1.ConditionFalse {
			return
		}
		for name, hash := range wanted {
			live := &appsv1.Deployment{ObjectMeta: kube.Named(name)}
			require.NoError(c, h.Refresh(live))
			assert.Equal(c, hash, live.Spec.Template.Annotations[v1alpha1.AnnotationTemplateHash])
		}
	})
}

func (h *history) lastCreated(number int64) *v1alpha1.ModelServerRevision {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range slices.Backward(h.created) {
		if r.Spec.Revision == number {
			return r
		}
	}
	return nil
}

// templateHashes returns the hash of the pod template of each Deployment in a revision, by the Deployment's name.
func templateHashes(s *kube.Space, r *v1alpha1.ModelServerRevision) map[string]string {
	hashes := map[string]string{}
	for _, phase := range r.Spec.Phases {
		for _, raw := range phase.Objects {
			object := fromYAML(s, string(raw.Raw))
			if hash, found, _ := unstructured.NestedString(object.Object, "spec", "template", "metadata", "annotations", v1alpha1.AnnotationTemplateHash); found {
				hashes[object.GetName()] = hash
			}
		}
	}
	return hashes
}

// converge first lets what was asked for settle, and then makes a last, good edit.
func (h *history) converge(foreign []client.Object) {
	assertRestsWithin(h.Space, h.server, 100) // Several of the history's last steps may still be under way.
	require.NoError(h, h.Refresh(h.server))
	if kube.Condition(h.server, v1alpha1.ConditionReady).Status == "True" {
		h.awaitTidy()
	}
	h.share("*", "final")
	h.setSigner(&v1alpha1.Signer{PublicKey: "final"})
	h.Edit(h.server, func() {
		mainContainer(h.server).Image, h.server.Annotations, h.server.Spec.ProgressDeadlineSeconds = "final", nil, nil
		if canary := h.server.Spec.Rollout.Canary; canary != nil {
			canary.Steps = []v1alpha1.CanaryStep{{Duration: &metav1.Duration{}}}
			h.server.Spec.Replicas = new(max(*h.server.Spec.Replicas, 1)) // At zero, its step would wait.
		}
	})
	h.AwaitObject(h.server, func(c *assert.CollectT) {
		ready := kube.Condition(h.server, v1alpha1.ConditionReady)
		assert.True(c, ready.Status == "True" && ready.ObservedGeneration == h.server.Generation, ready)
	})
	h.awaitTidy()
	h.awaitCopies()
	assertAtRest(h.Space, h.server)
	for _, object := range foreign {
		assertUnchanged(h.Space, object)
	}
}

// awaitCopies waits until the imported Secret and the pods' signers have their sources' last content, and no other Secret is left.
func (h *history) awaitCopies() {
	h.Await("the copies", func(c *assert.CollectT) {
		var secrets corev1.SecretList
		require.NoError(c, h.Client.List(h.Context(), &secrets))
		require.Len(c, secrets.Items, len(h.server.Spec.Imports))
		for _, secret := range secrets.Items {
			assert.Equal(c, "final", string(secret.Data["token"]))
		}
		for _, pod := range h.Pods(h.server) {
			if signers := signersOf(&pod); signers != nil {
				require.NoError(c, h.Refresh(signers))
				assert.Equal(c, map[string]string{h.signer.Name: `{"publicKey":"final"}`}, signers.Data)
			}
		}
	})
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
				case object.GetLabels()[v1alpha1.LabelRole] == v1alpha1.RoleActivator:
					assert.Contains(c, stored.String(), v1alpha1.AnnotationActivator)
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

// watchRevisions records each new revision, and checks that none has a number below an earlier one. The same
// number may return only if its revision was deleted before anything else could record it.
func (h *history) watchRevisions() (stop func()) {
	events, err := admin.Watch(h.Context(), &v1alpha1.ModelServerRevisionList{}, h.FromAnyVersion())
	require.NoError(h, err)
	var watching sync.WaitGroup
	watching.Go(func() {
		for event := range events.ResultChan() {
			if event.Type == watch.Added {
				h.mu.Lock()
				h.created = append(h.created, event.Object.(*v1alpha1.ModelServerRevision))
				h.mu.Unlock()
			}
		}
	})
	return func() {
		events.Stop()
		watching.Wait()
		var numbers []int64
		for _, r := range h.created {
			numbers = append(numbers, r.Spec.Revision)
		}
		assert.True(h, len(numbers) > 1 && slices.IsSorted(numbers), "%v", numbers)
	}
}

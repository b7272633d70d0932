package observe

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

func TestOnlyAFewEventsOfOurOwnPodsAreKept(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "ours", UID: "1"}}
	var notified int
	events := NewEvents(nil, fake.NewFakeClient(pod), func(types.NamespacedName) { notified++ })
	at := time.Now()
	send := func(podName, kind, reason, message string) {
		at = at.Add(time.Second)
		events.keep(t.Context(), &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ml"}, InvolvedObject: corev1.ObjectReference{Name: podName, UID: "1"},
			Type: kind, Reason: reason, Message: message, LastTimestamp: metav1.NewTime(at),
		})
	}

	send("theirs", corev1.EventTypeWarning, podstate.FailedMount, "")
	send("ours", corev1.EventTypeNormal, podstate.Started, "Container started") // It has no hook.
	send("ours", corev1.EventTypeNormal, podstate.Pulled, `Container image "vllm" already present on machine`)
	assert.Empty(t, events.byPod)
	assert.Zero(t, notified, "a healthy start causes no reconcile")

	for i := range 100 {
		send("ours", corev1.EventTypeWarning, fmt.Sprint("Reason", i), "why")
	}
	assert.Equal(t, []podstate.PodEvent{{Reason: podstate.OtherWarning, Message: "Reason99: why", Time: at}}, events.Of(pod))

	for i := range 100 {
		send("ours", corev1.EventTypeNormal, podstate.Pulling, fmt.Sprintf(`Pulling image "%d"`, i))
	}
	assert.Len(t, events.Of(pod), maxEventsPerPod)
	assert.True(t, slices.ContainsFunc(events.Of(pod), func(e podstate.PodEvent) bool { return e.Image == "99" }), "the latest is kept")
}

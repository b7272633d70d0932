//go:build integration

package integration

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func warning(about corev1.ObjectReference, reason, message string) *corev1.Event {
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "event-"}, InvolvedObject: about,
		Type: corev1.EventTypeWarning, Reason: reason, Message: message, LastTimestamp: metav1.Now(),
	}
}

// BenchmarkCauseToStatus measures from the start of the write that gives Kubernetes a cause to our
// status showing it, for a pod's status, an Event and a deleted Secret in turn.
// The baseline is a write to the server itself, seen through the same watch.
func BenchmarkCauseToStatus(b *testing.B) {
	s := kube.NewSpace(b, admin, nil)
	server := newServer(s)
	needToken(s, server)
	mainContainer(server).Image = stuckImage
	s.Create(token("value"), server)
	pod := s.Pod(server)
	changes, err := admin.Watch(b.Context(), &v1alpha1.ModelServerList{}, client.InNamespace(s.Namespace),
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: server.ResourceVersion}})
	require.NoError(b, err)
	defer changes.Stop()

	var ours, plain []time.Duration
	for i := range 20 {
		mark := fmt.Sprintf("mark-%d-", i)
		unplaced := *unschedulable.DeepCopy()
		unplaced.Conditions[0].Message = mark + "pod"
		ours = append(ours,
			timeUntil(b, changes, mark+"pod", func() { require.NoError(b, setPodStatus(b.Context(), pod, unplaced)) }),
			timeUntil(b, changes, mark+"event", func() {
				s.Create(warning(corev1.ObjectReference{Kind: "Pod", Namespace: s.Namespace, Name: pod.Name, UID: pod.UID}, "FailedMount", mark+"event"))
			}),
			timeUntil(b, changes, "SourceNotFound", func() { s.Delete(token("")) }),
		)
		timeUntil(b, changes, "Resolved", func() { s.Create(token("value")) })
		plain = append(plain, timeUntil(b, changes, mark+"label", func() {
			require.NoError(b, s.Client.Patch(b.Context(), server, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"labels": {"a": "`+mark+`label"}}}`))))
		}))
	}
	slices.Sort(ours)
	slices.Sort(plain)
	median, worst := ours[len(ours)/2], ours[len(ours)-1]
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median.Seconds()*1e3, "median-ms")
	b.ReportMetric(worst.Seconds()*1e3, "worst-ms")
	b.ReportMetric(plain[len(plain)/2].Seconds()*1e3, "plain-median-ms")
	b.ReportMetric(float64(median)/float64(plain[len(plain)/2]), "median/plain")
	assert.LessOrEqual(b, worst, 2*time.Second)
}

func timeUntil(b *testing.B, changes watch.Interface, text string, cause func()) time.Duration {
	b.Helper()
	start, patience := time.Now(), time.After(kube.Patience)
	for cause(); ; {
		select {
		case change := <-changes.ResultChan():
			if strings.Contains(fmt.Sprint(change.Object), text) {
				return time.Since(start)
			}
		case <-patience:
			require.FailNow(b, "the status never showed "+text)
		}
	}
}

// BenchmarkUnrelatedObjects compares the controller's peak memory without and with 5,000 Secrets of 10 KB, as
// kubectl applies them, and 10,000 Events about other people's pods: as they arrive, and after a restart.
func BenchmarkUnrelatedObjects(b *testing.B) {
	s := kube.NewSpace(b, admin, nil)
	server := serve(s, newServer(s))
	peakMiB := func() float64 {
		setImage(s, server, fmt.Sprint(time.Now().UnixNano()))
		s.AwaitReady(server)
		assertAtRest(s, server)
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", operator.process.Process.Pid))
		require.NoError(b, err)
		kib, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]), 64)
		require.NoError(b, err)
		return kib / 1024
	}
	operator.restart(b)
	before := peakMiB()
	value := strings.Repeat("x", 10_000)
	for i := range 5000 {
		name := fmt.Sprint("other-", i)
		pod := corev1.ObjectReference{Kind: "Pod", Namespace: s.Namespace, Name: name}
		s.Create(&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: value}},
			StringData: map[string]string{"value": value},
		}, warning(pod, "FailedMount", value[:500]), warning(pod, "BackOff", value[:500]))
	}
	arriving := peakMiB()
	operator.restart(b)
	restarted := peakMiB()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(before, "before-MiB")
	b.ReportMetric(arriving-before, "growth-MiB")
	b.ReportMetric(restarted-before, "growth-after-restart-MiB")
	b.ReportMetric(max(arriving, restarted)/before, "after/before")
	assert.Less(b, max(arriving, restarted)-before, 30.0)
}

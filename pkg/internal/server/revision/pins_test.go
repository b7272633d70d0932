package revision

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

func pinOf(digit string) agentapi.Pin {
	return agentapi.Pin{Digest: "sha256:" + strings.Repeat(digit, 64), Version: strings.Repeat(digit, 40)}
}

func proposing(message string) corev1.Pod {
	var pod corev1.Pod
	pod.Annotations = map[string]string{v1alpha1.AnnotationPins: "a"}
	pod.Spec.InitContainers = []corev1.Container{{Name: v1alpha1.FetcherName, Command: []string{agentapi.FetcherProgram}}}
	pod.Status.InitContainerStatuses = []corev1.ContainerStatus{
		{Name: v1alpha1.FetcherName, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: message}}},
	}
	return pod
}

func needing(pin string, stored ...v1alpha1.Pin) *Revision {
	return &Revision{Pins: []string{pin}, ModelServerRevision: &v1alpha1.ModelServerRevision{Status: v1alpha1.ModelServerRevisionStatus{Pins: stored}}}
}

func TestAPinNeverChanges(t *testing.T) {
	stored := v1alpha1.Pin{Name: "a", Digest: pinOf("1").Digest, Version: pinOf("1").Version}
	copied := map[string]string{"a": pinOf("2").String(), "unused": pinOf("5").String()}
	pods := []corev1.Pod{proposing(pinOf("3").Proposal("a")), proposing(pinOf("4").Proposal("a"))}

	history := History{needing("a", stored), needing("a"), needing("b")}
	pins := ChoosePins(history, copied, pods)
	assert.Equal(t, Pins{"a": pinOf("1")}, pins, "a revision's status comes first")
	require.Len(t, pins.Updates(history), 1)
	assert.Equal(t, []v1alpha1.Pin{stored}, pins.Updates(history)[0].Status.Pins)

	assert.Equal(t, Pins{"a": pinOf("2")}, ChoosePins(History{needing("a")}, copied, pods), "a backup has no status")
	assert.Equal(t, Pins{"a": pinOf("2")}, ChoosePins(nil, copied, pods), "the revisions were deleted")

	pins = ChoosePins(History{needing("a")}, nil, pods)
	assert.Equal(t, Pins{"a": pinOf("3")}, pins)
	assert.Equal(t, []bool{false, true}, []bool{pins.Reject(&pods[0]), pins.Reject(&pods[1])})
}

func TestOnlyAWholeProposalForThePodsOwnPinCounts(t *testing.T) {
	whole := pinOf("1").Proposal("a")
	for _, message := range []string{"", "a=junk\n", pinOf("1").Proposal("b"), whole[:len("a=sha256:")+64], strings.Replace(whole, " 1", " ../", 1)} {
		assert.Empty(t, ChoosePins(History{needing("a"), needing("b")}, nil, []corev1.Pod{proposing(message)}), message)
	}
}

func TestAnEditAfterARollbackKeepsThePinOfEitherSide(t *testing.T) {
	history := History{needing("older"), needing("good"), needing("undone"), needing("good")}
	assert.Equal(t, []string{"good"}, history.HeldPins())
	history[3].Spec.RollbackOf = 2
	assert.Equal(t, []string{"good", "undone"}, history.HeldPins())
}

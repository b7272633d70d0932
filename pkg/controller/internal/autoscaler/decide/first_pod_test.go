package decide

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestTheWaitForTheFirstPodKeepsTheCountAndTimesOut(t *testing.T) {
	a := &v1alpha1.Autoscaler{Spec: v1alpha1.AutoscalerSpec{MinReplicas: new(int32(0)), MaxReplicas: 9, Load: &v1alpha1.Load{}}}
	round := func(buffer string, current int32, now time.Time) int32 {
		in := Inputs{Current: current, AwaitsFirstPod: current > 0 && RecentlyAtZero(a, now), Load: &Load{CapacityPerReplica: 1}}
		out := Evaluate(parse(t, "{type: Buffer, buffer: {bufferSize: "+buffer+"}}"), in)
		a.Status = Status(a, out, Decide(&a.Spec, out.Answer, current, nil, now), nil, now)
		return a.Status.DesiredReplicas
	}
	assert.False(t, RecentlyAtZero(a, noon), "a new Autoscaler knows of no zero")
	assert.EqualValues(t, 1, round("1", 0, noon))
	assert.EqualValues(t, 1, round("0", 1, noon.Add(10*time.Minute)))
	assert.True(t, RecentlyAtZero(a, noon.Add(29*time.Minute)))
	assert.EqualValues(t, 1, round("1", 1, noon.Add(30*time.Minute)))
	assert.False(t, RecentlyAtZero(a, noon.Add(31*time.Minute)))
}

func TestAPodIsStartingUntilItIsReadyOrInTrouble(t *testing.T) {
	for status, starting := range map[string]bool{
		"phase: Pending": true,
		"containerStatuses: [{state: {running: {}}}]":                          true,
		"containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]": true,
		"initContainerStatuses: [{state: {terminated: {exitCode: 0}}}]":        true,
		"initContainerStatuses: [{state: {terminated: {exitCode: 1}}}]":        false,
		"containerStatuses: [{state: {waiting: {reason: ErrImagePull}}}]":      false,
		"containerStatuses: [{state: {running: {}}, restartCount: 1}]":         false,
		"conditions: [{type: Ready, status: 'True'}]":                          false,
	} {
		var pod corev1.Pod
		assert.NoError(t, yaml.UnmarshalStrict([]byte(status), &pod.Status))
		assert.Equal(t, starting, AllStarting([]corev1.Pod{{}, pod}), status)
	}
}

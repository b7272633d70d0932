//go:build integration

package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// The tests in this file play the scheduler and the kubelet, for causes that need devices or a newer node.

func reportStatus(s *kube.Space, pod *corev1.Pod, status string) {
	s.Helper()
	require.NoError(s, setPodStatus(s.Context(), pod, *kube.Parse[corev1.PodStatus](s, status)))
}

// reportEvent records an Event about a pod.
func reportEvent(s *kube.Space, pod *corev1.Pod, kind, reason, message string) {
	s.Helper()
	event := warning(corev1.ObjectReference{Kind: "Pod", Namespace: s.Namespace, Name: pod.Name, UID: pod.UID}, reason, message)
	event.Type = kind
	s.Create(event)
}

func claimTemplate(s *kube.Space, name string) *resourcev1.ResourceClaimTemplate {
	return kube.Parse[resourcev1.ResourceClaimTemplate](s,
		"{metadata: {name: "+name+"}, spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.example.com}}]}}}}")
}

func TestAMisspeltClaimTemplateIsNamedAndLeavesRunningPodsAlone(t *testing.T) {
	kube.SkipBefore(t, "1.34")
	s := newSpace(t)
	server := newServer(s)
	claim := func(c corev1.PodResourceClaim) {
		c.Name = "gpu"
		s.Edit(server, func() { server.Spec.Template.Spec.ResourceClaims = []corev1.PodResourceClaim{c} })
	}
	pods := s.PodNames(serve(s, server))

	claim(corev1.PodResourceClaim{ResourceClaimName: new("shared")})
	s.AwaitBlocked(server, v1alpha1.ReasonSourceNotFound, `ResourceClaim "shared" does not exist`)
	claim(corev1.PodResourceClaim{ResourceClaimTemplateName: new("h100")})
	s.AwaitBlocked(server, v1alpha1.ReasonSourceNotFound, `ResourceClaimTemplate "h100" does not exist (resourceClaims entry "gpu")`)
	assert.Len(t, server.Status.Blockers, 1)
	assert.Equal(t, pods, s.PodNames(server))

	s.Create(claimTemplate(s, "h100"))
	s.AwaitReady(server)
	assertAtRest(s, server)
}

func TestARollingUpdateOnOneClaimedGPUNamesTheStrategyAndThenTheDevice(t *testing.T) {
	kube.SkipBefore(t, "1.34")
	s := newSpace(t)
	server := newServer(s)
	server.Spec.Template.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("h100")}}
	s.Create(claimTemplate(s, "h100"))
	setImage(s, serve(s, server), stuckImage)
	pod := stuckPod(s, server)

	reportStatus(s, pod, "conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: '0/1 nodes are available: 1 cannot allocate all claims.'}]")
	s.AwaitBlocked(server, v1alpha1.ReasonNoRoomToSurge, "maxSurge: 0", "cannot allocate all claims")

	reportStatus(s, pod, "conditions: [{type: PodScheduled, status: 'True'}, {type: PodReadyToStartContainers, status: 'False'}]")
	reportEvent(s, pod, corev1.EventTypeWarning, "FailedPrepareDynamicResources", "Failed to prepare dynamic resources: DRA driver gpu.example.com is not registered")
	s.AwaitBlocked(server, v1alpha1.ReasonDeviceUnavailable, "device", "gpu.example.com is not registered")
}

func TestAKillUnderThePodsMemoryLimitNamesThatLimit(t *testing.T) {
	kube.SkipBefore(t, "1.34")
	s := newSpace(t)
	server := newServer(s)
	mainContainer(server).Image = stuckImage
	server.Spec.Template.Spec.Resources = kube.Parse[corev1.ResourceRequirements](t, "limits: {memory: 8Gi}")
	s.Create(server)
	reportStatus(s, s.Pod(server),
		"containerStatuses: [{name: server, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {reason: OOMKilled, exitCode: 137}}}]")
	s.AwaitBlocked(server, v1alpha1.ReasonOutOfMemory, "the pod's limit of 8Gi")
}

func TestAnImageVolumeIsNamedWhileItIsPulledAndWhenThatFails(t *testing.T) {
	kube.SkipBefore(t, "1.34")
	s := newSpace(t)
	server := newServer(s)
	addModel(s, server)
	mainContainer(server).Image = stuckImage
	server.Spec.Template.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: "example.com/llm@sha256:1"}}
	s.Create(server)
	pod := s.Pod(server)

	reportEvent(s, pod, corev1.EventTypeNormal, "Pulling", `Pulling image "example.com/llm@sha256:1"`)
	s.AwaitBlocked(server, v1alpha1.ReasonInstancesProvisioning, `pulling the image "example.com/llm@sha256:1"`)
	assertAtRest(s, server)

	reportEvent(s, pod, corev1.EventTypeWarning, "Failed", `Failed to pull image "example.com/llm@sha256:1": 401 Unauthorized`)
	reportStatus(s, pod, "initContainerStatuses: [{name: modelkeel-agent, state: {waiting: {reason: ErrImagePull, message: unauthorized}}}]")
	s.AwaitBlocked(server, v1alpha1.ReasonImageUnavailable, `volume "models" cannot get its image "example.com/llm@sha256:1"`, "401 Unauthorized")
}

func TestAFinishedInitContainerThatNeverRestartsIsNoCause(t *testing.T) {
	kube.SkipBefore(t, "1.34")
	s := newSpace(t)
	server := newServer(s)
	mainContainer(server).Image = stuckImage
	server.Spec.Template.Spec.InitContainers = []corev1.Container{{Name: "fetch", Image: "v1", RestartPolicy: new(corev1.ContainerRestartPolicyNever)}}
	s.Create(server)
	status := running(true)
	status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "fetch", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed"}}}}
	require.NoError(t, setPodStatus(t.Context(), s.Pod(server), status))
	s.AwaitReady(server)
}

func TestAWarningOfAnUnknownKindIsQuoted(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	mainContainer(server).Image = stuckImage
	s.Create(server)
	reportEvent(s, s.Pod(server), corev1.EventTypeWarning, "FailedSync", "error determining status")
	s.AwaitBlocked(server, v1alpha1.ReasonInstancesProvisioning, "Its latest warning is FailedSync: error determining status")
}

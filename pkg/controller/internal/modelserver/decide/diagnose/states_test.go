package diagnose_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/diagnose"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// podState is a state that the scheduler or the kubelet can leave a pod in, and the one blocker that must come of it.
// Reasons and messages are worded as in Kubernetes 1.30 to 1.36.
type podState struct {
	// spec has the pod's fields. Without "containers" it gets one named server.
	spec, status string
	events       []corev1.Event
	reason, says string
}

// event makes a warning that occurred some seconds ago. The container is "" for one about the whole pod.
func event(secondsAgo int, container, reason, message string) corev1.Event {
	e := corev1.Event{Type: corev1.EventTypeWarning, Reason: reason, Message: message, LastTimestamp: metav1.NewTime(now.Add(-time.Duration(secondsAgo) * time.Second))}
	if container != "" {
		e.InvolvedObject.FieldPath = "spec.containers{" + container + "}"
	}
	return e
}

func normal(secondsAgo int, container, reason, message string) corev1.Event {
	e := event(secondsAgo, container, reason, message)
	e.Type = corev1.EventTypeNormal
	return e
}

func events(all ...corev1.Event) []corev1.Event { return all }

// pod returns a pod of revision 2 that is ten minutes old.
func (s podState) pod(t *testing.T) diagnose.Pod {
	t.Helper()
	spec := s.spec
	if !strings.Contains(spec, "containers:") {
		spec = "containers: [{name: server, image: vllm}], " + spec
	}
	pod := diagnose.Pod{Revision: 2, Pod: kube.Parse[corev1.Pod](t, fmt.Sprintf(
		"{metadata: {name: new, namespace: ml, creationTimestamp: %s, labels: {modelkeel.dev/placement: a}}, spec: {%s}, status: {%s}}", ago(600), spec, s.status))}
	for _, e := range s.events {
		if parsed, useful := podstate.ParseEvent(&e); useful && parsed.Matters(pod.Pod) {
			pod.Events = append(pod.Events, parsed)
		}
	}
	return pod
}

func (s podState) assertBlocker(t *testing.T, in diagnose.Input) {
	t.Helper()
	blockers := diagnosed(in).Status.Blockers
	require.Len(t, blockers, 1)
	assert.Equal(t, s.reason, blockers[0].Reason)
	assert.Contains(t, blockers[0].Message, s.says)
}

func assertStates(t *testing.T, states map[string]podState) {
	t.Helper()
	for name, s := range states {
		t.Run(name, func(t *testing.T) { s.assertBlocker(t, rollingOut(t, s.pod(t))) })
	}
}

func waits(reason, message string) string {
	return fmt.Sprintf("state: {waiting: {reason: %s, message: %q}}", reason, message)
}

func unscheduled(reason, message string) string {
	return fmt.Sprintf("conditions: [{type: PodScheduled, status: 'False', reason: %s, message: %q}]", reason, message)
}

const (
	provisioning = v1alpha1.ReasonInstancesProvisioning

	hooked      = "containers: [{name: server, lifecycle: {postStart: {exec: {command: [pull]}}}}]"
	fetches     = "initContainers: [{name: fetch}]"
	claimsGPU   = "resourceClaims: [{name: gpu, resourceClaimTemplateName: h100}]"
	gpuClaimed  = "resourceClaimStatuses: [{name: gpu, resourceClaimName: new-gpu}], "
	noFreeGPU   = "0/1 nodes are available: 1 cannot allocate all claims. no new claims to deallocate, preemption: 0/1 nodes are available"
	noTemplate  = `PodResourceClaim gpu: resource claim template "h100": resourceclaimtemplate.resource.k8s.io "h100" not found`
	claimQuota  = `PodResourceClaim gpu: create ResourceClaim new-gpu-: resourceclaims.resource.k8s.io "new-gpu-x" is forbidden: exceeded quota: gpus`
	imageVolume = "containers: [{name: server, image: 'example.com/llm-server:1', volumeMounts: [{name: weights}]}], " +
		"volumes: [{name: weights, image: {reference: example.com/llm}}]"
	withSidecar = "initContainers: [{name: proxy, restartPolicy: Always, livenessProbe: {}, startupProbe: {}}]"
)

var creating = noSandbox + ", " + server(waits("ContainerCreating", ""))

// slowSteps have not failed, and may go on for hours.
var slowSteps = map[string]podState{
	"a postStart hook": {hooked, creating, events(normal(20, "server", "Started", "Started container server")),
		provisioning, `the postStart hook of container "server" is still running; the pod cannot be ready until the hook ends. It has been running since 2026-01-01T11:59:40Z`},
	"a hook after a restart": {hooked, server("state: " + ended(500, 400, "exitCode: 1")), events(normal(399, "server", "Started", "Container started")),
		provisioning, "postStart hook"},
	"a hook whose Event has expired": {hooked, creating, nil, "NetworkProvisioning", "or running a postStart hook"},
	"an init container": {fetches, "initContainerStatuses: [{name: fetch, " + runs(180) + "}], " + server(waits("PodInitializing", "")), nil,
		provisioning, "init container \"fetch\" is still running; the server starts once it has finished. It has been running since 2026-01-01T11:57:00Z; `kubectl logs -n ml new -c fetch`"},
	"a pull": {"", creating, events(normal(20, "server", "Pulling", `Pulling image "vllm:latest"`)), provisioning, `pulling the image "vllm:latest". It has been running since`},
	"a pull after a failed mount": {"", creating, events(event(25, "", "FailedMount", "timed out"), normal(20, "server", "Pulling", `Pulling image "vllm"`)),
		provisioning, "pulling"},
	"a pull of the second image volume": {"", creating,
		events(normal(25, "", "Pulling", `Pulling image "a"`), normal(20, "", "Pulled", `Successfully pulled image "a" in 5s`), normal(20, "", "Pulling", `Pulling image "b"`)),
		provisioning, `pulling the image "b"`},
	"a slow mount": {"", creating, events(event(9, "", "FailedMount", "Unable to attach or mount volumes: unmounted volumes=[models]")),
		"NetworkProvisioning", "Its latest warning is FailedMount: Unable to attach or mount volumes: unmounted volumes=[models]"},
	"a readiness gate": {"readinessGates: [{conditionType: example.com/lb}]",
		"conditions: [{type: ContainersReady, status: 'True'}, {type: Ready, status: 'False', reason: ReadinessGatesNotReady}, " +
			"{type: example.com/lb, status: 'False', message: target is draining}], " + server("ready: true, "+runs(300)), nil,
		provisioning, `readiness gate "example.com/lb" is not true; if that lasts, check the controller that sets it, such as a load balancer's. target is draining`},
}

func TestASlowStepIsNamed(t *testing.T) { assertStates(t, slowSteps) }

func TestTheStatusStaysTheSameWhileASlowStepRuns(t *testing.T) {
	for name, s := range slowSteps {
		in := rollingOut(t, s.pod(t))
		first, later := diagnosed(in), after(in, time.Hour)
		assert.Equal(t, first.Status, later.Status, name)
		assert.Zero(t, later.Recheck, name)
		assert.Empty(t, later.Failures, name)
	}
}

func TestAStepIsNamedOnlyOnceItIsSlow(t *testing.T) {
	s := podState{hooked, creating, events(normal(1, "server", "Started", "Container started")), provisioning, "the pod is starting"}
	in := rollingOut(t, s.pod(t))
	s.assertBlocker(t, in)
	assert.Contains(t, after(in, diagnosed(in).Recheck).Status.Blockers[0].Message, "postStart hook")
}

func TestEachStateOfSchedulingHasItsOwnCause(t *testing.T) {
	assertStates(t, map[string]podState{
		"an error":              {"", unscheduled("SchedulerError", `running PreBind plugin "VolumeBinding": timed out`), nil, "Unschedulable", "the scheduler met an error"},
		"preempting":            {"", "nominatedNodeName: n1, " + unscheduled("Unschedulable", "1 Insufficient cpu."), nil, provisioning, "preempted"},
		"its last gate is gone": {"", unscheduled("SchedulingGated", "Scheduling is blocked due to non-empty scheduling gates"), nil, provisioning, "does not say why"},
		"an absent scheduler":   {"schedulerName: volcano", "", nil, "Unschedulable", `the scheduler "volcano" has not reported`},
		"an ephemeral volume":   {"", unscheduled("Unschedulable", "pod has unbound immediate PersistentVolumeClaims."), nil, "ReferencedDataNotReady", "no volume yet"},
		"the old pod's claim": {"", unscheduled("Unschedulable", "1 node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod."),
			nil, "NoRoomToSurge", "ReadWriteOncePod"},
		"a GPU that the old pod lacks": {claimsGPU, gpuClaimed + unscheduled("Unschedulable", noFreeGPU), nil, "Unschedulable", "cannot allocate all claims"},
		"a quota on claims":            {claimsGPU, "", events(event(1, "", "FailedResourceClaimCreation", claimQuota)), "QuotaNotGranted", "exceeded quota: gpus"},
		"a refused claim":              {claimsGPU, "", events(event(1, "", "FailedResourceClaimCreation", "webhook denied")), "DeviceUnavailable", "webhook denied"},
		"the claim template has come":  {claimsGPU, "", events(event(1, "", "FailedResourceClaimCreation", noTemplate)), provisioning, "about to try again"},
		"the claim has come": {claimsGPU, gpuClaimed + unscheduled("Unschedulable", "1 node(s) had untolerated taint."), events(event(9, "", "FailedResourceClaimCreation", claimQuota)),
			"Unschedulable", "taint"},
	})
}

func TestANewPodThatNeedsTheOldPodsDeviceHasNoRoomToSurge(t *testing.T) {
	const extendedResource = "extendedResourceClaimStatus: {resourceClaimName: old-extended}, "
	unschedulable := gpuClaimed + unscheduled("Unschedulable", noFreeGPU)
	for name, c := range map[string]struct{ old, pod podState }{
		"the same template": {podState{spec: claimsGPU}, podState{claimsGPU, unschedulable, nil, "NoRoomToSurge", "maxSurge: 0"}},
		"another template":  {podState{spec: strings.Replace(claimsGPU, "h100", "t4", 1)}, podState{claimsGPU, unschedulable, nil, "Unschedulable", "claims"}},
		"a second GPU": {podState{spec: claimsGPU},
			podState{strings.Replace(claimsGPU, "]", ", {name: second, resourceClaimTemplateName: h100}]", 1), unschedulable, nil, "Unschedulable", "claims"}},
		"an extended resource": {podState{status: extendedResource}, podState{"", unschedulable, nil, "NoRoomToSurge", "maxSurge: 0"}},
		"a quota":              {podState{spec: claimsGPU}, podState{claimsGPU, "", events(event(1, "", "FailedResourceClaimCreation", claimQuota)), "NoRoomToSurge", "exceeded quota"}},
	} {
		t.Run(name, func(t *testing.T) {
			c.old.status += "conditions: [{type: Ready, status: 'True'}]"
			in := rollingOut(t, c.pod.pod(t))
			in.Pods[1].Pod = c.old.pod(t).Pod
			c.pod.assertBlocker(t, in)
		})
	}
}

func TestAMissingClaimTemplateHidesItsSymptoms(t *testing.T) {
	for _, s := range []podState{
		{spec: claimsGPU},
		{spec: claimsGPU, events: events(event(1, "", "FailedResourceClaimCreation", noTemplate))},
		{spec: claimsGPU, status: unscheduled("Unschedulable", `pod "ml/new": ResourceClaim not created yet.`)},
	} {
		in := rollingOut(t, s.pod(t))
		in.Causes = []cause.Cause{{Reason: v1alpha1.ReasonSourceNotFound, SourceKind: "ResourceClaimTemplate"}}
		podState{reason: v1alpha1.ReasonSourceNotFound}.assertBlocker(t, in)
	}
}

func TestAPodWaitsForAnOldPodOnlyWhileThatMayStillStop(t *testing.T) {
	in := rollingOut(t, podOf(t, "new", "a", 2, signals["the old pod's GPU"]))
	in.Pods[1].Spec.NodeName, in.Pods[1].DeletionTimestamp = "n1", new(metav1.NewTime(now.Add(time.Minute)))
	podState{reason: provisioning, says: "waits for an old pod to stop"}.assertBlocker(t, in)
	assert.Equal(t, "Unschedulable", after(in, diagnosed(in).Recheck).Status.Blockers[0].Reason)
}

func TestEachStateOfTheSandboxHasItsOwnCause(t *testing.T) {
	failed := func(reason, message string) []corev1.Event { return events(event(1, "", reason, message)) }
	assertStates(t, map[string]podState{
		"a device": {claimsGPU, gpuClaimed + creating, failed("FailedPrepareDynamicResources", "Failed to prepare dynamic resources: DRA driver gpu.nvidia.com is not registered"),
			"DeviceUnavailable", "gpu.nvidia.com is not registered"},
		"a block volume":      {"", creating, failed("FailedMapVolume", "MapVolume.SetUpDevice failed"), "VolumeUnavailable", "SetUpDevice"},
		"no network plugin":   {"", creating, failed("NetworkNotReady", "network is not ready: cni plugin not initialized"), "NetworkProvisioning", "network plugin is not ready"},
		"no cgroup":           {"", creating, failed("FailedCreatePodContainer", "unable to ensure pod container exists"), "NetworkFailedToCreate", "unable to ensure"},
		"no sandbox status":   {"", creating, failed("FailedPodSandBoxStatus", "Unable to get pod sandbox status"), "NetworkFailedToCreate", "Unable to get"},
		"no data directories": {"", creating, failed("Failed", "error making pod data directories: no space"), "NetworkProvisioning", "Failed: error making pod data"},
		"a mount after the node's restart": {"", noSandbox + ", " + server("state: "+ended(500, 40, "reason: Unknown, exitCode: 255")),
			failed("FailedMount", "driver name nfs.csi.k8s.io not found"), "VolumeUnavailable", "nfs.csi.k8s.io"},
		"AppArmor on 1.30": {"", "phase: Pending, reason: AppArmor, message: Cannot enforce AppArmor, " + server(waits("Blocked", "")), nil, "PodRejected", "Cannot enforce AppArmor"},
	})
}

func TestEachStateOfAnImageHasItsOwnCause(t *testing.T) {
	const ofVolume, ofServer = `volume "weights" cannot get its image "example.com/llm";`, `container "server" cannot get its image "example.com/llm-server:1";`
	volumeFailed := event(5, "", "Failed", `Failed to pull image "example.com/llm:latest": 401`)
	states := map[string]podState{
		"a volume backs off": {imageVolume, server(waits("ImagePullBackOff", `Back-off pulling image "example.com/llm:latest"`)), events(volumeFailed),
			"ImageUnavailable", ofVolume + ` check its name and the pull secrets. Failed to pull image "example.com/llm:latest": 401`},
		"only the Event names the volume": {imageVolume, server(waits("ErrImagePull", "unauthorized")), events(volumeFailed), "ImageUnavailable", ofVolume},
		"a volume is never pulled": {imageVolume, server(waits("ErrImageNeverPull", `Container image "example.com/llm" is not present with pull policy of Never`)), nil,
			"ImageUnavailable", ofVolume},
		"the server's image after the volume's": {imageVolume, server(waits("ErrImagePull", "unauthorized")),
			events(volumeFailed, event(1, "server", "Failed", `Failed to pull image "example.com/llm-server:1": 401`)), "ImageUnavailable", ofServer},
		"the server's image backs off": {imageVolume, server(waits("ImagePullBackOff", `Back-off pulling image "example.com/llm-server:1"`)), events(volumeFailed),
			"ImageUnavailable", ofServer},
		"nothing says which": {imageVolume, server(waits("ErrImagePull", "unauthorized")), nil, "ImageUnavailable", `or the image "example.com/llm" of volume "weights"`},
		"the agent mounts the volume": {imageVolume + ", initContainers: [{name: modelkeel-agent, image: agent, restartPolicy: Always, volumeMounts: [{name: weights}]}]",
			"initContainerStatuses: [{name: modelkeel-agent, " + waits("ErrImagePull", "unauthorized") + "}], " + server(waits("PodInitializing", "")), events(volumeFailed),
			"ImageUnavailable", ofVolume},
		"a refused signature": {"", server(waits("SignatureValidationFailed", "no signature")), nil, "ImageUnavailable", "does not accept the image's signature"},
	}
	for _, reason := range []string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable"} {
		states[reason] = podState{"", server(waits(reason, "why")), nil, "ImageUnavailable", `its image "vllm"`}
	}
	assertStates(t, states)
}

func TestEachStateOfAContainerHasItsOwnCause(t *testing.T) {
	const podLimit, ownLimit = "resources: {limits: {memory: 8Gi}}", "containers: [{name: server, resources: {limits: {memory: 6Gi}}}]"
	backsOff := func(end string) string {
		return "restartCount: 2, " + waits("CrashLoopBackOff", "back-off 20s") + ", lastState: " + end
	}
	outOfMemory, killed := backsOff(ended(20, 5, "exitCode: 137, reason: OOMKilled")), backsOff(ended(20, 5, "exitCode: 137"))
	hookFailed, sidecarKilled := events(event(6, "server", "FailedPostStartHook", "PostStartHook failed")), "initContainerStatuses: [{name: proxy, "+killed+"}]"
	states := map[string]podState{
		"a hook fails":        {hooked, server(waits("PostStartHookError", "Exec lifecycle hook failed: no such model")), nil, "InstanceCrashing", "no such model"},
		"a hook has failed":   {hooked, server(killed), hookFailed, "InstanceCrashing", `the postStart hook of container "server" fails`},
		"a hook failed once":  {hooked, server(backsOff(ended(3, 2, "exitCode: 1"))), hookFailed, "InstanceCrashing", "keeps ending with exit code 1"},
		"no memory in a hook": {hooked, server(outOfMemory), hookFailed, "OutOfMemory", "its node"},

		"the pod's memory limit": {podLimit, server(outOfMemory), nil, "OutOfMemory", "at the pod's limit of 8Gi"},
		"two memory limits":      {ownLimit + ", " + podLimit, server(outOfMemory), nil, "OutOfMemory", "at its limit of 6Gi, or at the pod's limit of 8Gi"},
		"a pending resize":       {ownLimit, server("resources: {limits: {memory: 4Gi}}, " + outOfMemory), nil, "OutOfMemory", "at its limit of 4Gi"},
		"the agent at the pod's limit": {podLimit + ", initContainers: [{name: modelkeel-agent, restartPolicy: Always}]",
			"initContainerStatuses: [{name: modelkeel-agent, " + outOfMemory + "}]", nil, "OutOfMemory", "at the pod's limit of 8Gi"},

		"a sidecar's liveness probe": {withSidecar, sidecarKilled, events(normal(6, "proxy", "Killing", "Init container proxy failed liveness probe")),
			"ProbeFailing", `the liveness probe kills container "proxy"`},
		"a sidecar's startup probe": {withSidecar, sidecarKilled, events(normal(6, "proxy", "Killing", "Init container proxy failed startup probe")),
			"ProbeFailing", `the startup probe kills container "proxy"`},
		"combined Events": {"", server(runs(300)), events(event(1, "server", "Unhealthy", "(combined from similar events): Readiness probe failed: 3 workers down")),
			"ProbeFailing", "3 workers down"},

		"an init container fails": {fetches, "initContainerStatuses: [{name: fetch, " + backsOff(ended(9, 5, "exitCode: 22")) + "}]", nil, "InstanceCrashing", `"fetch" keeps ending`},
		"restartPolicy Never": {"containers: [{name: server, restartPolicy: Never}]", server("restartCount: 2, state: " + ended(90, 60, "exitCode: 1")), nil,
			"InstanceCrashing", "does not restart it"},
		"all containers restart": {"", server("restartCount: 1, " + waits("RestartingAllContainers", "removed") + ", lastState: {terminated: {reason: RestartingAllContainers, exitCode: 137}}"),
			nil, "InstanceCrashing", "restartPolicyRules"},
		"a crash that the node has forgotten": {"", server(waits("CrashLoopBackOff", "back-off 5m")), nil, "InstanceCrashing", "no longer knows"},

		"the node has restarted":           {"", server("restartCount: 1, " + runs(20) + ", lastState: " + ended(590, 30, "reason: Unknown, exitCode: 255")), nil, provisioning, "loading"},
		"the node has only just restarted": {"", server("state: " + ended(590, 2, "reason: Unknown, exitCode: 255")), nil, provisioning, "the pod is starting"},
		"the node has lost the container": {"", server("restartCount: 1, " + runs(2) + ", lastState: {terminated: {reason: ContainerStatusUnknown, exitCode: 137}}"), nil,
			provisioning, "loading"},
		"restarted for a resize": {"", server("restartCount: 1, " + runs(20) + ", lastState: " + ended(590, 21, "exitCode: 143")),
			events(normal(22, "server", "Killing", "Container server resize requires restart")), provisioning, "loading"},
		"about to be preempted": {"", "conditions: [{type: DisruptionTarget, status: 'True', reason: PreemptionByScheduler}], " + server("state: "+ended(590, 1, "exitCode: 143")), nil,
			provisioning, "about to remove the pod (PreemptionByScheduler)"},
		"its Secret has come": {"", server(waits("CreateContainerConfigError", `secret "token" not found`)), nil, provisioning, "about to try again"},
	}
	for _, reason := range []string{"CreateContainerConfigError", "CreateContainerError", "RunContainerError", "PreCreateHookError", "PreStartHookError"} {
		states[reason] = podState{"", server(waits(reason, "the runtime's words")), nil, "ConfigurationError", "the runtime's words"}
	}
	assertStates(t, states)
}

func TestEachEndOfAPodHasItsOwnCause(t *testing.T) {
	died := "phase: Failed, conditions: [{type: Ready, status: 'False', lastTransitionTime: " + ago(5) + "}], "
	states := map[string]podState{
		"an init container with restartPolicy Never": {"initContainers: [{name: fetch, restartPolicy: Never}]",
			died + "initContainerStatuses: [{name: fetch, state: " + ended(9, 5, "exitCode: 22, message: '404 Not Found'") + "}]", nil,
			"InstanceCrashing", `container "fetch" ended with exit code 22, and its restartPolicy Never ended the pod. 404 Not Found`},
	}
	for _, reason := range []string{
		"Evicted", "OutOfcpu", "OutOfnvidia.com/gpu", "UnexpectedAdmissionError", "NodeAffinity", "TopologyAffinityError", "SysctlForbidden",
		"AppArmor", "PodOSNotSupported", "PodFeatureUnsupported", "PodLevelResourcesNotSupported", "VolumeAttachmentLimitExceeded",
	} {
		states[reason] = podState{"", died + "message: why, reason: " + reason, nil, "Evicted", "(" + reason + "); give it what it lacked. why"}
	}
	for _, reason := range []string{"Terminated", "NodeShutdown", "Preempting"} {
		states[reason] = podState{"", died + "reason: " + reason, nil, provisioning, "(" + reason + "), so it is being replaced"}
	}
	assertStates(t, states)
}

func TestAnUnknownStateSaysSoAndQuotesTheLatestWarning(t *testing.T) {
	const onNode = "nodeName: n1"
	stuck, unschedulable := server(waits("ContainerCreating", "")), event(5, "", "FailedScheduling", "0/1 nodes are available")
	warnings := events(event(9, "", "FailedSync", "error determining status"), normal(1, "", "AddedInterface", "eth0"))
	assertStates(t, map[string]podState{
		"a warning":        {onNode, stuck, warnings, provisioning, "does not say why; see `kubectl describe pod`. Its latest warning is FailedSync: error determining status"},
		"no warning":       {onNode, stuck, nil, provisioning, "does not say why; see `kubectl describe pod`. It has no recent warning Event"},
		"a stale warning":  {onNode, stuck, events(unschedulable), provisioning, "It has no recent warning Event"},
		"a new reason":     {onNode, server(waits("Hibernating", "zzz")), warnings, provisioning, `"Hibernating", which Modelkeel does not know. zzz. Its latest warning is FailedSync`},
		"a silent kubelet": {onNode, "", nil, provisioning, `the kubelet of node "n1" has not reported`},
	})
}

func TestAReadyPodHasNoBlockerWhateverElseItsStatusHas(t *testing.T) {
	finished := "initContainerStatuses: [{name: fetch, ready: true, state: " + ended(500, 400, "exitCode: 0") + "}], "
	for name, c := range map[string]struct{ spec, status, condition string }{
		"an init container with restartPolicy Never":     {"initContainers: [{name: fetch, restartPolicy: Never}]", finished, ""},
		"an init container with restartPolicy OnFailure": {"initContainers: [{name: fetch, restartPolicy: OnFailure}]", finished, ""},
		"a hook that has ended":                          {hooked, "", ""},
		"a resize that does not fit":                     {"", "", "{type: PodResizePending, status: 'True', reason: Infeasible}"},
		"a resize that fails":                            {"", "", "{type: PodResizeInProgress, status: 'True', reason: Error}"},
		"an eviction that has not begun":                 {"", "", "{type: DisruptionTarget, status: 'True', reason: EvictionByEvictionAPI}"},
	} {
		in := rollingOut(t, podState{
			spec: c.spec, status: c.status + "conditions: [{type: Ready, status: 'True'}, " + c.condition + "], " + server("ready: true, "+runs(300)),
			events: events(normal(310, "server", "Pulling", `Pulling image "vllm"`), normal(300, "server", "Started", ""), event(1, "", "FailedMount", "a remount")),
		}.pod(t))
		in.RolledOut = true
		assert.Equal(t, "T:RolledOut", condition(diagnosed(in).Status, "Ready"), name)
	}
}

func TestAnInitContainerThatLeavesNoModelIsNamed(t *testing.T) {
	const finding = `model "/models/llm" is an empty folder`
	for name, c := range map[string]struct{ mount, image, status, says string }{
		"it can write there": {mount: "{name: models}", says: `init container "fetch" finished without an error, but left "/models/llm" empty or missing; ` +
			"check what it writes to the volume \"models\". `kubectl logs -n ml new -c fetch` prints its log. The agent found: " + finding},
		"it can only read there":   {mount: "{name: models, readOnly: true}", says: finding + `; advice. None of the pod's init containers mounts the volume "models" for writing`},
		"it mounts another volume": {mount: "{name: model}", says: finding + `; advice. None of the pod's init containers mounts the volume "models" for writing`},
		"it is Modelkeel's own":    {mount: "{name: models}", image: "agent", says: finding + "; advice"},
		"the model was there":      {mount: "{name: models}", status: "conditions: [{type: Initialized, status: 'True'}]", says: finding + "; advice"},
	} {
		pod := podState{
			spec: fmt.Sprintf("initContainers: [{name: fetch, image: %s, volumeMounts: [%s]}, {name: modelkeel-agent, image: agent, restartPolicy: Always, "+
				"volumeMounts: [{name: models, mountPath: /models/}, {name: model, mountPath: /models/l}]}]", cmp.Or(c.image, "curl"), c.mount),
			status: "initContainerStatuses: [{name: fetch, state: " + ended(9, 5, "exitCode: 0") + "}, {" + agentRuns + "}], " + c.status,
		}.pod(t)
		pod.Agent.Verdict = &agentapi.Verdict{Models: []agentapi.ModelVerdict{{Path: "/models/llm", Fault: agentapi.FaultNotFound, Finding: finding, Message: finding + "; advice"}}}
		blockers := diagnosed(rollingOut(t, pod)).Status.Blockers
		require.Len(t, blockers, 1, name)
		assert.Equal(t, []string{v1alpha1.ReasonModelNotFound, c.says}, []string{blockers[0].Reason, blockers[0].Message}, name)
	}
}

func TestARefusalNamesTheAgentOnlyIfTheAgentIsAtFault(t *testing.T) {
	for refusal, isAgents := range map[string]bool{
		"minimum cpu usage per Container is 100m, but request is 10m":                                                                 true,
		"[minimum cpu usage per Container is 5m, but request is 1m, minimum memory usage per Container is 64Mi, but request is 32Mi]": true,
		"maximum memory usage per Container is 128Mi, but limit is 256Mi":                                                             true,
		"[memory max limit to request ratio per Container is 2, but provided ratio is 8.000000, and more]":                            true,
		"failed quota: q: must specify limits.cpu for: modelkeel-agent":                                                               true,
		"failed quota: q: must specify limits.cpu for: server":                                                                        false,
		"minimum cpu usage per Container is 10m, but request is 1m":                                                                   false,
		"maximum memory usage per Container is 1Gi, but limit is 8Gi":                                                                 false,
		"memory max limit to request ratio per Container is 8, but provided ratio is 9.000000":                                        false,
		"minimum cpu usage per Pod is 1, but request is 10m":                                                                          false,
		"minimum cpu usage per Container is 1e999999999, but request is 10m":                                                          false,
	} {
		in := rollingOut(t)
		in.Refusals, in.Starting = map[string]diagnose.Refusal{"a": {Message: `pods "llm-x" is forbidden: ` + refusal}}, in.Workloads
		for _, d := range in.Starting {
			d.Template.Spec = *kube.Parse[corev1.PodSpec](t,
				"initContainers: [{name: modelkeel-agent, resources: {requests: {cpu: 10m, memory: 32Mi}, limits: {memory: 256Mi}}}]")
		}
		message := diagnosed(in).Status.Blockers[0].Message
		assert.Equal(t, isAgents, strings.Contains(message, "spec.agent.resources"), message)
		assert.Contains(t, message, refusal)
	}
}

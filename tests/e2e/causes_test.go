//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// standIn returns a server with further fields for its container and its pod, in YAML's flow style.
func standIn(s *node.Space, container, pod string) *v1alpha1.ModelServer {
	s.Helper()
	if !strings.Contains(container, "image:") {
		container = `image: "localhost/standin:test", ` + container
	}
	if !strings.Contains(pod, "terminationGrace") {
		pod = "terminationGracePeriodSeconds: 1, " + pod
	}
	return kube.Parse[v1alpha1.ModelServer](s, fmt.Sprintf(
		"{metadata: {name: llm}, spec: {template: {spec: {containers: [{name: server, ports: [{containerPort: 8000}], %s}], %s}}}}", container, pod))
}

const tokenFromSecret = "env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: hf-token, key: token}}}]"

func TestEachRepairUncoversTheNextCause(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	quota := kube.Parse[corev1.ResourceQuota](t, "{metadata: {name: none}, spec: {hard: {pods: 0}}}")
	s.Create(quota)
	s.AwaitObject(quota, func(c *assert.CollectT) { assert.NotEmpty(c, quota.Status.Hard) })
	server := standIn(s, tokenFromSecret, "")
	s.Create(server)
	blockers := func(reasons ...string) {
		t.Helper()
		s.AwaitObject(server, func(c *assert.CollectT) { assert.Equal(c, reasons, kube.Reasons(server)) })
		assert.Equal(t, reasons[0], kube.Condition(server, v1alpha1.ConditionReady).Reason)
	}
	blockers(v1alpha1.ReasonSourceNotFound, v1alpha1.ReasonQuotaNotGranted)
	assert.Equal(t, metav1.ConditionFalse, kube.Condition(server, v1alpha1.ConditionQuotaGranted).Status)
	out, code := plugin(s, "why", "llm")
	assert.Equal(t, 1, code)
	assert.Regexp(t, `^✗ modelserver/llm  SourceNotFound, 0/1 ready, revision 1
├─ ✗ SourceNotFound  Secret "hf-token" does not exist \(env TOKEN of container "server"\).*
├─ ✗ placement/default  0/1 ready
│  └─ ✗ QuotaNotGranted  .*exceeded quota: none.*
└─ ! DefaultProbe  .*
$`, out)

	secret := &corev1.Secret{ObjectMeta: kube.Named("hf-token")}
	s.Create(secret)
	blockers(v1alpha1.ReasonSourceKeyNotFound, v1alpha1.ReasonQuotaNotGranted)
	s.Edit(secret, func() { secret.StringData = map[string]string{"token": "hunter2"} })
	blockers(v1alpha1.ReasonQuotaNotGranted)
	s.Edit(quota, func() { quota.Spec.Hard["pods"] = resource.MustParse("1") })
	s.AwaitReady(server)
	_, code = plugin(s, "why", "llm")
	assert.Zero(t, code)

	s.Edit(server, func() { node.Main(server).Args = []string{"--port", "8000"} })
	s.AwaitBlocked(server, v1alpha1.ReasonNoRoomToSurge, "maxSurge: 0", "exceeded quota")
}

func TestEachCauseIsNamedWithTheFactAtFault(t *testing.T) {
	t.Parallel()
	const slowToLoad = "livenessProbe: {httpGet: {}, periodSeconds: 1, failureThreshold: 3}, args: [--loading, 60s, --fail, "
	for name, c := range map[string]struct {
		container, pod, reason string
		says                   []string
	}{
		"absent image": {"image: localhost/absent:1, imagePullPolicy: Never", "imagePullSecrets: [{name: registry}]",
			v1alpha1.ReasonImageUnavailable, []string{`"localhost/absent:1"`, `pull Secret "registry" does not exist`}},
		"malformed image": {"image: Not-An-Image", "", v1alpha1.ReasonImageUnavailable, []string{`"Not-An-Image"`}},
		"absent command":  {"command: [/bin/vllm]", "", v1alpha1.ReasonConfigurationError, []string{"/bin/vllm"}},
		"root":            {"securityContext: {runAsNonRoot: true, runAsUser: 0}", "", v1alpha1.ReasonConfigurationError, []string{"non-root"}},
		"memory":          {"args: [--fail, memory], resources: {limits: {memory: 48Mi}}", "", v1alpha1.ReasonOutOfMemory, []string{"48Mi"}},
		"no GPU":          {"resources: {limits: {nvidia.com/gpu: 1}}", "", v1alpha1.ReasonUnschedulable, []string{"Insufficient nvidia.com/gpu"}},
		"queued":          {"", "schedulingGates: [{name: example.com/queue}]", v1alpha1.ReasonSchedulingGated, []string{"example.com/queue"}},
		"wrong path":      {"readinessProbe: {httpGet: {path: /missing}, periodSeconds: 1}", "", v1alpha1.ReasonProbeFailing, []string{"readiness", "404"}},
		"killed, exits 0": {slowToLoad + "clean-exit]", "", v1alpha1.ReasonProbeFailing, []string{"liveness probe kills", "startup probe"}},
		"killed with 137": {slowToLoad + "deaf]", "", v1alpha1.ReasonProbeFailing, []string{"liveness probe kills", "startup probe"}},
		"failing hook": {"lifecycle: {postStart: {exec: {command: [/modelkeel/bin/standin, --fail, crash]}}}", "",
			v1alpha1.ReasonInstanceCrashing, []string{`the postStart hook of container "server" fails`}},
		// The delay lets the server start first, or its start would be listed too.
		"sidecar's probe": {"", `initContainers: [{name: proxy, image: "localhost/standin:test", restartPolicy: Always, args: [--port, "8001"], ` +
			"livenessProbe: {httpGet: {path: /missing, port: 8001}, initialDelaySeconds: 10, periodSeconds: 1, failureThreshold: 3}}]",
			v1alpha1.ReasonProbeFailing, []string{`the liveness probe kills container "proxy"`, "404"}},
		"pod's memory": {"args: [--fail, memory]", "resources: {limits: {memory: 48Mi}}", v1alpha1.ReasonOutOfMemory, []string{"the pod's limit of 48Mi"}},
		"absent claim template": {"", "resourceClaims: [{name: gpu, resourceClaimTemplateName: h100}]",
			v1alpha1.ReasonSourceNotFound, []string{`ResourceClaimTemplate "h100"`}},
		"readiness gate": {"", "readinessGates: [{conditionType: example.com/lb}]", v1alpha1.ReasonInstancesProvisioning, []string{`gate "example.com/lb"`}},
		"absent folder": {"volumeMounts: [{name: m, mountPath: /m}]", "volumes: [{name: m, hostPath: {path: /absent, type: Directory}}]",
			v1alpha1.ReasonVolumeUnavailable, []string{"/absent"}},
		"absent account": {"", "serviceAccountName: puller", v1alpha1.ReasonSourceNotFound, []string{`ServiceAccount "puller"`}},
		"absent Secret as a volume": {"volumeMounts: [{name: m, mountPath: /m}]", "volumes: [{name: m, secret: {secretName: tls}}]",
			v1alpha1.ReasonSourceNotFound, []string{`Secret "tls"`}},
		"pending claim": {"volumeMounts: [{name: m, mountPath: /m}]", "volumes: [{name: m, persistentVolumeClaim: {claimName: models}}]",
			v1alpha1.ReasonReferencedDataNotReady, []string{`"models"`}},
		"refused sysctl": {"", `securityContext: {sysctls: [{name: net.ipv4.ip_local_port_range, value: "nonsense"}]}`,
			v1alpha1.ReasonNetworkFailedToCreate, []string{"ip_local_port_range"}},
		"full emptyDir": {"args: [--fail, disk, --loading, 1h], readinessProbe: {httpGet: {}}, volumeMounts: [{name: weights, mountPath: /scratch}]",
			"volumes: [{name: weights, emptyDir: {sizeLimit: 1Mi}}]", v1alpha1.ReasonEvicted, []string{`"weights"`, "1Mi"}},
	} {
		t.Run(name, func(t *testing.T) {
			if name == "pod's memory" || name == "absent claim template" {
				kube.SkipBefore(t, "1.34")
			}
			t.Parallel()
			s := node.NewSpace(t, nil)
			server := standIn(s, c.container, c.pod)
			s.Create(kube.Parse[corev1.PersistentVolumeClaim](t,
				"{metadata: {name: models}, spec: {accessModes: [ReadOnlyMany], storageClassName: '', resources: {requests: {storage: 1Gi}}}}"), server)
			s.AwaitBlocked(server, c.reason, c.says...)
			assert.Len(t, server.Status.Blockers, 1, "no symptom is listed beside it")
			if strings.HasPrefix(name, "killed") {
				stop, pod := s.Record(s.Cluster, server), s.Pod(server)
				s.AwaitObject(pod, func(c *assert.CollectT) {
					assert.GreaterOrEqual(c, pod.Status.ContainerStatuses[0].RestartCount, int32(2))
				})
				assert.Subset(t, []string{"Ready=False ProbeFailing", "Ready=False ProbeFailing Stalled"}, stop())
			}
		})
	}
}

func TestPodSecurityRefusesAPodBeforeItExists(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
	server := standIn(s, "", "")
	s.Create(server)
	s.AwaitBlocked(server, v1alpha1.ReasonPodRejected, "violates PodSecurity", "allowPrivilegeEscalation")
}

func TestALimitRangeThatRefusesTheAgentNamesTheFieldThatHelps(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := s.Server("llm", s.NewModel())
	s.Create(kube.Parse[corev1.LimitRange](t, "{metadata: {name: floor}, spec: {limits: [{type: Container, min: {cpu: 20m, memory: 64Mi}}]}}"), server)
	s.AwaitBlocked(server, v1alpha1.ReasonPodRejected, "the agent", "spec.agent.resources", "minimum memory usage per Container is 64Mi")
	s.Edit(server, func() {
		server.Spec.Agent.Resources = *kube.Parse[corev1.ResourceRequirements](t, "requests: {cpu: 20m, memory: 64Mi}")
	})
	s.AwaitReady(server)
}

func TestANewPodThatNeedsTheOldOnesPlaceSaysWhichStrategyHelps(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := standIn(s, "", "imagePullSecrets: [{name: absent}]") // The image needs no pull Secret.
	node.Main(server).Ports[0].HostPort = 18000
	s.Serve(server, "")
	s.Edit(server, func() { node.Main(server).Args = []string{"--port", "8000"} })
	s.AwaitBlocked(server, v1alpha1.ReasonNoRoomToSurge, "Recreate", "free ports")
	s.Edit(server, func() { server.Spec.Strategy.Type = "Recreate" })
	s.AwaitReady(server)
}

func TestACrashLoopKeepsOneReasonAndQuotesNoSecret(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := standIn(s, "args: [--fail, crash], "+tokenFromSecret, "")
	s.Create(&corev1.Secret{ObjectMeta: kube.Named("hf-token"), StringData: map[string]string{"token": "hunter2"}}, server)
	s.AwaitBlocked(server, v1alpha1.ReasonInstanceCrashing,
		"exit code 1", "needs 2 GPUs (token [secret])", "engine shut down", "kubectl logs -n "+s.Namespace)

	stop, since := s.Record(s.Cluster, server), server.Status.Blockers[0].Since
	s.Await("two minutes of it", func(c *assert.CollectT) { assert.Greater(c, time.Since(since.Time), 2*time.Minute) })
	assert.Equal(t, []string{"Ready=False InstanceCrashing", "Ready=False InstanceCrashing Stalled"}, stop())
	var events corev1.EventList
	require.NoError(t, s.Client.List(t.Context(), &events, client.MatchingFields{"reason": v1alpha1.ReasonInstanceCrashing}))
	assert.Len(t, events.Items, 1)
}

func TestAHealthyStartIsNeverFailingOrStalled(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	s.AwaitOwnerMapping()
	server := s.Server("llm", s.NewModel())
	main := node.Main(server)
	main.Args = append(main.Args, "--loading", "8s")
	main.ReadinessProbe = kube.Parse[corev1.Probe](t, "{httpGet: {path: /health}, periodSeconds: 1, timeoutSeconds: 5}")
	main.StartupProbe = kube.Parse[corev1.Probe](t, "{tcpSocket: {}, periodSeconds: 1, failureThreshold: 100}")
	s.Create(server)
	stop := s.Record(s.Cluster, server)
	s.AwaitReady(server)
	assert.Subset(t, []string{
		"Ready=False InstancesProvisioning", "Ready=False NetworkProvisioning", "Ready=False ModelVerifying", "Ready=True RolledOut",
	}, stop())
}

func TestACrashingChangeUndoesItselfAndFailsNoRequest(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := s.Server("llm", s.NewModel())
	server.Spec.Replicas, server.Spec.Rollout.OnFailure = new(int32(2)), v1alpha1.OnFailureRollback
	stop := s.Traffic(s.Serve(server, model.Answer))
	pods := s.PodNames(server)

	s.Edit(server, func() { node.Main(server).Args = []string{"--fail", "crash"} })
	s.AwaitBlocked(server, v1alpha1.ReasonRolledBack, "from revision 2 to 1", "InstanceCrashing", "needs 2 GPUs")
	awaitCurrent(s, server, 3)
	s.AwaitDrained()
	stop()
	assert.Equal(t, pods, s.PodNames(server))
}

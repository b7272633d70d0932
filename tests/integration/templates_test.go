//go:build integration

package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// oddTemplates hold what is rare, and valid in a Deployment.
var oddTemplates = map[string]string{
	"exported": `{metadata: {name: a, namespace: b, uid: c, resourceVersion: "1", generation: 2, creationTimestamp: null, labels: {app: a},
  annotations: {a: ""}, ownerReferences: [{apiVersion: v1, kind: Pod, name: a, uid: c}]},
  spec: {containers: [{name: a, image: a, resources: {}, env: null, args: []}], securityContext: {}, serviceAccount: default}}`,
	// One at a time, as any one repeat changes how the whole Deployment is written.
	"two-variables":  `{metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a, env: [{name: PATH, value: /a}, {name: PATH, value: "$(PATH):/b"}]}]}}`,
	"two-in-an-init": `{metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}], initContainers: [{name: i, image: a, env: [{name: A}, {name: A}]}]}}`,
	"two-ports": `{metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a,
  ports: [{name: http, containerPort: 80}, {name: metrics, containerPort: 80}, {containerPort: 81}, {containerPort: 81}]}]}}`,
	"two-aliases": `{metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}],
  hostAliases: [{ip: 127.0.0.1, hostnames: [a]}, {ip: 127.0.0.1, hostnames: [b]}]}}`,
	"two-secrets": `{metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}], imagePullSecrets: [{name: a}, {name: a}, {}]}}`,
	"numbers": `{metadata: {labels: {app: a}}, spec: {terminationGracePeriodSeconds: 86400, securityContext: {runAsUser: 2147483647, fsGroup: 0},
  tolerations: [{operator: Exists}, {key: a, operator: Exists, effect: NoExecute, tolerationSeconds: -1}],
  containers: [{name: a, image: a, resources: {requests: {cpu: .25, memory: 129e6, ephemeral-storage: 1.5Gi}, limits: {cpu: "+1", hugepages-2Mi: 0, memory: 1Ei}}}]}}`,
	"sidecars": `{metadata: {labels: {app: a}}, spec: {shareProcessNamespace: true, readinessGates: [{conditionType: example.com/a}],
  initContainers: [{name: i, image: a, restartPolicy: Always, ports: [{containerPort: 53, protocol: UDP}], startupProbe: {grpc: {port: 9, service: ""}}}],
  containers: [{name: a, image: a, ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}, {containerPort: 54, protocol: SCTP}],
    lifecycle: {postStart: {httpGet: {port: 53, httpHeaders: [{name: a, value: "1"}, {name: a, value: "2"}]}}, preStop: {exec: {command: [a]}}},
    resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}], stdin: true, tty: true}, {name: b, image: a, ports: [{containerPort: 53}]}]}}`,
	"node": `{metadata: {labels: {app: a}}, spec: {hostNetwork: true, hostIPC: true, dnsPolicy: None, dnsConfig: {nameservers: [127.0.0.1], options: [{name: ndots}]},
  os: {name: linux}, schedulerName: other, hostname: a, subdomain: b, setHostnameAsFQDN: true,
  affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Gt, values: ["1"]}]}]}}},
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: a, whenUnsatisfiable: DoNotSchedule}, {maxSkew: 1, topologyKey: a, whenUnsatisfiable: ScheduleAnyway}],
  containers: [{name: a, image: a, ports: [{containerPort: 80, hostPort: 80}], securityContext: {privileged: true, capabilities: {add: [IPC_LOCK, IPC_LOCK]}}}]}}`,
	"volumes": `{metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a,
    volumeMounts: [{name: shm, mountPath: /dev/shm}, {name: shm, mountPath: /a, subPathExpr: "$(POD)"}], env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}],
  volumes: [{name: shm, emptyDir: {medium: Memory, sizeLimit: 8Gi}}, {name: bare}, {name: nfs, nfs: {server: a, path: /}},
    {name: csi, csi: {driver: a.example.com, volumeAttributes: {a: b}}},
    {name: claim, ephemeral: {volumeClaimTemplate: {metadata: {labels: {a: b}}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}},
    {name: all, projected: {defaultMode: 0440, sources: [{serviceAccountToken: {path: t}}, {secret: {name: a, optional: true}},
      {downwardAPI: {items: [{path: m, resourceFieldRef: {containerName: a, resource: limits.memory, divisor: 1Mi}}]}}]}}]}}`,
}

func TestWhatADeploymentsTemplateMayHoldReachesThePods(t *testing.T) {
	s := newSpace(t)
	for name, template := range oddTemplates {
		const text = `{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {selector: {matchLabels: {app: a}}, template: %s}}`
		// The API server fills in its defaults, and drops what its feature gates do not know.
		plain := kube.Parse[appsv1.Deployment](s, fmt.Sprintf(text, "apps/v1", "Deployment", name, template))
		require.NoError(t, s.Client.Create(t.Context(), plain, client.DryRunAll), name)
		s.Create(fromYAML(s, fmt.Sprintf(text, v1alpha1.GroupVersion, "ModelServer", name+"-proxied", template)))
		s.AwaitReady(&v1alpha1.ModelServer{ObjectMeta: kube.Named(name + "-proxied")})
		// The proxy moves a port's name and lengthens the grace period, so only a pod without it is the template's alone.
		s.Create(fromYAML(s, fmt.Sprintf(text, v1alpha1.GroupVersion, "ModelServer", name, template+", proxy: {enabled: false}")))
		server := &v1alpha1.ModelServer{ObjectMeta: kube.Named(name)}
		s.AwaitReady(server)
		wanted, got := plain.Spec.Template.Spec, s.Pod(server).Spec
		for _, containers := range [][]corev1.Container{wanted.InitContainers, wanted.Containers} {
			for i := range containers { // The one default that is ours: a crash should tell its last lines.
				containers[i].TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
			}
		}
		assert.True(t, equality.Semantic.DeepDerivative(wanted, got), "%s:\n%v\n%v", name, &wanted, &got)
	}
}

func TestATemplateWithARepeatedKeyRestsScalesAndLeavesNothingBehind(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	setEnv := func(env ...corev1.EnvVar) {
		t.Helper()
		s.Edit(server, func() { mainContainer(server).Env = env })
		s.AwaitReady(server)
		assertAtRest(s, server)
		assert.Equal(t, env, deployment(s).Spec.Template.Spec.Containers[0].Env)
	}
	repeated := []corev1.EnvVar{{Name: "A", Value: "1"}, {Name: "B", Value: "$(A)"}, {Name: "A", Value: "2"}}
	setEnv(repeated...)

	pod, d := s.Pod(server), deployment(s)
	s.Edit(d, func() { d.Labels["theirs"] = "stays" })
	s.Scale(server, 2)
	s.AwaitReady(server)
	assert.Contains(t, s.PodNames(server), pod.Name)
	assert.Contains(t, deployment(s).Labels, "theirs")

	setEnv(corev1.EnvVar{Name: "C"})
	setEnv()

	// A rollback whose revisions are gone is read back from the Deployment.
	mustPlugin(s, "rollback", "llm", "--to", "2")
	s.AwaitObject(server, func(c *assert.CollectT) { assert.EqualValues(c, 5, server.Status.CurrentRevision) })
	pods := s.PodNames(server)
	s.Delete(revision(2))
	s.Delete(revision(5))
	s.AwaitObject(server, func(c *assert.CollectT) { assert.EqualValues(c, 6, server.Status.CurrentRevision) })
	assert.Equal(t, repeated, deployment(s).Spec.Template.Spec.Containers[0].Env)
	assert.Equal(t, pods, s.PodNames(server))
}

//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/repo"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// installation is what a user has made with a released chart, controller and plugin.
type installation struct {
	*node.Space
	// image is the released one.
	image string
	model *model.Model
	// updated has two revisions, add-ons, a named signer and an Autoscaler. rolledBack is held at its first revision.
	// gated cuts connections, and has a model of its own to tamper with.
	updated, rolledBack, gated *v1alpha1.ModelServer
	gatedModel                 *model.Model
	autoscaler                 *v1alpha1.Autoscaler
	// plain sets no switch, and has a model of its own too.
	plain      *v1alpha1.ModelServer
	plainModel *model.Model
	// idle have no replicas.
	idle []*v1alpha1.ModelServer
	// newer is nil for [releaseWithoutProxy].
	newer *proxyAndSourceServers
}

// check is a part of the test that changes only servers which no other part looks at.
type check func(*installation)

// together runs checks side by side, as subtests.
func (in *installation) together(t *testing.T, checks map[string]check) {
	t.Helper()
	var all sync.WaitGroup
	for name, run := range checks {
		all.Go(func() {
			t.Run(name, func(t *testing.T) {
				own := *in
				own.Space = &node.Space{Space: &kube.Space{TB: t, Client: in.Client, Namespace: in.Namespace}, Dir: in.Dir, Cluster: in.Cluster}
				run(&own)
			})
		})
	}
	all.Wait()
}

// It is not parallel, since it replaces the chart.
func TestAnUpgradeFromEachReleaseRestartsNoPodAndKeepsWhatWasStored(t *testing.T) {
	repo.ForEachRelease(t, func(t *testing.T, tree string) {
		in := installRelease(t, tree)
		before := in.workloads()
		stop := in.Traffic(in.URL("updated"))

		helm(in.Space, "upgrade", "modelkeel", ".", "--reset-then-reuse-values", "--set", "image.tag=next")
		in.awaitLeader("localhost/modelkeel:next")
		in.editAll(func(server *v1alpha1.ModelServer) { *server.Spec.RevisionHistoryLimit++ }) // This makes no revision.
		require.Equal(t, before, in.workloads())
		in.AwaitBlocked(in.rolledBack, v1alpha1.ReasonRolledBack)
		in.AwaitAnswer(in.URL("rolled-back"), model.Answer+" one")
		in.AwaitCondition(in.updated, v1alpha1.ConditionModelVerified, metav1.ConditionTrue, v1alpha1.ReasonVerified)
		assert.Equal(t, in.model.Digest, in.updated.Status.Models[0].Digest)
		if in.newer != nil {
			in.assertCanaryIsAsItWas()
		}

		t.Log("a change to only the Service makes a revision, and leaves the pods alone")
		// Any new revision ends a rollback, and starts a canary again.
		settled := slices.DeleteFunc(in.servers(), func(s *v1alpha1.ModelServer) bool { return s.Status.Rollback != nil || s.Status.Canary != nil })
		in.editEach(settled, func(server *v1alpha1.ModelServer) { server.Spec.Service.Labels = map[string]string{"upgraded": "true"} })
		after := in.workloads()
		assert.Len(t, after.Revisions, len(before.Revisions)+len(settled))
		after.Revisions = before.Revisions
		require.Equal(t, before, after)

		checks := map[string]check{
			"an Autoscaler and a rollback to a released revision": func(in *installation) {
				in.checkAutoscaler()
				in.checkRollbackToAReleasedRevision()
			},
			"a released agent":          (*installation).checkReleasedAgent,
			"the end of a rollback":     (*installation).checkEndOfRollback,
			"a new image moves no port": (*installation).checkImageBump,
			"the changelog's step":      (*installation).checkStepToTheNewDefaults,
		}
		if in.newer != nil {
			maps.Copy(checks, proxyAndSourceChecks)
		}
		in.together(t, checks)
		stop()
		assert.NotEqual(t, before.Pods, in.workloads().Pods, "the comparison sees a pod that was replaced")
		assert.NotEqual(t, before.Templates, in.workloads().Templates, "the comparison sees a new template")
	})
}

func installRelease(t *testing.T, tree string) *installation {
	t.Helper()
	s, tag := node.NewSpace(t, nil), filepath.Base(tree)
	in := &installation{Space: s, image: "localhost/modelkeel:" + tag, model: s.NewModel(), gatedModel: model.New(t, s.Dir+"/gated/llm")}
	require.NoError(t, os.WriteFile(s.Dir+"/key.pub", []byte(in.model.Key.Public), 0o644))
	t.Cleanup(func() {
		helm(s, "upgrade", "modelkeel", ".", "--reset-values", "--set", "trust.signers.release.withdrawn=true")
	})
	helm(s, "upgrade", "modelkeel", tree, "--reset-values", "--set-string", "image.tag="+tag, "--set", "imports.enabled=true",
		"--set-file", "trust.signers.release.publicKey="+s.Dir+"/key.pub")
	in.awaitLeader(in.image)

	in.createIdleServers(tree)
	if tag != releaseWithoutProxy {
		in.createProxyAndSourceServers()
	}
	in.createRunningServers()
	if in.newer != nil {
		in.startCanary()
	}
	for _, name := range []string{"updated", "rolled-back"} {
		in.setSuffix(name, " two")
	}
	awaitCurrent(s, in.updated, 2)
	awaitCurrent(s, in.rolledBack, 2)
	_, err := repo.Run(t.Context(), filepath.Join(tree, "dist", runtime.GOARCH, "kubectl-modelkeel"), "rollback", "rolled-back", "--namespace", s.Namespace)
	require.NoError(t, err)
	awaitCurrent(s, in.rolledBack, 3)
	s.AwaitPolicies(in.autoscaler, 1, "forecast=Failed", "1=Applied")
	if in.newer != nil {
		in.awaitProxyAndSourceServers()
	}
	in.editAll(func(*v1alpha1.ModelServer) {})
	s.AwaitDrained()
	return in
}

func (in *installation) createRunningServers() {
	configured := func(name string) *v1alpha1.ModelServer {
		in.Create(&corev1.ConfigMap{ObjectMeta: kube.Named(name), Data: map[string]string{"SUFFIX": " one"}})
		server := in.Server(name, in.model)
		node.Main(server).EnvFrom = []corev1.EnvFromSource{*kube.Parse[corev1.EnvFromSource](in, "configMapRef: {name: "+name+"}")}
		return server
	}
	in.updated, in.rolledBack, in.gated = configured("updated"), configured("rolled-back"), in.Server("gated", in.gatedModel)
	in.updated.Spec.Models[0].Signer = v1alpha1.Signer{Name: "release"}
	in.updated.Spec.Addons = []v1alpha1.Addon{{Name: "pdb"}, {Name: "networkpolicy"}}
	in.gated.Spec.Template.Spec.Volumes[0] = node.HostPath("models", in.Dir+"/gated")
	in.gated.Spec.Models[0].Signer = v1alpha1.Signer{CertificateAuthority: model.NewChain().Certify(in.gatedModel)}
	in.gated.Spec.ContinuousValidation.CutConnections = new(true)
	in.autoscaler = kube.Parse[v1alpha1.Autoscaler](in, `{metadata: {name: updated}, spec: {maxReplicas: 2, interval: 1s,
  scaleTargetRef: {apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, name: updated},
  policy: {type: Chain, chain: [{id: forecast, type: Webhook, webhook: {service: {name: absent}}}, {type: Fixed, fixed: {replicas: 1}}]}}}`)
	in.plainModel = model.New(in, in.Dir+"/plain/llm")
	in.plain = in.Server("plain", in.plainModel)
	in.plain.Spec.Template.Spec.Volumes[0] = node.HostPath("models", in.Dir+"/plain")
	in.Create(in.updated, in.rolledBack, in.gated, in.plain, in.autoscaler)
	for _, server := range []*v1alpha1.ModelServer{in.updated, in.rolledBack, in.gated, in.plain} {
		in.AwaitReady(server)
	}
}

// createIdleServers covers more of the spec than could run here, with no replicas: the release's examples, and the fields that they lack.
func (in *installation) createIdleServers(tree string) {
	examples, err := filepath.Glob(tree + "/examples/*.yaml")
	require.NoError(in, err)
	require.NotEmpty(in, examples)
	shared := kube.NewSpace(in, in.Cluster, nil)
	shared.Create(kube.Parse[corev1.Secret](in, `{metadata: {name: token, annotations: {modelkeel.dev/share-with: "*"}}, stringData: {TOKEN: a}}`))
	in.Create(&corev1.ConfigMap{ObjectMeta: kube.Named("live")}, &corev1.ConfigMap{ObjectMeta: kube.Named("files"), Data: map[string]string{"a": "b"}},
		kube.Parse[corev1.PersistentVolumeClaim](in, "{metadata: {name: models}, spec: {accessModes: [ReadOnlyMany], resources: {requests: {storage: 1Gi}}}}"))
	manifests := []string{fmt.Sprintf(`
metadata: {name: placed, annotations: {modelkeel.dev/restarted-at: "2020-01-01T00:00:00Z"}}
spec:
  strategy: {type: Recreate}
  minReadySeconds: 5
  placements: [{name: a, weight: 2, nodeSelector: {pool: a}}, {name: b, tolerations: [{operator: Exists}], resources: {limits: {memory: 1Gi}}}]
  imports: [{kind: Secret, namespace: %s, name: token}]
  rollout: {liveConfigMaps: [live], onFailure: Rollback}
  service: {name: front, type: Headless, annotations: {a: b}}
  agent: {port: 9000, resources: {limits: {memory: 100Mi}}}
  continuousValidation: {interval: 1m, watch: false, failureThreshold: 2, recovery: Resume}
  models: [{path: /models/a, signature: /files/a, ignorePaths: [cache], allowSymlinks: true, signer: {name: release}}]
  template:
    spec:
      containers:
        - name: server
          image: server
          envFrom: [{secretRef: {name: token}}, {configMapRef: {name: live}}]
          volumeMounts: [{name: models, mountPath: /models, subPath: team}, {name: files, mountPath: /files}]
      volumes: [{name: models, persistentVolumeClaim: {claimName: models}}, {name: files, configMap: {name: files}}]`, shared.Namespace)}
	for _, example := range examples {
		manifests = append(manifests, model.Read(in, example))
	}
	for _, manifest := range manifests {
		server := kube.Parse[v1alpha1.ModelServer](in, manifest)
		server.Spec.Replicas = new(int32(0))
		in.Create(server)
		in.idle = append(in.idle, server)
	}
}

func (in *installation) awaitLeader(image string) {
	in.Helper()
	in.Await("a leader with the image "+image, func(c *assert.CollectT) { assert.Equal(c, image, in.Leader().Spec.Containers[0].Image) })
}

func (in *installation) servers() (servers []*v1alpha1.ModelServer) {
	var list v1alpha1.ModelServerList
	require.NoError(in, in.Client.List(in.Context(), &list))
	for i := range list.Items {
		servers = append(servers, &list.Items[i])
	}
	return servers
}

func (in *installation) setSuffix(configMap, suffix string) {
	config := &corev1.ConfigMap{ObjectMeta: kube.Named(configMap)}
	in.Edit(config, func() { config.Data["SUFFIX"] = suffix })
}

func (in *installation) editAll(change func(*v1alpha1.ModelServer)) {
	in.Helper()
	in.editEach(in.servers(), change)
}

// editEach changes the servers, and waits until the controller has rolled out each, or paused its canary.
func (in *installation) editEach(servers []*v1alpha1.ModelServer, change func(*v1alpha1.ModelServer)) {
	in.Helper()
	for _, server := range servers {
		in.Edit(server, func() { change(server) })
	}
	for _, server := range servers {
		in.AwaitObject(server, func(c *assert.CollectT) {
			assert.Equal(c, server.Generation, server.Status.ObservedGeneration)
			if in.newer != nil && server.Name == in.newer.canary.Name {
				assert.Equal(c, []string{v1alpha1.ReasonCanaryPaused}, kube.Reasons(server))
				return
			}
			assert.Empty(c, server.Status.Blockers)
			assert.Positive(c, server.Status.CurrentRevision)
			assert.Equal(c, server.Status.LatestRevision, server.Status.CurrentRevision)
		})
	}
}

// workloads is what an upgrade may not change.
type workloads struct {
	Revisions, Pods, ConfigMaps, Addons []string
	Templates                           map[string]corev1.PodTemplateSpec
}

func (in *installation) workloads() workloads {
	in.Helper()
	var (
		pods        corev1.PodList
		deployments appsv1.DeploymentList
		budgets     policyv1.PodDisruptionBudgetList
		policies    networkingv1.NetworkPolicyList
	)
	for _, list := range []client.ObjectList{&pods, &deployments, &budgets, &policies} {
		require.NoError(in, in.Client.List(in.Context(), list))
	}
	w := workloads{
		Revisions:  strings.Fields(in.Kubectl("get", "modelserverrevisions", "--output=name")),
		ConfigMaps: strings.Fields(in.Kubectl("get", "configmaps", "--output=name")),
		Templates:  map[string]corev1.PodTemplateSpec{},
	}
	for _, pod := range pods.Items {
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			w.Pods = append(w.Pods, fmt.Sprintf("%s/%s, %d restarts", pod.Name, container.Name, container.RestartCount))
		}
	}
	for _, d := range deployments.Items {
		w.Templates[d.Name] = d.Spec.Template
	}
	require.Len(in, budgets.Items, 1)
	require.Len(in, policies.Items, 1)
	w.Addons = []string{budgets.Items[0].Spec.String(), policies.Items[0].Spec.String()}
	return w
}

func (in *installation) agentImage(server *v1alpha1.ModelServer) string {
	in.Helper()
	containers := in.Pods(server)[0].Spec.InitContainers
	return containers[slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == v1alpha1.AgentName })].Image
}

func (in *installation) checkAutoscaler() {
	in.Edit(in.autoscaler, func() { in.autoscaler.Spec.Policy.Chain[1].Fixed.Replicas = 2 })
	in.AwaitPolicies(in.autoscaler, 2, "forecast=Failed", "1=Applied")
	awaitReplicas(in.Space, in.updated, 2)
}

func (in *installation) checkRollbackToAReleasedRevision() {
	out, code := plugin(in.Space, "rollback", "updated", "--to", "1")
	require.Zero(in, code, out)
	awaitCurrent(in.Space, in.updated, 4)
	in.AwaitDrained()
	in.AwaitAnswer(in.URL("updated"), model.Answer+" one")
	in.AwaitBlocked(in.updated, v1alpha1.ReasonRolledBack)
}

func (in *installation) checkReleasedAgent() {
	url, tampered := in.URL("gated"), in.Pod(in.gated)
	require.Equal(in, in.image, in.agentImage(in.gated))
	in.gatedModel.Flip(model.Weights)
	in.AwaitRefusal(url)
	in.AwaitBlocked(in.gated, v1alpha1.ReasonModelTampered, model.Weights)
	in.gatedModel.Flip(model.Weights)
	in.AwaitReady(in.gated)
	in.AwaitAnswer(url, model.Answer)
	assert.NotEqual(in, tampered.Name, in.Pod(in.gated).Name)
}

// checkEndOfRollback also shows that the new agent arrives when the pods change anyway.
func (in *installation) checkEndOfRollback() {
	in.setSuffix("rolled-back", " three")
	awaitCurrent(in.Space, in.rolledBack, 4)
	in.AwaitReady(in.rolledBack)
	in.AwaitAnswer(in.URL("rolled-back"), model.Answer+" three")
	assert.Equal(in, "localhost/modelkeel:next", in.agentImage(in.rolledBack))
}

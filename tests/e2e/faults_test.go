//go:build e2e

package e2e

import (
	"context"
	"errors"
	"flag"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/repo"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

var helmPath = flag.String("helm", "", "the program helm, of version 4")

func tryHelm(s *node.Space, namespace string, args ...string) error {
	_, err := repo.Run(context.WithoutCancel(s.Context()), *helmPath, append(args, "--namespace", namespace, "--wait", "--timeout", kube.Patience.String())...)
	return err
}

// helm acts on the chart's release.
func helm(s *node.Space, args ...string) {
	s.Helper()
	require.NoError(s, tryHelm(s, "modelkeel", args...))
}

// outage is what the faults of [TestNoFaultFailsARequestOrRestartsAPod] act on.
type outage struct {
	*node.Space
	// signer is the flag that gives the chart the key of both servers' models.
	signer string
	// victim is a second server, which a fault may change, with its model and its address.
	victim *v1alpha1.ModelServer
	model  *model.Model
	url    string
}

// It is not parallel, since it takes away the controller and the API server. Each fault begins where the last has ended.
func TestNoFaultFailsARequestOrRestartsAPod(t *testing.T) {
	s := node.NewSpace(t, nil)
	m, second := s.NewModel(), node.NewSpace(t, nil)
	o := outage{Space: second, signer: "--set-file=trust.signers.release.publicKey=" + s.Dir + "/key.pub", model: second.NewModel()}
	require.NoError(t, os.WriteFile(s.Dir+"/key.pub", []byte(m.Key.Public+o.model.Key.Public), 0o644))
	helm(s, "upgrade", "modelkeel", ".", o.signer)
	t.Cleanup(func() {
		helm(s, "uninstall", "other", "--ignore-not-found")
		helm(s, "upgrade", "modelkeel", ".", "--install", "--reset-values", "--take-ownership", "--set", "trust.signers.release.withdrawn=true")
	})

	steady := s.Server("llm", m)
	steady.Spec.Models[0].Signer, steady.Spec.Replicas = v1alpha1.Signer{Name: "release"}, new(int32(2))
	o.victim = second.Server("llm", o.model)
	o.victim.Spec.Models[0].Signer, o.victim.Spec.ContinuousValidation.Recovery = v1alpha1.Signer{Name: "release"}, v1alpha1.RecoveryResume
	url := s.Serve(steady, model.Answer)
	o.url = second.Serve(o.victim, model.Answer)
	pods := s.PodNames(steady)

	for _, fault := range []struct {
		name  string
		cause func(outage)
	}{
		{"an upgrade to a new image", outage.upgrade},
		{"a rollback of the release", outage.rollBack},
		{"a kill in mid-rollout", outage.killInRollout},
		{"a change of leader", outage.changeLeader},
		{"a restart of the API server", outage.restartAPIServer},
		{"an uninstall and a reinstall", outage.reinstall},
		{"a reinstall under another name", outage.rename},
	} {
		t.Log(fault.name)
		stop := s.Traffic(url)
		fault.cause(o)
		// A change that makes no revision shows that a controller has been over the server since.
		s.Edit(steady, func() { *steady.Spec.RevisionHistoryLimit++ })
		s.AwaitReady(steady)
		stop()
		assert.EqualValues(t, 1, steady.Status.LatestRevision)
		require.Equal(t, pods, s.PodNames(steady))
		for _, pod := range slices.Concat(s.Pods(steady), second.Pods(o.victim)) {
			require.Zero(t, pod.Status.ContainerStatuses[0].RestartCount+pod.Status.InitContainerStatuses[0].RestartCount)
		}
	}
}

func (o outage) awaitLeader(check func(c *assert.CollectT, leader *corev1.Pod)) {
	o.Helper()
	o.Await("the new leader", func(c *assert.CollectT) { check(c, o.Leader()) })
}

func (o outage) upgrade() {
	helm(o.Space, "upgrade", "modelkeel", ".", "--reuse-values", "--set", "image.tag=next")
	o.awaitLeader(func(c *assert.CollectT, leader *corev1.Pod) {
		assert.Equal(c, "localhost/modelkeel:next", leader.Spec.Containers[0].Image)
	})
}

func (o outage) rollBack() {
	helm(o.Space, "rollback", "modelkeel")
	o.awaitLeader(func(c *assert.CollectT, leader *corev1.Pod) {
		assert.NotEqual(c, "localhost/modelkeel:next", leader.Spec.Containers[0].Image)
	})
}

func (o outage) killInRollout() {
	stop, controller := o.Traffic(o.url), o.ControllerPID(o.Leader())
	o.Edit(o.victim, func() { node.Main(o.victim).Args = append(node.Main(o.victim).Args, "--loading", "3s") })
	o.Await("the new pod", func(c *assert.CollectT) { assert.Len(c, o.Pods(o.victim), 2) })
	require.NoError(o, syscall.Kill(controller, syscall.SIGKILL))
	o.AwaitReady(o.victim)
	o.AwaitDrained()
	stop()
	assert.EqualValues(o, 2, o.victim.Status.LatestRevision)
}

func (o outage) changeLeader() {
	helm(o.Space, "upgrade", "modelkeel", ".", "--reuse-values", "--set", "replicas=2")
	old := o.Leader()
	require.NoError(o, o.Cluster.Delete(o.Context(), old))
	o.awaitLeader(func(c *assert.CollectT, leader *corev1.Pod) { assert.NotEqual(c, old.Name, leader.Name) })
}

func (o outage) restartAPIServer() {
	// A wait of the plugin, which only a change after the restart ends.
	o.Edit(o.victim, func() { o.victim.Spec.Container = "absent" })
	wait := exec.CommandContext(o.Context(), repo.Path(*pluginPath), "why", "llm", "--wait", "3m", "--namespace", o.Namespace)
	said, err := wait.StdoutPipe()
	require.NoError(o, errors.Join(err, wait.Start()))
	_, err = said.Read(make([]byte, 1))
	require.NoError(o, err)

	old := o.APIServerPID()
	require.NoError(o, syscall.Kill(old, syscall.SIGKILL))
	o.Await("the API server", func(c *assert.CollectT) {
		require.ErrorIs(c, syscall.Kill(old, 0), syscall.ESRCH)
		_, err := repo.Run(o.Context(), "kubectl", "get", "--raw", "/readyz")
		require.NoError(c, err)
		require.NoError(c, o.Refresh(o.victim))
		assert.NoError(c, o.Client.Update(o.Context(), o.victim, client.DryRunAll))
	})
	o.Edit(o.victim, func() { o.victim.Spec.Container = "" })
	assert.NoError(o, wait.Wait())
}

func (o outage) uninstall() {
	helm(o.Space, "uninstall", "modelkeel")
	o.AwaitNoController()
}

func (o outage) reinstall() {
	pod := o.Pod(o.victim)
	o.uninstall()
	o.model.Flip(model.Weights)
	o.AwaitRefusal(o.url)
	o.model.Flip(model.Weights)
	o.AwaitAnswer(o.url, model.Answer)
	helm(o.Space, "install", "modelkeel", ".", o.signer)
	o.AwaitReady(o.victim)
	assert.Equal(o, pod.UID, o.Pod(o.victim).UID)
}

func (o outage) rename() {
	o.uninstall()
	helm(o.Space, "install", "other", ".", o.signer, "--take-ownership")
	// The admission policy now lets the other service account write revisions.
	o.Edit(o.victim, func() { o.victim.Spec.Service.Labels = map[string]string{"a": "b"} })
	o.AwaitReady(o.victim)
}

func TestHelmWaitsForOurKindsAndFailsOnAStalledOne(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	model.Of(t, s.Dir, map[string]string{
		"Chart.yaml": "{apiVersion: v2, name: team, version: 1.0.0}",
		"templates/llm.yaml": `
apiVersion: modelkeel.dev/v1alpha1
kind: ModelServer
metadata: {name: llm}
spec:
  container: {{ .Values.container }}
  template:
    spec:
      containers:
        - {name: server, image: localhost/standin:test, args: [--loading, 3s], ports: [{containerPort: 8000}], readinessProbe: {httpGet: {}, periodSeconds: 1}}
---
apiVersion: modelkeel.dev/v1alpha1
kind: Autoscaler
metadata: {name: llm}
spec: {scaleTargetRef: {apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, name: llm}, maxReplicas: 1, interval: 1s, policy: {type: Fixed, fixed: {replicas: 1}}}`,
	})
	require.NoError(t, tryHelm(s, s.Namespace, "install", "team", s.Dir, "--set", "container=server"))
	assert.Equal(t, "True True ", s.Kubectl("get", "msrv,autoscaler", "-o", `jsonpath={range .items[*]}{.status.conditions[?(@.type=="Ready")].status} {end}`))

	err := tryHelm(s, s.Namespace, "upgrade", "team", s.Dir, "--set", "container=other")
	require.ErrorContains(t, err, `spec.container is "other"`)
	assert.NotContains(t, err.Error(), "deadline")
}

//go:build integration

package integration

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func snapshots(s *kube.Space) []corev1.ConfigMap {
	s.Helper()
	var list corev1.ConfigMapList
	assert.NoError(s, s.Client.List(s.Context(), &list, client.HasLabels{v1alpha1.LabelServer}))
	return list.Items
}

func awaitSnapshots(s *kube.Space, values ...string) {
	s.Helper()
	s.Await("the snapshots", func(c *assert.CollectT) {
		var got []string
		for _, snapshot := range snapshots(s) {
			got = append(got, snapshot.Data["VALUE"])
		}
		assert.ElementsMatch(c, values, got)
	})
}

func TestEveryWayToNameAConfigMapGetsASnapshotAndNoSecretDoes(t *testing.T) {
	s := newSpace(t)
	for _, name := range []string{"volume", "projected", "env", "from", "live"} {
		s.Create(&corev1.ConfigMap{ObjectMeta: kube.Named(name), Data: map[string]string{"VALUE": name}, BinaryData: map[string][]byte{"raw": {0xff}}})
	}
	s.Create(&corev1.Secret{ObjectMeta: kube.Named("env"), StringData: map[string]string{"token": "hunter2"}})
	server := serve(s, kube.Parse[v1alpha1.ModelServer](t, `
metadata: {name: llm}
spec:
  rollout: {liveConfigMaps: [live]}
  template:
    spec:
      initContainers:
        - {name: init, image: v1, envFrom: [{configMapRef: {name: from}}, {configMapRef: {name: absent, optional: true}}]}
      containers:
        - name: server
          image: v1
          env:
            - {name: A, valueFrom: {configMapKeyRef: {name: env, key: VALUE}}}
            - {name: B, valueFrom: {secretKeyRef: {name: env, key: token}}}
      volumes:
        - {name: a, configMap: {name: volume}}
        - {name: b, projected: {sources: [{configMap: {name: projected}}, {configMap: {name: live}}]}}`))
	awaitSnapshots(s, "volume", "projected", "env", "from")
	for _, snapshot := range snapshots(s) {
		assert.True(t, *snapshot.Immutable)
		assert.Equal(t, []byte{0xff}, snapshot.BinaryData["raw"])
	}
	pod := s.Pod(server).Spec
	assert.Regexp(t, `^llm-volume-\w{8} llm-projected-\w{8} live llm-env-\w{8} env llm-from-\w{8} absent$`, strings.Join([]string{
		pod.Volumes[0].ConfigMap.Name, pod.Volumes[1].Projected.Sources[0].ConfigMap.Name, pod.Volumes[1].Projected.Sources[1].ConfigMap.Name,
		pod.Containers[0].Env[0].ValueFrom.ConfigMapKeyRef.Name, pod.Containers[0].Env[1].ValueFrom.SecretKeyRef.Name,
		pod.InitContainers[0].EnvFrom[0].ConfigMapRef.Name, pod.InitContainers[0].EnvFrom[1].ConfigMapRef.Name,
	}, " "))
	stored, err := json.Marshal(listKind(s, kindRevision)[0].Object)
	require.NoError(t, err)
	assert.NotRegexp(t, "hunter2|aHVudGVyMg", string(stored))

	// Neither a live ConfigMap's data nor another's metadata is an input.
	live, volume := &corev1.ConfigMap{ObjectMeta: kube.Named("live")}, &corev1.ConfigMap{ObjectMeta: kube.Named("volume")}
	s.Edit(live, func() { live.Data["VALUE"] = "edited" })
	s.Edit(volume, func() { volume.Labels = map[string]string{"a": "b"} })
	assertAtRest(s, server)
	awaitHistory(s, "1*")

	s.Create(&corev1.ConfigMap{ObjectMeta: kube.Named("absent")})
	awaitHistory(s, "1", "2*")
}

func TestAnEditedConfigMapRollsThePodsAndItsSnapshotGoesWithItsRevision(t *testing.T) {
	s := newSpace(t)
	server := configured(s, "one")
	server.Spec.RevisionHistoryLimit = new(int32(1))
	serve(s, server)
	configure(s, "two")
	awaitHistory(s, "1", "2*")
	assert.Equal(t, "two", configOf(s, s.Pod(server)))
	awaitSnapshots(s, "one", "two")

	configure(s, "three")
	awaitHistory(s, "2", "3*")
	awaitSnapshots(s, "two", "three")

	require.NoError(t, s.Client.DeleteAllOf(t.Context(), &corev1.ConfigMap{}, client.HasLabels{v1alpha1.LabelServer}))
	awaitSnapshots(s, "three")
	code, out := plugin(s, "rollback", "llm")
	assert.Equal(t, 1, code, out)
	assert.Contains(t, out, `revision 2 needs the ConfigMap "llm-config-`)
	s.AwaitReady(server) // The plugin has withdrawn its request.
	awaitHistory(s, "2", "3*")
}

func TestWhatServesGoesOnWhileNoRevisionCanBeMade(t *testing.T) {
	s := newSpace(t)
	server := serve(s, configured(s, "one"))
	pods := s.PodNames(server)

	configure(s, strings.Repeat("x", 100_000))
	s.AwaitBlocked(server, v1alpha1.ReasonSourceTooLarge, "100005 bytes", "maxBytes is 100000", "liveConfigMaps")
	s.Delete(&corev1.ConfigMap{ObjectMeta: kube.Named("config")})
	awaitData(s, server, v1alpha1.ReasonSourceNotFound, `ConfigMap "config" does not exist (envFrom of container "server")`)
	s.AwaitReady(server)
	setImage(s, server, "v2")
	s.AwaitBlocked(server, v1alpha1.ReasonSourceNotFound)
	setImage(s, server, "v1")
	configured(s, "one")
	s.AwaitCondition(server, v1alpha1.ConditionReferencedDataReady, "True", v1alpha1.ReasonResolved)

	s.Edit(server, func() { mainContainer(server).Args = []string{strings.Repeat("x", 1<<20)} })
	s.AwaitBlocked(server, v1alpha1.ReasonSourceTooLarge, "too large to store")
	awaitHistory(s, "1*")
	awaitSnapshots(s, "one")
	assert.Equal(t, pods, s.PodNames(server))
}

func TestAFailedReadOfAnOptionalConfigMapIsRetriedAndChangesNothing(t *testing.T) {
	s := newSpace(t)
	server := configured(s, "one")
	mainContainer(server).EnvFrom[0].ConfigMapRef.Optional = new(true)
	serve(s, server)
	assertAtRest(s, server)

	var reads atomic.Int32
	operator.setHook(s, func(r *http.Request) int {
		assert.False(t, isWrite(r), "%s %s", r.Method, r.URL)
		if strings.HasSuffix(r.URL.Path, "/configmaps/config") && reads.Add(1) == 1 {
			return http.StatusInternalServerError
		}
		return 0
	})
	defer operator.setHook(s, nil)
	touchConfig(s)
	s.Await("the second read", func(c *assert.CollectT) { assert.EqualValues(c, 2, reads.Load()) })
	assertAtRest(s, server)
}

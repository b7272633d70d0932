//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func needToken(s *kube.Space, server *v1alpha1.ModelServer) {
	mainContainer(server).Env = *kube.Parse[[]corev1.EnvVar](s, "[{name: TOKEN, valueFrom: {secretKeyRef: {name: token, key: token}}}]")
}

func token(value string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: kube.Named("token"), Data: map[string][]byte{"token": []byte(value)}}
}

func awaitData(s *kube.Space, server *v1alpha1.ModelServer, reason string, parts ...string) {
	s.Helper()
	s.AwaitCondition(server, v1alpha1.ConditionReferencedDataReady, metav1.ConditionFalse, reason, parts...)
}

func TestRunningPodsAreLeftAloneWhileASecretIsMissing(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	pods := s.PodNames(server)
	s.Edit(server, func() { needToken(s, server); server.Spec.Service.Labels = map[string]string{"goes": "ahead"} })
	s.AwaitBlocked(server, v1alpha1.ReasonSourceNotFound, `Secret "token"`)
	svc := service("llm")
	s.AwaitObject(svc, func(c *assert.CollectT) { assert.Equal(c, "ahead", svc.Labels["goes"]) })
	assertAtRest(s, server)
	assert.Equal(t, pods, s.PodNames(server))

	s.Create(token("value"))
	s.AwaitReady(server)
	assert.NotEqual(t, pods, s.PodNames(server))

	s.Delete(token(""))
	awaitData(s, server, v1alpha1.ReasonSourceNotFound)
	assert.Equal(t, metav1.ConditionTrue, kube.Condition(server, v1alpha1.ConditionReady).Status, "Ready follows its own row")
	s.Create(&corev1.Secret{ObjectMeta: kube.Named("token")})
	s.AwaitEvent(v1alpha1.ReasonSourceKeyNotFound, `has no key "token"`)
}

func TestASecretThatAppearsOnlyWithAPodIsNoDeadlock(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	s.Edit(server, func() {
		needToken(s, server)
		mainContainer(server).Image, server.Spec.Template.Spec.Volumes[0] = stuckImage, *kube.Parse[corev1.Volume](t, "{name: models, csi: {driver: secrets-store.csi.k8s.io}}")
	})
	for range 2 {
		s.Await("the new pod", func(c *assert.CollectT) {
			for _, pod := range s.Pods(server) {
				if pod.Spec.Containers[0].Image == stuckImage {
					require.NoError(c, setPodStatus(t.Context(), &pod, running(true)))
					return
				}
			}
			c.FailNow()
		})
		s.Create(token("from the driver"))
		s.AwaitReady(server)
		s.Scale(server, 0)
		s.Delete(token(""))
		s.AwaitCondition(server, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonScaledToZero)
		s.Scale(server, 1)
	}
}

func TestANamedNetworkMustExist(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	mainContainer(server).Image, server.Spec.Template.Annotations = stuckImage, map[string]string{"k8s.v1.cni.cncf.io/networks": "rdma"}
	s.Create(server)
	s.AwaitBlocked(server, v1alpha1.ReasonNetworkNotFound, `"rdma"`)

	installCRD(s, "k8s.cni.cncf.io", "NetworkAttachmentDefinition", "network-attachment-definitions")
	s.Await("its kind", func(c *assert.CollectT) {
		assert.NoError(c, s.Client.Create(t.Context(), fromYAML(s, "{apiVersion: k8s.cni.cncf.io/v1, kind: NetworkAttachmentDefinition, metadata: {name: rdma}}")))
	})
	s.AwaitBlocked(server, v1alpha1.ReasonInstancesProvisioning)
}

func TestAnImportIsCopiedOnlyWhileItIsShared(t *testing.T) {
	s, platform := newSpace(t), kube.NewSpace(t, admin, nil)
	importer := func(name string) *v1alpha1.ModelServer {
		server := newServer(s)
		needToken(s, server)
		server.Name, server.Spec.Imports = name, []v1alpha1.Import{{Kind: "Secret", Namespace: platform.Namespace, Name: "token"}}
		s.Create(server)
		return server
	}
	source, copied := token("first"), token("")
	share := func(with string) {
		platform.Edit(source, func() { source.Annotations = map[string]string{v1alpha1.AnnotationShareWith: with} })
	}
	awaitCopy := func(value string, owners int) {
		s.AwaitObject(copied, func(c *assert.CollectT) {
			assert.Equal(c, value, string(copied.Data["token"]))
			assert.Len(c, copied.OwnerReferences, owners)
		})
	}

	server := importer("llm")
	awaitData(s, server, v1alpha1.ReasonSourceUnauthorized, "share-with")
	s.AwaitReady(server)
	assertAtRest(s, server)
	require.NoError(t, s.Refresh(server))
	absent := server.Status
	platform.Create(source)
	share("someone-else," + s.Namespace + "x")
	assertAtRest(s, server)
	require.NoError(t, s.Refresh(server))
	assert.Equal(t, absent, server.Status, "nothing tells whether the Secret exists")

	share("someone-else, " + s.Namespace)
	second := importer("second")
	awaitCopy("first", 2)
	assert.Empty(t, copied.Annotations)
	platform.Edit(source, func() { source.Data["token"] = []byte("rotated") })
	awaitCopy("rotated", 2)
	s.Edit(copied, func() { copied.Data["token"] = []byte("drifted") })
	awaitCopy("rotated", 2)
	s.Edit(second, func() { second.Spec.Imports, mainContainer(second).Env = nil, nil })
	awaitCopy("rotated", 1)

	platform.Edit(source, func() { source.Data["large"] = []byte(strings.Repeat("x", 100_000)) })
	awaitData(s, server, v1alpha1.ReasonSourceTooLarge)
	platform.Edit(source, func() { delete(source.Data, "large") })

	share("")
	s.AwaitGone(copied)
	awaitData(s, server, v1alpha1.ReasonSourceUnauthorized)

	own := token("the team's own")
	s.Create(own)
	share("*")
	s.AwaitBlocked(server, v1alpha1.ReasonObjectCollision, `Secret "token" exists and is not a copy`)
	assertUnchanged(s, own)
}

func TestImportsNeedThePlatformTeamsConsent(t *testing.T) {
	s, platform := kube.NewSpace(t, admin, nil), kube.NewSpace(t, admin, nil)
	operator.restart(t, "--imports=false")
	source, server := token("value"), newServer(s)
	source.Annotations = map[string]string{v1alpha1.AnnotationShareWith: "*"}
	server.Spec.Imports = []v1alpha1.Import{{Kind: "Secret", Namespace: platform.Namespace, Name: "token"}}
	platform.Create(source)
	s.Create(server)
	awaitData(s, server, v1alpha1.ReasonSourceUnauthorized, "imports.enabled")
	assert.Empty(t, listKind(s, "v1 Secret"))
}

func TestQuotaIsFoundBeforeAnythingExistsAndARaisedOneWakesTheReplicaSet(t *testing.T) {
	s := newSpace(t)
	quota := kube.Parse[corev1.ResourceQuota](t, "{metadata: {name: none}, spec: {hard: {pods: 0}}}")
	s.Create(quota)
	s.AwaitObject(quota, func(c *assert.CollectT) { assert.NotEmpty(c, quota.Status.Hard) })
	server := configured(s, "one")
	s.Delete(&corev1.ConfigMap{ObjectMeta: kube.Named("config")})
	s.Create(server)
	s.AwaitObject(server, func(c *assert.CollectT) {
		assert.Equal(c, []string{"SourceNotFound", "QuotaNotGranted"}, kube.Reasons(server))
	})
	awaitHistory(s)

	configured(s, "one")
	d := deployment(s)
	s.AwaitObject(d, func(c *assert.CollectT) { assert.Contains(c, fmt.Sprint(d.Status.Conditions), "exceeded quota") })
	s.AwaitBlocked(server, v1alpha1.ReasonQuotaNotGranted, "exceeded quota: none")

	// The ReplicaSet keeps its first message, and the status must not.
	limits := kube.Parse[corev1.LimitRange](t, "{metadata: {name: small}, spec: {limits: [{type: Pod, min: {cpu: 1}}]}}")
	s.Create(limits)
	s.AwaitBlocked(server, v1alpha1.ReasonPodRejected, "minimum cpu usage per Pod is 1")
	s.Edit(quota, func() { quota.Spec.Hard["pods"] = resource.MustParse("1") })
	s.Delete(limits)
	s.AwaitReady(server)
	assert.Equal(t, metav1.ConditionTrue, kube.Condition(server, v1alpha1.ConditionQuotaGranted).Status)
}

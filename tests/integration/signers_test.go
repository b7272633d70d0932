//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// signersOf returns the ConfigMap that the pod's agent reads its signers from.
func signersOf(pod *corev1.Pod) *corev1.ConfigMap {
	for _, v := range pod.Spec.Volumes {
		if v.Name == "modelkeel-signers" {
			return &corev1.ConfigMap{ObjectMeta: kube.Named(v.ConfigMap.Name)}
		}
	}
	return nil
}

func TestSignersReachThePodsAndNoRevision(t *testing.T) {
	s := newSpace(t)
	named, set := s.NamedSigner(admin, v1alpha1.Signer{PublicKey: "first key"})
	server := newServer(s)
	server.Spec.Models = []v1alpha1.Model{{Path: "/models", Signer: named}}
	pod := s.Pod(serve(s, server))
	copied := signersOf(pod)
	holds := func(want map[string]string) {
		t.Helper()
		s.AwaitObject(copied, func(c *assert.CollectT) { assert.Equal(c, want, copied.Data) })
	}
	second := map[string]string{named.Name: `{"publicKey":"second key"}`}
	holds(map[string]string{named.Name: `{"publicKey":"first key"}`})
	stored, err := json.Marshal(listKind(s, kindRevision))
	require.NoError(t, err)
	assert.NotContains(t, string(stored), "first key")

	set(&v1alpha1.Signer{PublicKey: "second key"})
	holds(second)
	s.AwaitObject(pod, func(c *assert.CollectT) { assert.Contains(c, pod.Annotations, "modelkeel.dev/signers-changed-at") })
	s.Delete(copied)
	holds(second)

	// The old pod still needs the name that the spec has dropped, and the spec is invalid too.
	s.Edit(server, func() { server.Spec.Models[0].Signer = v1alpha1.Signer{PublicKey: "not a key"} })
	s.AwaitBlocked(server, v1alpha1.ReasonInvalidSpec)
	holds(second)
	set(nil)
	holds(nil)
	s.Edit(copied, func() { copied.Data = second })
	holds(nil)
	awaitHistory(s, "1*")
	assert.Equal(t, pod.UID, s.Pod(server).UID)

	s.Edit(server, func() { server.Spec.Models, server.Spec.RevisionHistoryLimit = nil, new(int32(0)) })
	s.AwaitGone(copied)
	assertAtRest(s, server)
}

// weaknesses are the ways to fall short of a namespace that requires verification, by the words that name them.
var weaknesses = map[string]func(*v1alpha1.ModelServerSpec, string){
	"models":              func(s *v1alpha1.ModelServerSpec, _ string) { s.Models = nil },
	"signer":              func(s *v1alpha1.ModelServerSpec, key string) { s.Models[0].Signer = v1alpha1.Signer{PublicKey: key} },
	"ignorePaths":         func(s *v1alpha1.ModelServerSpec, _ string) { s.Models[0].IgnorePaths = []string{"1/__pycache__"} },
	"ignoreUnsignedFiles": func(s *v1alpha1.ModelServerSpec, _ string) { s.Models[0].IgnoreUnsignedFiles = true },
	"enabled":             func(s *v1alpha1.ModelServerSpec, _ string) { s.ContinuousValidation.Enabled = new(false) },
	"watch":               func(s *v1alpha1.ModelServerSpec, _ string) { s.ContinuousValidation.Watch = new(false) },
	"recovery":            func(s *v1alpha1.ModelServerSpec, _ string) { s.ContinuousValidation.Recovery = v1alpha1.RecoveryResume },
	"failureThreshold":    func(s *v1alpha1.ModelServerSpec, _ string) { s.ContinuousValidation.FailureThreshold = new(int32(0)) },
	"interval": func(s *v1alpha1.ModelServerSpec, _ string) {
		s.ContinuousValidation.Interval = &metav1.Duration{Duration: 24*time.Hour + time.Second}
	},
}

func TestANamespaceThatRequiresVerificationRefusesEachWeaknessInASpecAndInARollback(t *testing.T) {
	s := newSpace(t)
	strict := newServer(s).Spec
	strict.Models = []v1alpha1.Model{{Path: "/models", Signer: v1alpha1.Signer{Name: "release"}, AllowSymlinks: true}}
	strict.ContinuousValidation.Interval = &metav1.Duration{Duration: 24 * time.Hour}
	strict.Proxy.DrainTimeout.Duration = time.Minute // Go would spell the default anew at each update, which counts as an edit.
	strict.Replicas = new(int32(0))
	servers := map[string]*v1alpha1.ModelServer{}
	for word, weaken := range weaknesses {
		servers[word] = &v1alpha1.ModelServer{ObjectMeta: kube.Named(strings.ToLower(word)), Spec: *strict.DeepCopy()}
		weaken(&servers[word].Spec, model.NewKey(t).Public)
		s.Create(servers[word])
	}
	namespace := &corev1.Namespace{ObjectMeta: kube.Named(s.Namespace)}
	s.Edit(namespace, func() { namespace.Labels[v1alpha1.LabelVerification] = v1alpha1.VerificationRequired })

	rolledOut := func(server *v1alpha1.ModelServer) {
		s.AwaitCondition(server, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonScaledToZero)
	}
	for word, server := range servers {
		rolledOut(server)
		s.Await("the policy", func(c *assert.CollectT) {
			err := s.Client.Create(t.Context(), &v1alpha1.ModelServer{ObjectMeta: kube.Named("new"), Spec: server.Spec}, client.DryRunAll)
			require.Error(c, err)
			assert.Regexp(c, "requires verification: [^;]*"+word+"[^;]*$", err.Error())
		})
		assert.ErrorContains(t, s.TryEdit(server, func() { mainContainer(server).Image = "v2" }), "requires verification")
		s.Edit(server, func() { server.Labels = map[string]string{"old": "yes"} })

		s.Edit(server, func() { server.Spec = *strict.DeepCopy() })
		rolledOut(server)
		s.Edit(server, func() { server.Annotations = map[string]string{v1alpha1.AnnotationRollbackTo: "1@2"} })
		s.AwaitBlocked(server, v1alpha1.ReasonInvalidSpec, "requires verification, and revision 1 has", word)
		assert.EqualValues(t, 2, server.Status.LatestRevision)
	}

	server := servers["watch"]
	setImage(s, server, "v3")
	rolledOut(server)
	s.Edit(server, func() { server.Annotations[v1alpha1.AnnotationRollbackTo] = "2@3" })
	s.AwaitBlocked(server, v1alpha1.ReasonRolledBack)
}

func TestAnOldServerCanBeScaledAndDeletedWhereVerificationIsRequired(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	namespace := &corev1.Namespace{ObjectMeta: kube.Named(s.Namespace)}
	s.Edit(namespace, func() { namespace.Labels[v1alpha1.LabelVerification] = v1alpha1.VerificationRequired })
	s.Await("the policy", func(c *assert.CollectT) {
		assert.ErrorContains(c, s.Client.Create(t.Context(), newServer(s), client.DryRunAll), "requires verification")
	})
	require.NoError(t, s.Client.SubResource("scale").Patch(t.Context(), server.DeepCopy(),
		client.RawPatch("application/merge-patch+json", []byte(`{"spec": {"replicas": 2}}`)), client.WithSubResourceBody(&autoscalingv1.Scale{})))
	s.AwaitObject(server, func(c *assert.CollectT) { assert.Equal(c, "2/2", server.Status.ReplicaSummary) })
	s.Delete(server, client.PropagationPolicy(metav1.DeletePropagationOrphan)) // That adds a finalizer, and takes it off.
	s.AwaitGone(server)
}

func TestACertificateIsAnnouncedFourteenDaysAhead(t *testing.T) {
	s := newSpace(t)
	server, pod, say := serveWithAgent(s)
	end := time.Now().Add(14*24*time.Hour + 3*time.Second).Truncate(time.Second)
	say(`"ready": true, ` + strings.Replace(verified("1"), "}", fmt.Sprintf(`, "certificate": {"subject": "CN=ci", "notAfter": %d}}`, end.Unix()), 1))
	require.NoError(t, setPodStatus(t.Context(), pod, withAgent(running(true), true)))

	s.AwaitEvent("CertificateExpiring", end.UTC().Format(time.RFC3339)+`, when the certificate "CN=ci"`)
	assert.LessOrEqual(t, time.Until(end), 14*24*time.Hour)
	s.AwaitCondition(server, v1alpha1.ConditionModelVerified, metav1.ConditionTrue, v1alpha1.ReasonVerified, "sign the model again")
	assert.True(t, server.Status.Models[0].Certificate.Expiring)
	assertAtRest(s, server)
}

//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestAKeyIsRotatedAndWithdrawnWithNoRestart(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, map[string]string{v1alpha1.LabelVerification: v1alpha1.VerificationRequired})
	m := s.NewModel()
	old, next := m.Key, model.NewKey(t)
	server := s.Server("llm", m)
	named, set := s.NamedSigner(s.Cluster, v1alpha1.Signer{PublicKey: old.Public})
	server.Spec.Models[0].Signer = named
	url := s.Serve(server, model.Answer)
	pod := s.Pod(server)

	stop := s.Traffic(url)
	trust := func(keys string) {
		set(&v1alpha1.Signer{PublicKey: keys})
		mounted := fmt.Sprintf("/proc/%d/root/modelkeel/signers/%s", s.AgentPID(pod), named.Name)
		s.Await("the pod to have the keys", func(c *assert.CollectT) {
			assert.JSONEq(c, fmt.Sprintf(`{"publicKey": %q}`, keys), model.Read(t, mounted))
		})
	}
	trust(old.Public + next.Public)
	m.Key = next
	for range 20 { // Each is a chance for the agent to see the signature half written.
		m.Sign()
	}
	trust(next.Public)
	stop()

	set(nil)
	s.AwaitRefusal(url)
	s.AwaitBlocked(server, v1alpha1.ReasonSignatureInvalid, named.Name, "withdrawn")
	set(&v1alpha1.Signer{PublicKey: next.Public})
	s.AwaitAnswer(url, model.Answer)
	now := s.Pod(server)
	assert.Equal(t, pod.UID, now.UID)
	assert.Zero(t, now.Status.ContainerStatuses[0].RestartCount+now.Status.InitContainerStatuses[0].RestartCount)
}

func TestACertificateThatRunsOutIsAnnouncedAndThenNamed(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"leaf", "intermediate"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := node.NewSpace(t, nil)
			m, chain := s.NewModel(), model.NewChain()
			end := time.Now().Add(2 * time.Minute).UTC().Truncate(time.Second)
			if name == "leaf" {
				chain.Leaf.NotAfter = end
			} else {
				chain.Intermediate.NotAfter = end
			}
			server := s.Server("llm", m)
			server.Spec.Replicas = new(int32(2))
			server.Spec.Models[0].Signer = v1alpha1.Signer{CertificateAuthority: chain.Certify(m)}
			url := s.Serve(server, model.Answer)
			s.AwaitEvent("CertificateExpiring", end.Format(time.RFC3339))
			page, err := node.Get("http://" + s.Pods(server)[0].Status.PodIP + ":9913/metrics")
			require.NoError(t, err)
			assert.Contains(t, page, fmt.Sprintf("modelkeel_agent_certificate_expiry_timestamp_seconds{model=%q} %g", node.ModelPath, float64(end.Unix())))

			s.AwaitBlocked(server, v1alpha1.ReasonSignatureInvalid, `"CN=`+name+`", which expired on `+end.Format(time.RFC3339))
			s.AwaitRefusal(url)
		})
	}
}

func TestAnExpiredCertificateIsAcceptedOnlyOnRequest(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m, chain := s.NewModel(), model.NewChain()
	chain.Leaf.NotAfter = time.Now().Add(-time.Minute)
	server := s.Server("llm", m)
	server.Spec.Models[0].Signer = v1alpha1.Signer{CertificateAuthority: chain.Certify(m)}
	server.Spec.Models[0].Digest = m.Digest
	s.Create(server)
	s.AwaitBlocked(server, v1alpha1.ReasonSignatureInvalid, "expired")

	s.Edit(server, func() { server.Spec.Models[0].AllowExpiredCertificate = true })
	s.AwaitReady(server)
	s.AwaitAnswer(s.URL(server.Name), model.Answer)
	assert.Equal(t, []v1alpha1.ModelStatus{{Path: node.ModelPath, Digest: m.Digest, Revision: 2, Signer: "CN=leaf", ReadyPods: 1}},
		server.Status.Models, "nothing warns of the expiry")
}

func TestAKeylessSignatureVerifiesInAPodWithNoNetwork(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	v := model.KeylessVector(t, s.Dir)
	named, _ := s.NamedSigner(s.Cluster, v1alpha1.Signer{Keyless: &v1alpha1.Keyless{
		Identity: v.Identity, Issuer: v.Issuer, TrustedRoot: model.Read(t, s.Dir+"/"+v.TrustedRoot),
	}})
	server := s.Server("llm", nil)
	node.Main(server).Env = []corev1.EnvVar{{Name: "ANSWER", Value: model.Answer}}
	server.Spec.Models = []v1alpha1.Model{{Path: "/models/" + v.Model, Signature: "/models/" + v.Signature, Signer: named}}
	s.CreateWithoutEgress(server)
	s.AwaitReady(server)
	s.AwaitCondition(server, v1alpha1.ConditionModelVerified, "True", v1alpha1.ReasonVerified)
	s.AwaitAnswer(s.URL(server.Name), model.Answer)
}

//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func assertServerNeverStarted(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	require.Len(t, pod.Status.ContainerStatuses, 1)
	server := pod.Status.ContainerStatuses[0]
	assert.NotNil(t, server.State.Waiting)
	assert.Empty(t, server.ContainerID)
	assert.Zero(t, server.RestartCount)
}

// One pod goes through every way of being bad, each damage made before the last is repaired.
func TestTheServerNeverStartsOnABadModel(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	signature, err := os.ReadFile(m.Path("model.sig"))
	require.NoError(t, err)
	require.NoError(t, os.Rename(m.Dir, m.Dir+".away"))

	server := s.Server("llm", m)
	// Neither of these excuses a start.
	server.Spec.ContinuousValidation = v1alpha1.ContinuousValidation{FailureThreshold: new(int32(0)), Watch: new(false)}
	s.Create(server)
	blocked := func(reason string, parts ...string) {
		t.Helper()
		s.AwaitBlocked(server, reason, parts...)
		s.AwaitCondition(server, v1alpha1.ConditionModelVerified, metav1.ConditionFalse, reason, parts...)
		assertServerNeverStarted(t, s.Pod(server))
	}
	blocked(v1alpha1.ReasonModelNotFound, `"/models/llm" is missing`, "needs an init container")
	first := s.Pod(server).Name

	require.NoError(t, os.Remove(m.Dir+".away/model.sig"))
	require.NoError(t, os.Rename(m.Dir+".away", m.Dir))
	blocked(v1alpha1.ReasonSignatureInvalid, `"/models/llm/model.sig" is missing`)

	signer := fmt.Sprintf("key %x", sha256.Sum256([]byte(m.Key.Public)))
	m.Key = model.NewKey(t)
	m.Sign()
	blocked(v1alpha1.ReasonSignatureInvalid, `"/models/llm/model.sig" was not made with the trusted key`)

	m.Flip(model.Weights)
	m.Replace("model.sig", string(signature))
	blocked(v1alpha1.ReasonModelTampered, `"/models/llm/weights.bin" differs`)

	m.Write("tokenizer/extra.py", "import os")
	m.Flip(model.Weights)
	blocked(v1alpha1.ReasonModelTampered, `"/models/llm/tokenizer/extra.py" is not in the signature`, "ignorePaths")

	m.Remove("config.json")
	m.Remove("tokenizer/extra.py")
	blocked(v1alpha1.ReasonModelTampered, `"/models/llm/config.json" is signed but missing`)

	require.NoError(t, os.Chmod(m.Path(model.Weights), 0o600))
	m.Replace("config.json", "{}")
	blocked(v1alpha1.ReasonModelUnreadable, `"/models/llm/weights.bin" cannot be read`, "uid 65532")

	require.NoError(t, os.Chmod(m.Path(model.Weights), 0o644))
	s.AwaitReady(server)
	s.AwaitAnswer(s.URL("llm"), model.Answer)
	assert.Equal(t, first, s.Pod(server).Name, "a pod whose server never ran needs no replacing")
	assert.Equal(t, []v1alpha1.ModelStatus{{Path: node.ModelPath, Digest: m.Digest, Revision: 1, Signer: signer, ReadyPods: 1}}, server.Status.Models)
}

func TestAServerNamedVllmStartsTwice(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := s.Server("vllm", s.NewModel())
	url := s.Serve(server, model.Answer)
	first := s.Pod(server).Name

	s.Edit(server, func() { server.Annotations = map[string]string{v1alpha1.AnnotationRestartedAt: "now"} })
	awaitCurrent(s, server, 2)
	s.AwaitAnswer(url, model.Answer)
	second := s.Pod(server)
	assert.NotEqual(t, first, second.Name)
	assert.Zero(t, second.Status.ContainerStatuses[0].RestartCount)
}

func TestTheAgentFitsARestrictedGuaranteedPodAndHasNoToken(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
	m := model.Of(t, s.Dir+"/llm", map[string]string{model.Weights: model.Answer})
	s.Create(configMapOf(t, m, model.Weights, "model.sig"))

	server := s.Server("llm", m)
	pod, main := &server.Spec.Template.Spec, node.Main(server)
	pod.Volumes = []corev1.Volume{configMapVolume("models")}
	pod.SecurityContext = &corev1.PodSecurityContext{
		RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	main.VolumeMounts[0].MountPath = node.ModelPath
	main.SecurityContext = &corev1.SecurityContext{
		RunAsUser: new(int64(1234)), AllowPrivilegeEscalation: new(false),
		Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
	main.Resources.Limits = corev1.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse("64Mi")}
	s.Serve(server, model.Answer)

	running := s.Pod(server)
	assert.Equal(t, corev1.PodQOSGuaranteed, running.Status.QOSClass)
	process := fmt.Sprintf("/proc/%d", s.AgentPID(running))
	status, err := os.ReadFile(process + "/status")
	require.NoError(t, err)
	assert.Contains(t, string(status), "Uid:\t1234\t")
	secrets, err := os.ReadDir(process + "/root/var/run/secrets/kubernetes.io/serviceaccount")
	require.NoError(t, err)
	assert.False(t, slices.ContainsFunc(secrets, func(e os.DirEntry) bool { return strings.Contains(e.Name(), "token") }))
}

//go:build e2e

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/source"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

const hfURI = "hf://" + source.HFRepository

// withLargeFile returns the stand-in's model with a file that Hugging Face keeps in its storage.
func withLargeFile(s *node.Space, size int) *model.Model {
	m := s.NewModel()
	m.Write("large.bin", strings.Repeat("x", size))
	m.Sign()
	return m
}

func TestLlamaCppServesAModelFromEachKindOfStore(t *testing.T) {
	t.Parallel()
	for name, publish := range map[string]func(s *node.Space, m *model.Model) (uri string, secret map[string]string){
		"huggingface": func(s *node.Space, m *model.Model) (string, map[string]string) {
			return hfURI, s.NewHuggingFace(m).Env()
		},
		"s3": func(s *node.Space, m *model.Model) (string, map[string]string) {
			store := source.NewS3(s, s.IP())
			return store.Upload("llm", m.Dir), store.Env()
		},
		"oci": func(s *node.Space, m *model.Model) (string, map[string]string) {
			registry := source.NewRegistry(s, s.IP())
			return registry.Push("llm:v1", m.Dir), map[string]string{corev1.DockerConfigJsonKey: registry.DockerConfig(source.Password)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := node.NewSpace(t, nil)
			m := tinyLlama(s)
			server := llamaServer(s, m) // Its other volumes stand in for llama.cpp's image.
			uri, secret := publish(s, m)
			s.FetchFrom(server, uri, secret)
			s.Create(server)
			s.AwaitReady(server)
			awaitCompletion(s, s.URL(server.Name))
			assert.Equal(t, m.Digest, server.Status.Models[0].Digest)
		})
	}
}

func TestAPodFetchesFromGoogleAndAzure(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := withLargeFile(s, 20<<20)
	gcs, azure := source.NewGCS(s, s.IP()), source.NewAzure(s, s.IP())
	fromGoogle, fromAzure := s.Server("google", m), s.Server("azure", m)
	s.FetchFrom(fromGoogle, gcs.Upload("llm", m.Dir), map[string]string{"STORAGE_EMULATOR_HOST": gcs.URL, "NO_GCE_CHECK": "true"})
	makeUnsigned(fromGoogle)
	s.FetchFrom(fromAzure, azure.Upload("llm", m.Dir), map[string]string{
		"AZURE_STORAGE_ACCOUNT": source.User, "AZURE_STORAGE_KEY": source.AzureKey, "AZURE_STORAGE_SERVICE_ENDPOINT": azure.URL + "/" + source.User,
	})
	fromAzure.Spec.Models[0].Source.CABundle = string(azure.CA)
	for _, server := range []*v1alpha1.ModelServer{fromGoogle, fromAzure} {
		s.Serve(server, model.Answer)
		assert.Equal(t, m.Digest, server.Status.Models[0].Digest)
	}
}

func TestTheStatusFollowsAFetchFromEachFailureToItsEndInAStrictAndRestrictedNamespace(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, map[string]string{v1alpha1.LabelVerification: v1alpha1.VerificationStrict, "pod-security.kubernetes.io/enforce": "restricted"})
	m := withLargeFile(s, 1<<20)
	hf, server := s.NewHuggingFace(m), s.Server("llm", m)
	s.FetchFrom(server, hfURI, hf.Env())
	server.Spec.Models[0].Signer, _ = s.NamedSigner(s.Cluster, server.Spec.Models[0].Signer)
	server.Spec.Template.Spec.SecurityContext = kube.Parse[corev1.PodSecurityContext](t, "{runAsNonRoot: true, runAsUser: 1234, seccompProfile: {type: RuntimeDefault}}")
	node.Main(server).SecurityContext = kube.Parse[corev1.SecurityContext](t, "{allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}")
	server.Spec.ProgressDeadlineSeconds = new(int32(20))

	hf.Gated.Store(true)
	signature := model.Read(t, m.Path("model.sig"))
	m.Remove("model.sig")
	s.Create(server)
	s.AwaitBlocked(server, v1alpha1.ReasonModelFetchFailed, hfURI, "is gated")
	pod := s.Pod(server)
	hf.Gated.Store(false)
	s.AwaitBlocked(server, v1alpha1.ReasonSignatureInvalid, "no signature", "signatureFrom")

	hf.Rate.Store(24 << 10) // The download then takes twice the deadline.
	m.Write("model.sig", signature)
	s.AwaitObject(server, func(c *assert.CollectT) {
		assert.Regexp(c, `^fetching "/models/llm"\. [0-9.]+ [KM]iB of 1\.0 MiB at [0-9.]+ KiB/s, about \w+ left$`, kube.Condition(server, v1alpha1.ConditionReady).Message)
	})
	stop := s.Record(s.Cluster, server)
	s.AwaitReady(server)
	for _, seen := range stop() {
		assert.NotContains(t, seen, "Stalled")
	}
	s.AwaitAnswer(s.URL("llm"), model.Answer)
	assert.Equal(t, pod.UID, s.Pod(server).UID)
	assert.Empty(t, server.Status.Warnings)
	assert.NotRegexp(t, source.HFToken+"|signed-", s.Kubectl("logs", pod.Name, "--container", v1alpha1.FetcherName))
	assert.False(t, hf.TokenLeaked.Load())
}

func TestACachedModelIsSharedAndRepairsItself(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := withLargeFile(s, 1<<20)
	hf, server := s.NewHuggingFace(m), s.Server("llm", m)
	s.FetchFrom(server, hfURI, hf.Env())
	cached := s.UseCache(server, m)
	signature := &corev1.ConfigMap{ObjectMeta: kube.Named("signature"), Data: map[string]string{"llm.sig": model.Read(t, m.Path("model.sig"))}}
	m.Remove("model.sig")
	server.Spec.Models[0].Source.SignatureFrom = &v1alpha1.SignatureFrom{ConfigMapKeyRef: v1alpha1.ConfigMapKey{Name: "signature", Key: "llm.sig"}}
	require.NoError(t, os.Chmod(s.Dir+"/cache", 0o755))
	s.Create(server)
	s.AwaitBlocked(server, v1alpha1.ReasonSourceNotFound, `ConfigMap "signature"`, "source.signatureFrom")
	s.Create(signature)
	s.AwaitBlocked(server, v1alpha1.ReasonModelFetchFailed, "permission denied", "uid 65532", "hostPath")
	require.NoError(t, os.Chmod(s.Dir+"/cache", 0o777))
	s.AwaitReady(server)
	url := s.URL("llm")
	s.AwaitAnswer(url, model.Answer)

	inUse, err := os.Open(filepath.Dir(cached) + "/meta/in-use.lock")
	require.NoError(t, err)
	defer inUse.Close()
	require.ErrorIs(t, syscall.Flock(int(inUse.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK, "the agent holds it")

	requests := hf.Requests.Load()
	s.Scale(server, 2)
	s.AwaitReady(server)
	assert.Equal(t, requests, hf.Requests.Load(), "the second pod needs no network")

	before := s.PodNames(server)
	hf.Intercept(func(http.ResponseWriter, *http.Request, http.HandlerFunc) { t.Error("a good file was fetched again") })
	model.Flip(t, cached+"/"+model.Weights)
	require.NoError(t, os.WriteFile(cached+"/extra.py", nil, 0o644))
	s.AwaitEvent("PodReplaced", "a new pod will repair its fetched model")
	s.Await("two new pods", func(c *assert.CollectT) {
		now := s.PodNames(server)
		assert.Len(c, now, 2)
		assert.NotContains(c, now, before[0])
		assert.NotContains(c, now, before[1])
	})
	s.AwaitReady(server)
	s.AwaitCondition(server, v1alpha1.ConditionModelVerified, metav1.ConditionTrue, v1alpha1.ReasonVerified)
	s.AwaitAnswer(url, model.Answer)
	assert.NoFileExists(t, cached+"/extra.py")
}

func TestABadFileThatTheFetcherTrustsIsRepairedThoughNoServerEverStarted(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	server := s.Server("llm", m)
	s.FetchFrom(server, hfURI, s.NewHuggingFace(m).Env())
	cached := s.UseCache(server, m)
	url := s.Serve(server, model.Answer)
	s.Scale(server, 0)
	s.AwaitCondition(server, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonScaledToZero)
	s.AwaitDrained()

	// As after a fault of the disk: the file is bad, and has the stamp that the cache has recorded.
	weights, record := cached+"/"+model.Weights, filepath.Dir(cached)+"/meta/record.json"
	good := model.ChangeTime(t, weights)
	model.Flip(t, weights)
	require.NoError(t, os.WriteFile(record, []byte(strings.ReplaceAll(model.Read(t, record), good, model.ChangeTime(t, weights))), 0o644))
	s.Scale(server, 1)
	s.AwaitEvent("PodReplaced", "weights.bin")
	s.AwaitReady(server)
	s.AwaitAnswer(url, model.Answer)
}

//go:build integration

package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/repo"
	"github.com/modelkeel/modelkeel/internal/test/script"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// assertHealth checks what Flux and Helm make of the object as it was last read, and that Argo CD agrees. It returns Argo CD's message.
func assertHealth(s *kube.Space, object client.Object, want kstatus.Status) string {
	s.Helper()
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	require.NoError(s, err)
	result, err := kstatus.Compute(&unstructured.Unstructured{Object: content})
	require.NoError(s, err)
	assert.Equal(s, want, result.Status, result.Message)

	// Argo CD runs the same interpreter, and opens no string library for a script.
	vm := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer vm.Close()
	lua.OpenBase(vm)
	vm.SetGlobal("obj", script.ToLua(vm, content))
	kind, err := s.Client.GroupVersionKindFor(object)
	require.NoError(s, err)
	checks := kube.Parse[corev1.ConfigMap](s, model.Read(s, repo.Path("examples/argocd/health.yaml")))
	require.NoError(s, vm.DoString(checks.Data["resource.customizations.health."+kind.Group+"_"+kind.Kind]))
	health := map[kstatus.Status]string{kstatus.CurrentStatus: "Healthy", kstatus.InProgressStatus: "Progressing", kstatus.FailedStatus: "Degraded"}
	if server, ok := object.(*v1alpha1.ModelServer); ok && kube.Condition(server, v1alpha1.ConditionReady).Reason == v1alpha1.ReasonCanaryPaused {
		health[kstatus.InProgressStatus] = "Suspended"
	}
	assert.Equal(s, health[want], vm.GetField(vm.Get(-1), "status").String())
	return vm.GetField(vm.Get(-1), "message").String()
}

func TestGitOpsToolsWaitForAChangeAndFailOnARollback(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	setImage(s, server, stuckImage)
	assert.Contains(t, assertHealth(s, server, kstatus.InProgressStatus), "has not seen", "Ready is still that of the spec before")
	s.AwaitBlocked(server, v1alpha1.ReasonInstancesProvisioning)
	assert.Contains(t, assertHealth(s, server, kstatus.InProgressStatus), v1alpha1.ReasonInstancesProvisioning)
	mustPlugin(s, "rollback", "llm")
	s.AwaitBlocked(server, v1alpha1.ReasonRolledBack)
	assert.Contains(t, assertHealth(s, server, kstatus.FailedStatus), "RolledBack: rolled back from revision 2 to 1 on request")
}

func TestAManifestWithoutReplicasLeavesTheAutoscalersCountAlone(t *testing.T) {
	s := newSpace(t)
	sync := func(image string) {
		manifest := serverWith(s, "llm", "template: {spec: {containers: [{name: a, image: "+image+"}]}}")
		require.NoError(t, s.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(manifest), client.FieldOwner("gitops"), client.ForceOwnership))
		if image != "v1" {
			assert.EqualValues(t, 3, manifest.Object["spec"].(map[string]any)["replicas"])
		}
	}
	sync("v1")
	a := newAutoscaler(s, "scaleTargetRef: {apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, name: llm}, policy: "+fixedAt(3))
	s.Create(a)
	s.AwaitPolicies(a, 3, "0=Applied")
	sync("v2")
}

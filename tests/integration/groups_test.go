//go:build integration

package integration

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

const kindGroupSet = "leaderworkerset.x-k8s.io/v1 LeaderWorkerSet"

// installGroupSetCRD installs LeaderWorkerSet's own CRD. Its controller runs only in tests/groups.
func installGroupSetCRD(s *kube.Space) {
	s.Helper()
	module, err := exec.CommandContext(s.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/lws").Output()
	require.NoError(s, err)
	crd := model.Read(s, strings.TrimSpace(string(module))+"/config/crd/bases/leaderworkerset.x-k8s.io_leaderworkersets.yaml")
	require.NoError(s, client.IgnoreAlreadyExists(admin.Create(s.Context(), fromYAML(s, crd))))
	s.Await("the kind to be served", func(c *assert.CollectT) {
		assert.NoError(c, admin.List(s.Context(), kube.Parse[unstructured.UnstructuredList](s, "{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSetList}")))
	})
}

// awaitGroupSet waits until the API server has admitted the server's LeaderWorkerSet.
func awaitGroupSet(s *kube.Space, server *v1alpha1.ModelServer) {
	s.Helper()
	s.AwaitBlocked(server, v1alpha1.ReasonInstancesProvisioning)
	require.Len(s, listKind(s, kindGroupSet, client.MatchingLabels{v1alpha1.LabelServer: server.Name}), 1)
}

func TestAGroupsBudgetRefusesToCountPodsAndItsSetIsAtRest(t *testing.T) {
	s := newSpace(t)
	installGroupSetCRD(s)
	server := newServer(s)
	addModel(s, server)
	server.Spec.Group = &v1alpha1.Group{Size: 3}
	server.Spec.Addons = []v1alpha1.Addon{{Name: "pdb", Params: map[string]string{"minAvailable": "1"}}}
	s.Create(server)
	s.AwaitBlocked(server, v1alpha1.ReasonInvalidSpec, "give maxUnavailable a number")
	setAddons(s, server, "[{name: pdb, params: {maxUnavailable: 25%}}]")
	s.AwaitBlocked(server, v1alpha1.ReasonInvalidSpec, "give maxUnavailable a number")

	setAddons(s, server, "[{name: pdb}]")
	awaitGroupSet(s, server)
	assert.Len(t, listKind(s, kindBudget), 1)
	assertAtRest(s, server)
}

func TestAGroupCanLoseTheLastFieldOfAnObject(t *testing.T) {
	s := newSpace(t)
	installGroupSetCRD(s)
	server := newServer(s)
	addModel(s, server)
	s.Create(server)
	for _, step := range []struct{ worker, volume string }{
		{"{resources: {limits: {example.com/gpu: 1}}}", "{sizeLimit: 777Gi}"}, {"{args: [--headless]}", "{}"}, {"{}", "{}"},
	} {
		s.Edit(server, func() {
			server.Spec.Group = kube.Parse[v1alpha1.Group](t, "{size: 2, worker: "+step.worker+"}")
			pod := &server.Spec.Template.Spec
			pod.Volumes = append(pod.Volumes[:1], *kube.Parse[corev1.Volume](t, "{name: shm, emptyDir: "+step.volume+"}"))
		})
		s.Await(step.worker, func(c *assert.CollectT) {
			sets := listKind(s, kindGroupSet)
			require.Len(c, sets, 1)
			for _, part := range []string{"example.com/gpu", "--headless", "777Gi"} {
				assert.Equal(c, strings.Contains(step.worker+step.volume, part), strings.Contains(fmt.Sprint(sets[0].Object["spec"]), part), part)
			}
			assert.Len(c, sets[0].GetOwnerReferences(), 1)
		})
	}
	awaitGroupSet(s, server)
	assertAtRest(s, server)
}

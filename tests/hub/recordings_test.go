//go:build integration

package hub

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/cli"
)

var serverResource = v1alpha1.GroupVersion.WithResource("modelservers")

// recording is a file of testdata.
type recording struct {
	Server            *v1alpha1.ModelServer
	Binding           *unstructured.Unstructured
	ClusterConditions map[string][]any
}

func load(t *testing.T, name string) recording {
	t.Helper()
	return *kube.Parse[recording](t, model.Read(t, "testdata/"+name+".yaml"))
}

// newSpace returns a new namespace, or the listed one if name is that. No controller manager runs that could empty it.
func newSpace(t *testing.T, name string) *kube.Space {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, GenerateName: "test-"}}
	require.NoError(t, client.IgnoreAlreadyExists(admin.Create(t.Context(), namespace)))
	s := &kube.Space{TB: t, Client: client.NewNamespacedClient(admin, namespace.Name), Namespace: namespace.Name}
	t.Cleanup(func() {
		require.NoError(t, s.Client.DeleteAllOf(context.WithoutCancel(t.Context()), &v1alpha1.ModelServer{}))
	})
	return s
}

// createServer creates the recorded server, and edits it until it has the recorded generation.
func (r recording) createServer(s *kube.Space) *v1alpha1.ModelServer {
	s.Helper()
	server := &v1alpha1.ModelServer{ObjectMeta: metav1.ObjectMeta{Name: r.Server.Name, Annotations: maps.Clone(r.Server.Annotations)}, Spec: *r.Server.Spec.DeepCopy()}
	s.Create(server)
	for server.Generation < r.Server.Generation {
		s.Edit(server, func() { *server.Spec.RevisionHistoryLimit++ })
	}
	return server
}

// replay creates the recorded objects, and returns the server.
func (r recording) replay(s *kube.Space) *v1alpha1.ModelServer {
	s.Helper()
	r.setClusters(s)
	server := r.createServer(s)
	binding := r.Binding.DeepCopy()
	observed, _, err := unstructured.NestedInt64(binding.Object, "status", "schedulerObservedGeneration")
	require.NoError(s, err)
	// The new binding's generation is 1, and the scheduler is as far behind that as it was.
	require.NoError(s, unstructured.SetNestedField(binding.Object, 1+observed-binding.GetGeneration(), "status", "schedulerObservedGeneration"))
	require.NoError(s, unstructured.SetNestedField(binding.Object, string(server.UID), "spec", "resource", "uid"))
	binding.Object["metadata"] = map[string]any{"name": binding.GetName()}
	s.Create(binding)
	return server
}

func (r recording) setClusters(s *kube.Space) {
	s.Helper()
	for name, conditions := range r.ClusterConditions {
		cluster := kube.Parse[unstructured.Unstructured](s, fmt.Sprintf("{apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, metadata: {name: %q}}", name))
		cluster.Object["status"] = map[string]any{"conditions": conditions}
		require.NoError(s, admin.Apply(s.Context(), client.ApplyConfigurationFromUnstructured(cluster), client.FieldOwner("karmada")))
	}
}

func plugin(s *kube.Space, args ...string) (code int, printed string) {
	var out strings.Builder
	code = cli.Run(s.Context(), append(args, "--kubeconfig", environment.Kubeconfig, "-n", s.Namespace), &out, &out)
	return code, out.String()
}

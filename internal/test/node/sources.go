package node

import (
	"os"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/source"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// IP returns the first node's address, where a test's own servers can be reached from pods.
func (s *Space) IP() string {
	s.Helper()
	var nodes corev1.NodeList
	require.NoError(s, s.Cluster.List(s.Context(), &nodes))
	first := slices.IndexFunc(nodes.Items, func(n corev1.Node) bool { return n.Labels[secondNodeKey] == "" })
	return nodes.Items[first].Status.Addresses[0].Address
}

// NewHuggingFace starts a stand-in for Hugging Face that has the model.
func (s *Space) NewHuggingFace(m *model.Model) *source.HuggingFace {
	s.Helper()
	hf := source.NewHuggingFace(s, s.IP())
	hf.Publish("main", m.Dir)
	return hf
}

// FetchFrom makes a server of [Space.Server] fetch its model, and takes the model's volume away.
// It creates the source's Secret, and returns it.
func (s *Space) FetchFrom(server *v1alpha1.ModelServer, uri string, secret map[string]string) client.Object {
	s.Helper()
	pod := &server.Spec.Template.Spec
	pod.Volumes = slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == "models" })
	Main(server).VolumeMounts = slices.DeleteFunc(Main(server).VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == "models" })
	server.Spec.Models[0].Source = &v1alpha1.Source{URI: uri, SecretName: server.Name, Insecure: true}
	credentials := &corev1.Secret{ObjectMeta: kube.Named(server.Name), StringData: secret}
	s.Create(credentials)
	return credentials
}

// UseCache gives a server of [Space.FetchFrom] a cache on the node that every user may write to. It returns the model's folder in it.
func (s *Space) UseCache(server *v1alpha1.ModelServer, m *model.Model) (folder string) {
	s.Helper()
	dir := s.Dir + "/cache"
	require.NoError(s, os.MkdirAll(dir, 0o755))
	require.NoError(s, os.Chmod(dir, 0o777))
	server.Spec.Template.Spec.Volumes = append(server.Spec.Template.Spec.Volumes, HostPath("cache", dir))
	server.Spec.Models[0].Digest, server.Spec.Models[0].Source.Cache = m.Digest, &v1alpha1.Cache{Volume: "cache"}
	return dir + "/" + s.Namespace + "/" + strings.TrimPrefix(m.Digest, "sha256:") + "/model"
}

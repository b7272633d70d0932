// Package apiserver starts a real API server on loopback, with no node.
package apiserver

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"helm.sh/helm/v3/pkg/action"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/modelkeel/modelkeel/internal/test/chart"
	"github.com/modelkeel/modelkeel/internal/test/repo"
)

// Server is one that runs. Stop it when all watches have ended.
type Server struct {
	*envtest.Environment
	// Kubeconfig is the path of an administrator's.
	Kubeconfig string
}

// Start keeps its files in dir.
func Start(dir string) (*Server, error) {
	tools, err := repo.Tool("kubernetes")
	if err != nil {
		return nil, err
	}
	s := &Server{
		Environment: &envtest.Environment{BinaryAssetsDirectory: tools, UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute},
		Kubeconfig:  filepath.Join(dir, "admin.kubeconfig"),
	}
	s.ControlPlane.GetAPIServer().Configure().
		Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement").
		Set("service-cluster-ip-range", "10.96.0.0/16").
		Disable("disable-admission-plugins")
	if strings.Contains(tools, "kubernetes-1.34.") {
		// Later releases have these on by default.
		s.ControlPlane.GetAPIServer().Configure().Set("feature-gates", "ImageVolume=true,ContainerRestartRules=true")
	}
	if _, err := s.Start(); err != nil {
		return nil, err
	}
	return s, os.WriteFile(s.Kubeconfig, s.KubeConfig, 0o600)
}

// Helm points Helm's library at the server, with releases stored in Secrets.
func (s *Server) Helm() (*action.Configuration, error) {
	flags := genericclioptions.NewConfigFlags(false)
	flags.KubeConfig, flags.Namespace, flags.CacheDir = &s.Kubeconfig, new(chart.Namespace), new(s.Kubeconfig+".cache")
	helm := &action.Configuration{}
	return helm, helm.Init(flags, chart.Namespace, "secret", func(string, ...any) {})
}

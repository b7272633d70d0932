package node

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// FallbackAnswer is what the pods of [WithFallback]'s fallback answer.
const FallbackAnswer = "A smaller answer."

// WithFallback gives a server with a model the placement h100, whose pods need so many devices, and its fallback l4, which loads other weights.
func (s *Space) WithFallback(server *v1alpha1.ModelServer, m *model.Model, device corev1.ResourceName, need int64, after time.Duration) *v1alpha1.ModelServer {
	s.Helper()
	m.Write("small.bin", FallbackAnswer+"\n")
	m.Sign()
	server.Spec.Placements = []v1alpha1.Placement{
		{Name: "h100", Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{device: *resource.NewQuantity(need, resource.DecimalSI)}}},
		{Name: "l4", FallbackFor: "h100", FallbackAfter: &metav1.Duration{Duration: after}, Args: []string{"--weights", ModelPath + "/small.bin"}},
	}
	return server
}

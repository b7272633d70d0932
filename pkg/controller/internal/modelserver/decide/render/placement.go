package render

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// defaultFallbackAfter is no default of the schema, since that would go to every placement.
const defaultFallbackAfter = 2 * time.Minute

func (r *renderer) applyPlacement(placement v1alpha1.Placement) {
	pod, placement := &r.template.Spec, *placement.DeepCopy()
	pod.NodeSelector = merged(pod.NodeSelector, placement.NodeSelector)
	pod.Tolerations = append(pod.Tolerations, placement.Tolerations...)
	r.main.Image = cmp.Or(placement.Image, r.main.Image)
	r.replaceInMain(placement.Args, placement.Resources)
	for _, variable := range placement.Env {
		r.main.Env = withVariable(r.main.Env, variable)
	}
}

// replaceInMain gives the server's container those of the arguments and the resources that are set.
func (r *renderer) replaceInMain(args []string, resources corev1.ResourceRequirements) {
	if len(args) > 0 {
		r.main.Args = args
	}
	if len(resources.Requests)+len(resources.Limits)+len(resources.Claims) > 0 {
		r.main.Resources = resources
	}
}

// withVariable leaves a replaced variable in its place, since a later one may refer to it.
func withVariable(env []corev1.EnvVar, variable corev1.EnvVar) []corev1.EnvVar {
	if !slices.ContainsFunc(env, func(v corev1.EnvVar) bool { return v.Name == variable.Name }) {
		return append(env, variable)
	}
	for i := range env {
		if env[i].Name == variable.Name {
			env[i] = variable
		}
	}
	return env
}

// placementAnnotations say, on a workload, how it gets its count.
func placementAnnotations(placement v1alpha1.Placement) map[string]string {
	annotations := map[string]string{}
	if placement.Weight > 1 {
		annotations[v1alpha1.AnnotationWeight] = strconv.Itoa(int(placement.Weight))
	}
	if placement.FallbackFor != "" {
		annotations[v1alpha1.AnnotationFallbackFor] = placement.FallbackFor
		annotations[v1alpha1.AnnotationFallbackAfter] = ptr.Deref(placement.FallbackAfter, metav1.Duration{Duration: defaultFallbackAfter}).Duration.String()
	}
	return annotations
}

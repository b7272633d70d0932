package render

import (
	"encoding/json"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/fingerprint"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// Canary derives a canary's objects from a revision's workloads and Service: a Deployment for each, without a count, and a Service.
func Canary(workloads workload.List, service *corev1.Service, revision int64, checks []v1alpha1.CanaryCheck) (objects manifest.Set) {
	for _, stable := range workloads {
		d := canaryDeployment(stable.Object.(*appsv1.Deployment), revision)
		addTokens(&d.Spec.Template.Spec, checks)
		objects = append(objects, d)
	}
	own := extraService(names.CanaryService(service.Name), objects[0], v1alpha1.RoleCanary, service.Spec.Ports...)
	own.Spec.SessionAffinity = service.Spec.SessionAffinity // A client stays with one stable pod, and so with one of the canary's.
	return append(objects, own)
}

// TokenEnv names the variable in which the agent of a canary's pod has a check's bearer token. It is empty if the check has none.
func TokenEnv(check v1alpha1.CanaryCheck) string {
	if check.BearerTokenSecret == nil {
		return ""
	}
	return "MODELKEEL_TOKEN_" + fingerprint.Of(*check.BearerTokenSecret)
}

// addTokens leaves it to the kubelet to read the Secrets, so that their values are in no pod's settings.
func addTokens(pod *corev1.PodSpec, checks []v1alpha1.CanaryCheck) {
	i := slices.IndexFunc(pod.InitContainers, func(c corev1.Container) bool { return c.Name == v1alpha1.AgentName })
	for _, check := range checks {
		name := TokenEnv(check)
		if i < 0 || name == "" || slices.ContainsFunc(pod.InitContainers[i].Env, func(v corev1.EnvVar) bool { return v.Name == name }) {
			continue
		}
		ref := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: check.BearerTokenSecret.Name}, Key: check.BearerTokenSecret.Key}
		pod.InitContainers[i].Env = append(pod.InitContainers[i].Env, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: ref}})
	}
}

// canaryDeployment leaves the pods the hash of their template, which ties them to their revision.
func canaryDeployment(stable *appsv1.Deployment, revision int64) *appsv1.Deployment {
	d, role := stable.DeepCopy(), map[string]string{v1alpha1.LabelRole: v1alpha1.RoleCanary}
	d.Name = names.CanaryDeployment(d.Labels[v1alpha1.LabelServer], manifest.Placement(d), revision)
	d.Labels, d.Annotations = merged(d.Labels, role), nil
	d.Spec.Selector.MatchLabels, d.Spec.Template.Labels = merged(d.Spec.Selector.MatchLabels, role), merged(d.Spec.Template.Labels, role)
	delete(d.Spec.Template.Labels, v1alpha1.LabelServiceBackend)
	settings, _ := json.Marshal(agentapi.Settings{AwaitChecks: true}) // It cannot fail for this type.
	metav1.SetMetaDataAnnotation(&d.Spec.Template.ObjectMeta, v1alpha1.AnnotationProxySettings, string(settings))
	return d
}

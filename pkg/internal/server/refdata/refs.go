// Package refdata decides about the data that a pod template refers to: what is missing, and what is copied.
// It is pure: it has no client and no clock.
package refdata

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Kind is the kind of an object that a pod can refer to.
type Kind string

// The values of Kind.
const (
	ConfigMap      Kind = "ConfigMap"
	Secret         Kind = "Secret"
	Claim          Kind = "PersistentVolumeClaim"
	ServiceAccount Kind = "ServiceAccount"
	Network        Kind = "NetworkAttachmentDefinition"

	ResourceClaim         Kind = "ResourceClaim"
	ResourceClaimTemplate Kind = "ResourceClaimTemplate"
)

// ID names an object.
type ID struct {
	Kind Kind
	// Namespace is empty for the server's own namespace.
	Namespace, Name string
}

func (id ID) String() string {
	if id.Namespace != "" {
		return fmt.Sprintf("%s %q of the namespace %q", id.Kind, id.Name, id.Namespace)
	}
	return fmt.Sprintf("%s %q", id.Kind, id.Name)
}

// Local returns the ID of the object of that name in the server's namespace.
func (id ID) Local() ID { return ID{Kind: id.Kind, Name: id.Name} }

// Ref is one place where a pod names an object.
type Ref struct {
	ID
	// Keys are the keys that the pod asks for by name.
	Keys     []string
	Optional bool
	// Pull is true for an image pull Secret, which is always optional.
	Pull bool
	// Use says where the pod names the object, for use in a message.
	Use string

	// name points to the field in the pod, for [Rename].
	name *string
}

type refs []Ref

func (r *refs) add(kind Kind, name *string, optional *bool, use string, keys ...string) {
	if *name != "" {
		*r = append(*r, Ref{ID: ID{Kind: kind, Name: *name}, Keys: keys, Optional: ptr.Deref(optional, false), Use: use, name: name})
	}
}

// Of returns every reference of a pod.
func Of(pod *corev1.PodSpec) []Ref {
	var r refs
	for _, volume := range pod.Volumes {
		r.addVolume(volume)
	}
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for _, c := range containers {
			r.addEnvironment(c)
		}
	}
	for _, claim := range pod.ResourceClaims {
		use := fmt.Sprintf("resourceClaims entry %q", claim.Name)
		r.add(ResourceClaim, new(ptr.Deref(claim.ResourceClaimName, "")), nil, use)
		r.add(ResourceClaimTemplate, new(ptr.Deref(claim.ResourceClaimTemplateName, "")), nil, use)
	}
	r.add(ServiceAccount, new(cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount)), nil, "serviceAccountName")
	for _, s := range pod.ImagePullSecrets {
		if s.Name != "" {
			r = append(r, Ref{ID: ID{Kind: Secret, Name: s.Name}, Optional: true, Pull: true})
		}
	}
	return r
}

func (r *refs) addVolume(v corev1.Volume) {
	use := fmt.Sprintf("volume %q", v.Name)
	if s := v.ConfigMap; s != nil {
		r.add(ConfigMap, &s.Name, s.Optional, use, keysOf(s.Items)...)
	}
	if s := v.Secret; s != nil {
		r.add(Secret, &s.SecretName, s.Optional, use, keysOf(s.Items)...)
	}
	if s := v.PersistentVolumeClaim; s != nil {
		r.add(Claim, &s.ClaimName, nil, use)
	}
	if v.CSI != nil && v.CSI.NodePublishSecretRef != nil {
		r.add(Secret, &v.CSI.NodePublishSecretRef.Name, nil, use)
	}
	for _, source := range ptr.Deref(v.Projected, corev1.ProjectedVolumeSource{}).Sources {
		if s := source.ConfigMap; s != nil {
			r.add(ConfigMap, &s.Name, s.Optional, use, keysOf(s.Items)...)
		}
		if s := source.Secret; s != nil {
			r.add(Secret, &s.Name, s.Optional, use, keysOf(s.Items)...)
		}
	}
}

func (r *refs) addEnvironment(c corev1.Container) {
	for _, from := range c.EnvFrom {
		use := fmt.Sprintf("envFrom of container %q", c.Name)
		if s := from.ConfigMapRef; s != nil {
			r.add(ConfigMap, &s.Name, s.Optional, use)
		}
		if s := from.SecretRef; s != nil {
			r.add(Secret, &s.Name, s.Optional, use)
		}
	}
	r.addVariables(c.Env, "container", c.Name)
}

func (r *refs) addVariables(env []corev1.EnvVar, ownerKind, owner string) {
	for _, v := range env {
		if v.ValueFrom == nil {
			continue
		}
		use := fmt.Sprintf("env %s of %s %q", v.Name, ownerKind, owner)
		if s := v.ValueFrom.ConfigMapKeyRef; s != nil {
			r.add(ConfigMap, &s.Name, s.Optional, use, s.Key)
		}
		if s := v.ValueFrom.SecretKeyRef; s != nil {
			r.add(Secret, &s.Name, s.Optional, use, s.Key)
		}
	}
}

func keysOf(items []corev1.KeyToPath) []string {
	var keys []string
	for _, item := range items {
		keys = append(keys, item.Key)
	}
	return keys
}

// ConfigMaps returns the name of each ConfigMap that a pod refers to, some more than once.
func ConfigMaps(pod *corev1.PodSpec) []string {
	var found []string
	for _, ref := range Of(pod) {
		if ref.Kind == ConfigMap {
			found = append(found, ref.Name)
		}
	}
	return found
}

// Rename makes references name other ConfigMaps, wherever they name one of the map's keys. It changes the object that they were taken from.
func Rename(refs []Ref, configMaps map[string]string) {
	for _, ref := range refs {
		if name, ok := configMaps[ref.Name]; ok && ref.Kind == ConfigMap {
			*ref.name = name
		}
	}
}

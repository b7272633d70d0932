// Package refdata decides about the data that a pod template refers to: what is missing, and what is snapshotted.
package refdata

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Kind is the kind of an object that a pod can refer to.
type Kind string

// The values of Kind.
const (
	ConfigMap Kind = "ConfigMap"
)

// ID names an object in the server's namespace.
type ID struct {
	Kind Kind
	Name string
}

func (id ID) String() string { return fmt.Sprintf("%s %q", id.Kind, id.Name) }

// Ref is one place where a pod names an object.
type Ref struct {
	ID
	// Keys are those that the pod asks for by name.
	Keys     []string
	Optional bool
	// Use says where, for a message.
	Use string

	// name is the field in the pod.
	name *string
}

type refs []Ref

func (r *refs) add(kind Kind, name *string, optional *bool, use string, keys ...string) {
	if *name != "" {
		*r = append(*r, Ref{ID: ID{kind, *name}, Keys: keys, Optional: ptr.Deref(optional, false), Use: use, name: name})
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
	return r
}

func (r *refs) addVolume(v corev1.Volume) {
	use := fmt.Sprintf("volume %q", v.Name)
	if s := v.ConfigMap; s != nil {
		r.add(ConfigMap, &s.Name, s.Optional, use, keysOf(s.Items)...)
	}
	for _, source := range ptr.Deref(v.Projected, corev1.ProjectedVolumeSource{}).Sources {
		if s := source.ConfigMap; s != nil {
			r.add(ConfigMap, &s.Name, s.Optional, use, keysOf(s.Items)...)
		}
	}
}

func (r *refs) addEnvironment(c corev1.Container) {
	for _, from := range c.EnvFrom {
		use := fmt.Sprintf("envFrom of container %q", c.Name)
		if s := from.ConfigMapRef; s != nil {
			r.add(ConfigMap, &s.Name, s.Optional, use)
		}
	}
	for _, v := range c.Env {
		if v.ValueFrom == nil {
			continue
		}
		use := fmt.Sprintf("env %s of container %q", v.Name, c.Name)
		if s := v.ValueFrom.ConfigMapKeyRef; s != nil {
			r.add(ConfigMap, &s.Name, s.Optional, use, s.Key)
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

// Rename makes the pod refer to other ConfigMaps, wherever it names one of the map's keys.
func Rename(pod *corev1.PodSpec, configMaps map[string]string) {
	for _, ref := range Of(pod) {
		if name, ok := configMaps[ref.Name]; ok && ref.Kind == ConfigMap {
			*ref.name = name
		}
	}
}

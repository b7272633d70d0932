// Package modelvolume finds the ways in which a rendered pod's server could read files that its agent does not verify.
// The warnings use it, and so does the check of a rollback in a strict namespace.
package modelvolume

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// View is a pod's models as its server sees them. The zero View has none.
type View struct {
	volumes []corev1.Volume
	server  corev1.Container
	models  []agentapi.Model
}

// Of returns the server's view of the models that the pod's agent verifies. The server is the container with the given name.
// A pod of an earlier revision may have had another, so failing that, it is the first container that has the models mounted.
func Of(pod *corev1.PodSpec, models []agentapi.Model, serverName string) View {
	var views []View
	for _, c := range pod.Containers {
		v := View{volumes: pod.Volumes, server: c, models: models}
		if len(models) > 0 && v.mountHolding(models[0].Path) != nil {
			views = append(views, v)
		}
	}
	if len(views) == 0 {
		return View{}
	}
	return views[max(0, slices.IndexFunc(views, func(v View) bool { return v.server.Name == serverName }))]
}

// WideMounts returns the paths of the server's mounts that are of a model's volume and show more than a model or a signature.
func (v View) WideMounts() []string {
	return v.mountPaths(func(m corev1.VolumeMount) bool { return !v.isInModel(mountPath(m)) && !v.isSignature(mountPath(m)) })
}

// WritableMounts returns the paths of the server's mounts that are of a model's volume and are not read-only.
func (v View) WritableMounts() []string {
	return v.mountPaths(func(m corev1.VolumeMount) bool { return !m.ReadOnly })
}

func (v View) mountPaths(match func(corev1.VolumeMount) bool) (paths []string) {
	for _, m := range v.server.VolumeMounts {
		if v.isModelVolume(m.Name) && match(m) {
			paths = append(paths, m.MountPath)
		}
	}
	return paths
}

// UnpinnedImages returns the image volumes that hold a model or a signature, and that name their image by a tag.
func (v View) UnpinnedImages() []corev1.Volume {
	mounts := v.modelMounts()
	for _, model := range v.models {
		signature := model.Signature
		if !path.IsAbs(signature) {
			signature = path.Join(model.Path, signature)
		}
		if m := v.mountHolding(signature); m != nil {
			mounts = append(mounts, *m)
		}
	}
	return slices.DeleteFunc(slices.Clone(v.volumes), func(volume corev1.Volume) bool {
		used := slices.ContainsFunc(mounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name })
		return !used || volume.Image == nil || strings.Contains(volume.Image.Reference, "@")
	})
}

// modelMounts returns the mounts that a model lies on, and those inside a model.
func (v View) modelMounts() (mounts []corev1.VolumeMount) {
	for _, model := range v.models {
		if m := v.mountHolding(model.Path); m != nil {
			mounts = append(mounts, *m)
		}
	}
	for _, m := range v.server.VolumeMounts {
		if v.isInModel(mountPath(m)) {
			mounts = append(mounts, m)
		}
	}
	return mounts
}

func (v View) isModelVolume(name string) bool {
	return slices.ContainsFunc(v.modelMounts(), func(m corev1.VolumeMount) bool {
		a, b := v.storage(m.Name), v.storage(name)
		return agentapi.Contains(a, b) || agentapi.Contains(b, a)
	})
}

// storage names what a volume shows, as a path. Two volumes share files if one's storage contains the other's.
func (v View) storage(volumeName string) string {
	for _, volume := range v.volumes {
		switch {
		case volume.Name != volumeName:
		case volume.PersistentVolumeClaim != nil:
			return path.Join("/claim", volume.PersistentVolumeClaim.ClaimName)
		case volume.HostPath != nil:
			return path.Join("/host", volume.HostPath.Path)
		case volume.NFS != nil:
			return path.Join("/nfs", volume.NFS.Server, volume.NFS.Path)
		}
	}
	return path.Join("/volume", volumeName)
}

func (v View) isSignature(file string) bool {
	return slices.ContainsFunc(v.models, func(model agentapi.Model) bool { return model.Signature == file })
}

func (v View) isInModel(file string) bool {
	return slices.ContainsFunc(v.models, func(model agentapi.Model) bool { return agentapi.Contains(model.Path, file) })
}

// mountHolding returns the innermost of the server's mounts at or above a clean, absolute path, or nil.
func (v View) mountHolding(file string) *corev1.VolumeMount {
	above := slices.DeleteFunc(slices.Clone(v.server.VolumeMounts), func(m corev1.VolumeMount) bool { return !agentapi.Contains(mountPath(m), file) })
	if len(above) == 0 {
		return nil
	}
	return new(slices.MaxFunc(above, func(a, b corev1.VolumeMount) int { return cmp.Compare(len(mountPath(a)), len(mountPath(b))) }))
}

func mountPath(m corev1.VolumeMount) string { return path.Join("/", m.MountPath) }

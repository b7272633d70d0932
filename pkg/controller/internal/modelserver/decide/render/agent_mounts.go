package render

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/modelvolume"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// modelMounts are the mounts that the agent needs in order to see the same bytes as the server.
type modelMounts struct {
	models []agentapi.Model
	// fromServer are the server's mounts at, above and below a model or signature, as the server has them.
	fromServer []corev1.VolumeMount
	// parentDirs show the folder from which a single file is mounted by subPath.
	parentDirs []corev1.VolumeMount
	// metaDirs have the signatures of the fetched models.
	metaDirs []corev1.VolumeMount
	// volumeRoots show each volume that the server mounts by subPath, so that the agent can watch the way to that path.
	volumeRoots []corev1.VolumeMount
	// subPathEnv has the kubelet expand each subPathExpr for the agent.
	subPathEnv []corev1.EnvVar
	// described tells the agent about those mounts, and about the mounts below them that only the server has.
	described agentapi.Mounts
}

func (r *renderer) mountsForModels(fetched map[int]fetchedModel) modelMounts {
	var m modelMounts
	var needed []string
	for i, wanted := range r.server.Spec.Models {
		if f, ok := fetched[i]; ok {
			m.models, m.metaDirs, needed = append(m.models, f.forAgent()), append(m.metaDirs, f.meta), append(needed, f.Model.Path)
			continue
		}
		model := agentModel(wanted)
		if wanted.Source != nil {
			m.models = append(m.models, model) // Its source is invalid, which has been reported.
			continue
		}
		// Only the agent can tell a folder from a single file, so it gets the mounts for both.
		signatures := []string{model.Signature}
		if !path.IsAbs(model.Signature) {
			signatures = []string{path.Join(model.Path, model.Signature), path.Join(path.Dir(model.Path), model.Signature)}
			m.mountParentDir(&model, i, r.main.VolumeMounts)
		}
		if !r.onVolume(model.Path) {
			r.invalid("spec.models[%d].path %q is on no volume of container %q, whose mounts are %q; "+
				"the agent can only verify files on a volume", i, wanted.Path, r.main.Name, r.mountPaths())
		} else if !slices.ContainsFunc(signatures, r.onVolume) && model.FileSignature == "" {
			r.invalid("spec.models[%d].signature %q is on no volume of container %q, whose mounts are %q; mount it there",
				i, wanted.Signature, r.main.Name, r.mountPaths())
		}
		m.models = append(m.models, model)
		needed = append(append(needed, model.Path), signatures...)
	}
	r.copyServerMounts(&m, needed)
	r.describeWays(&m)
	r.refuseUnpinnedImages(m.models)
	return m
}

// describeWays tells the agent how the kubelet finds each of the server's mounts, which it does anew for each container.
func (r *renderer) describeWays(m *modelMounts) {
	for i, mount := range m.fromServer {
		described := &m.described[i]
		if m.showsOnlySignature(*described) {
			continue // The server does not read it, and signing again replaces it.
		}
		for _, v := range r.template.Spec.Volumes {
			if v.Name == mount.Name && v.HostPath != nil {
				described.HostPath = path.Clean(v.HostPath.Path)
			}
		}
		if mount.SubPath+mount.SubPathExpr == "" {
			continue
		}
		described.VolumeRoot, described.SubPath = path.Join(agentHome, "volumes", mount.Name), mount.SubPath
		if mount.SubPathExpr != "" {
			described.SubPathEnv = fmt.Sprint("MODELKEEL_SUBPATH_", i)
			m.subPathEnv = append(m.subPathEnv, corev1.EnvVar{Name: described.SubPathEnv, Value: mount.SubPathExpr})
		}
		if !slices.ContainsFunc(m.volumeRoots, func(root corev1.VolumeMount) bool { return root.Name == mount.Name }) {
			m.volumeRoots = append(m.volumeRoots, corev1.VolumeMount{Name: mount.Name, MountPath: described.VolumeRoot, MountPropagation: mount.MountPropagation})
		}
	}
}

// showsOnlySignature reports whether no model lies on a mount, and no link in a model can lead to other files on it.
func (m *modelMounts) showsOnlySignature(mount agentapi.Mount) bool {
	isSignature := func(model agentapi.Model) bool {
		return mount.Path == model.Signature || mount.Path == path.Join(model.Path, model.Signature)
	}
	hasModel := func(model agentapi.Model) bool { return eitherContains(mount.Path, model.Path) }
	return slices.ContainsFunc(m.models, isSignature) || mount.Projected && !slices.ContainsFunc(m.models, hasModel)
}

func (r *renderer) refuseUnpinnedImages(models []agentapi.Model) {
	for _, volume := range modelvolume.Of(&r.template.Spec, models, r.main.Name).UnpinnedImages() {
		r.unsafe = append(r.unsafe, cause.New(v1alpha1.ReasonInvalidSpec, "the image volume %q holds a model or its signature, and names %.300q by tag, so the server could get other files "+
			"than the agent verifies; name the image by digest, as in NAME@sha256:DIGEST", volume.Name, volume.Image.Reference))
	}
}

func agentModel(wanted v1alpha1.Model) agentapi.Model {
	return agentapi.Model{
		Path: path.Clean(wanted.Path), Signature: path.Clean(cmp.Or(wanted.Signature, oms.DefaultSignature)),
		Digest: wanted.Digest, Unsigned: wanted.Unsigned, SignerName: wanted.Signer.Name, IgnorePaths: wanted.IgnorePaths,
		Signer: agentapi.Signer{
			PublicKey: wanted.Signer.PublicKey, CertificateAuthority: wanted.Signer.CertificateAuthority,
			Keyless: (*agentapi.Keyless)(wanted.Signer.Keyless),
		},
		IgnoreUnsignedFiles: wanted.IgnoreUnsignedFiles, AllowSymlinks: wanted.AllowSymlinks,
		AllowExpiredCertificate: wanted.AllowExpiredCertificate,
	}
}

// mountParentDir handles a single file that is mounted by subPath, whose signature is next to it in the volume.
func (m *modelMounts) mountParentDir(model *agentapi.Model, index int, mounts []corev1.VolumeMount) {
	for _, mount := range mounts {
		if mountPath(mount) != model.Path || mount.SubPath+mount.SubPathExpr == "" {
			continue
		}
		mount.MountPath = fmt.Sprintf("%s/beside/%d", agentHome, index)
		mount.SubPath, mount.SubPathExpr = parentInVolume(mount.SubPath), parentInVolume(mount.SubPathExpr)
		m.parentDirs = append(m.parentDirs, mount)
		model.FileSignature = path.Join(mount.MountPath, model.Signature)
	}
}

func parentInVolume(subPath string) string {
	if parent := path.Dir(path.Clean(subPath)); parent != "." {
		return parent
	}
	return ""
}

func (r *renderer) copyServerMounts(m *modelMounts, needed []string) {
	var hidden []string
	for _, mount := range r.main.VolumeMounts {
		at := mountPath(mount)
		if !slices.ContainsFunc(needed, func(p string) bool { return eitherContains(at, p) }) {
			hidden = append(hidden, at)
			continue
		}
		if eitherContains(at, agentHome) || eitherContains(at, tokenDir) {
			r.invalid("the mount at %q would cover the agent's own files; mount the model elsewhere", at)
		}
		if mount.MountPropagation != nil && *mount.MountPropagation == corev1.MountPropagationBidirectional {
			// Only a privileged container may have that, and the agent only needs to see new mounts.
			mount.MountPropagation = new(corev1.MountPropagationHostToContainer)
		}
		m.fromServer = append(m.fromServer, mount)
	}
	for _, mount := range slices.Concat(m.fromServer, m.parentDirs, m.metaDirs) {
		m.described = append(m.described, r.describeMount(mount))
	}
	for _, at := range hidden {
		if _, below := m.described.Containing(at); below {
			m.described = append(m.described, agentapi.Mount{Path: at, Hidden: true})
		}
	}
}

func (r *renderer) describeMount(mount corev1.VolumeMount) agentapi.Mount {
	described := agentapi.Mount{Path: mountPath(mount), Writable: !mount.ReadOnly}
	for _, v := range r.template.Spec.Volumes {
		if v.Name == mount.Name && (v.ConfigMap != nil || v.Secret != nil || v.Projected != nil || v.DownwardAPI != nil) {
			described.Projected, described.Writable = true, false
		}
	}
	return described
}

func (m *modelMounts) readOnly() []corev1.VolumeMount {
	mounts := slices.Concat(m.fromServer, m.parentDirs, m.metaDirs, m.volumeRoots)
	for i := range mounts {
		mounts[i].ReadOnly = true
	}
	return mounts
}

// needsMountPoints reports whether one mount lies in another that the server
// may write to. The runtime makes that mount point when it starts the server,
// but cannot for the agent, whose mounts are read-only. So a container that
// has the server's own mounts runs first, and does nothing.
func (m *modelMounts) needsMountPoints() bool {
	for _, inner := range m.fromServer {
		if outer, _ := m.described.Containing(path.Dir(mountPath(inner))); outer.Writable {
			return true
		}
	}
	return false
}

func (r *renderer) onVolume(file string) bool {
	return slices.ContainsFunc(r.mountPaths(), func(at string) bool { return agentapi.Contains(at, file) })
}

func (r *renderer) mountPaths() []string {
	var paths []string
	for _, mount := range r.main.VolumeMounts {
		paths = append(paths, mountPath(mount))
	}
	return paths
}

// mountPath is clean and absolute; Kubernetes also accepts paths that are neither.
func mountPath(mount corev1.VolumeMount) string { return path.Join("/", mount.MountPath) }

func eitherContains(a, b string) bool { return agentapi.Contains(a, b) || agentapi.Contains(b, a) }

var variable = regexp.MustCompile(`\$\(([^)]+)\)`)

// envFor returns as much of the server's environment as the mounts' subPathExpr needs, and no other secret.
func envFor(mounts []corev1.VolumeMount, main *corev1.Container) (env []corev1.EnvVar, from []corev1.EnvFromSource) {
	missing := map[string]bool{}
	need := func(text string) {
		for _, match := range variable.FindAllStringSubmatch(text, -1) {
			missing[match[1]] = true
		}
	}
	for _, mount := range mounts {
		need(mount.SubPathExpr)
	}
	// A variable may only refer to those before it.
	for _, v := range slices.Backward(main.Env) {
		if missing[v.Name] {
			delete(missing, v.Name)
			need(v.Value)
			env = slices.Insert(env, 0, v)
		}
	}
	if len(missing) > 0 {
		from = main.EnvFrom
	}
	return env, from
}

package render

import (
	"crypto/x509"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/fingerprint"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
)

const (
	// fetchHome has a folder for each fetched model, by its index in the spec: in the fetcher, and in the agent.
	fetchHome = agentHome + "/fetch"
	// fetchVolumePrefix begins the name of each volume that a source needs.
	fetchVolumePrefix = "modelkeel-fetch-"
	recheckDir        = agentHome + "/recheck"
)

// fetchedModel is a model with a source, and what the pod has for it.
type fetchedModel struct {
	agentapi.Fetch
	// mounts are the fetcher's. meta is the agent's, for the signature and the lock.
	mounts []corev1.VolumeMount
	meta   corev1.VolumeMount
}

func (r *renderer) hasSource() bool {
	return slices.ContainsFunc(r.server.Spec.Models, func(m v1alpha1.Model) bool { return m.Source != nil })
}

// addSources gives each model with a source its volumes, and mounts it in the server. The result is by the models' indexes.
func (r *renderer) addSources() map[int]fetchedModel {
	fetched := map[int]fetchedModel{}
	ownVolumes := r.template.Spec.Volumes
	for i, model := range r.server.Spec.Models {
		if model.Source != nil && r.checkSource(i, model, ownVolumes) {
			fetched[i] = r.addSource(i, model)
		}
	}
	for _, v := range ownVolumes {
		if len(fetched) > 0 && strings.HasPrefix(v.Name, fetchVolumePrefix) {
			r.invalid("the volume name %q is reserved; rename that volume", v.Name)
		}
	}
	return fetched
}

// checkSource reports whether a source is valid.
func (r *renderer) checkSource(index int, model v1alpha1.Model, volumes []corev1.Volume) bool {
	source, faults := model.Source, len(r.faults)
	if _, err := uri.Parse(source.URI, source.Insecure); err != nil {
		r.invalid("spec.models[%d].source.uri: %v", index, err)
	}
	if source.CABundle != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(source.CABundle)) {
		r.invalid("spec.models[%d].source.caBundle has no certificate in PEM; paste a whole file, after `|`", index)
	}
	for _, pattern := range slices.Concat(source.Include, source.Exclude) {
		if _, err := path.Match(pattern, ""); err != nil {
			r.invalid("spec.models[%d].source has the malformed pattern %q; write a pattern such as *.safetensors, or a folder's name", index, pattern)
		}
	}
	mounted := r.mountPaths()
	if i := slices.IndexFunc(mounted, func(at string) bool { return eitherContains(at, path.Clean(model.Path)) }); i >= 0 {
		r.invalid("spec.models[%d] has a source, so Modelkeel mounts it at %q, but container %q has a mount at %q already; "+
			"remove that mount, or choose another path", index, model.Path, r.main.Name, mounted[i])
	}
	if cache := source.Cache; cache != nil {
		switch i := slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == cache.Volume }); {
		case i < 0:
			r.invalid("spec.models[%d].source.cache.volume is %q, but the template has no such volume; add a claim or a hostPath of that name", index, cache.Volume)
		case isReadOnly(volumes[i].VolumeSource):
			r.invalid("spec.models[%d].source.cache.volume %q cannot be written to; use a claim or a hostPath, without readOnly", index, cache.Volume)
		}
	}
	return len(r.faults) == faults
}

func isReadOnly(v corev1.VolumeSource) bool {
	return v.ConfigMap != nil || v.Secret != nil || v.Projected != nil || v.DownwardAPI != nil || v.Image != nil ||
		v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ReadOnly || v.NFS != nil && v.NFS.ReadOnly
}

func (r *renderer) addSource(index int, model v1alpha1.Model) fetchedModel {
	source, home := model.Source, path.Join(fetchHome, strconv.Itoa(index))
	f := fetchedModel{Fetch: agentapi.Fetch{
		Model: agentModel(model), URI: source.URI, Insecure: source.Insecure, CABundle: source.CABundle,
		Include: source.Include, Exclude: source.Exclude, Volume: home + "/volume", Version: "fetched",
	}}
	f.Model.PinFile = r.pinFile(index)
	// addVolume returns the name of a new volume.
	addVolume := func(role string, content corev1.VolumeSource) string {
		name := fmt.Sprint(fetchVolumePrefix, role, "-", index)
		r.template.Spec.Volumes = append(r.template.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: content})
		return name
	}
	var volume string
	if cache := source.Cache; cache != nil {
		volume, f.Shared = cache.Volume, true
		f.Version = agentapi.Version(path.Join(r.server.Namespace, strings.ToLower(strings.TrimPrefix(model.Digest, "sha256:"))))
		if cache.MaxSize != nil {
			f.MaxBytes = cache.MaxSize.Value()
		}
	} else {
		volume = addVolume("model", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	}
	f.mounts = []corev1.VolumeMount{{Name: volume, MountPath: f.Volume}}
	if source.SecretName != "" {
		f.SecretDir = home + "/secret"
		secret := addVolume("secret", corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: source.SecretName}})
		f.mounts = append(f.mounts, corev1.VolumeMount{Name: secret, MountPath: f.SecretDir, ReadOnly: true})
	}
	if from := source.SignatureFrom; from != nil {
		f.SignatureFile = home + "/signature/model.sig"
		signature := addVolume("signature", corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
			LocalObjectReference: corev1.LocalObjectReference{Name: from.ConfigMapKeyRef.Name},
			Items:                []corev1.KeyToPath{{Key: from.ConfigMapKeyRef.Key, Path: path.Base(f.SignatureFile)}},
		}})
		f.mounts = append(f.mounts, corev1.VolumeMount{Name: signature, MountPath: path.Dir(f.SignatureFile), ReadOnly: true})
	}
	f.SignatureName = fingerprint.Of(v1alpha1.Model{
		Signature: model.Signature, Signer: model.Signer, Source: &v1alpha1.Source{URI: source.URI, SignatureFrom: source.SignatureFrom},
	}) + ".sig"
	if model.Unsigned {
		f.SignatureName = r.pins[index] + ".json"
	}
	f.meta = corev1.VolumeMount{Name: volume, MountPath: home, SubPath: f.Version.Meta(), ReadOnly: true}
	r.main.VolumeMounts = append(r.main.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: path.Clean(model.Path), SubPath: f.Version.Model(), ReadOnly: true})
	return f
}

// forAgent returns the model as the agent verifies it.
func (f fetchedModel) forAgent() agentapi.Model {
	model := f.Model
	model.Signature, model.Fetched = path.Join(f.meta.MountPath, f.SignatureName), true
	if f.Shared {
		model.InUseLock = path.Join(f.meta.MountPath, agentapi.InUseLock)
	}
	return model
}

// addFetcher adds the init container that fetches the models, unless there is none to fetch.
// It has the agent's user and resources. It is the only container with the credentials, or with a writable mount of a model.
func (r *renderer) addFetcher(fetched map[int]fetchedModel, base corev1.Container, agent agentapi.Config, pinMounts []corev1.VolumeMount) {
	if len(fetched) == 0 {
		return
	}
	c := corev1.Container{
		Name: v1alpha1.FetcherName, Image: base.Image, Command: []string{agentapi.FetcherProgram},
		Resources: *base.Resources.DeepCopy(), SecurityContext: base.SecurityContext.DeepCopy(),
		VolumeMounts: append([]corev1.VolumeMount{maskToken}, pinMounts...),
	}
	config := agentapi.FetchConfig{Port: agent.Port, SignersDir: agent.SignersDir}
	if config.SignersDir != "" {
		c.VolumeMounts = append(c.VolumeMounts, signersMount)
	}
	for _, index := range slices.Sorted(maps.Keys(fetched)) {
		config.Models, c.VolumeMounts = append(config.Models, fetched[index].Fetch), append(c.VolumeMounts, fetched[index].mounts...)
	}
	if slices.ContainsFunc(config.Models, func(f agentapi.Fetch) bool { return f.Shared }) {
		config.RecheckFile = path.Join(recheckDir, RecheckKey)
		volume := corev1.Volume{Name: fetchVolumePrefix + "recheck", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
			LocalObjectReference: corev1.LocalObjectReference{Name: names.Recheck(r.server.Name)}, Optional: new(true),
		}}}
		r.template.Spec.Volumes = append(r.template.Spec.Volumes, volume)
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: recheckDir, ReadOnly: true})
	}
	c.Env = configEnv(r, config)
	r.template.Spec.InitContainers = append(r.template.Spec.InitContainers, c)
}

// tellFetcherOfStorage lets the fetcher refuse a download that would get its pod evicted. Only the pod has the namespace's default limits.
func (r *renderer) tellFetcherOfStorage(fetched map[int]fetchedModel) {
	if !slices.ContainsFunc(slices.Collect(maps.Values(fetched)), func(f fetchedModel) bool { return !f.Shared }) {
		return
	}
	pod := &r.template.Spec
	fetcher := &pod.InitContainers[slices.IndexFunc(pod.InitContainers, func(c corev1.Container) bool { return c.Name == v1alpha1.FetcherName })]
	sidecars := slices.DeleteFunc(slices.Clone(pod.InitContainers), func(c corev1.Container) bool { return c.RestartPolicy == nil })
	for i, c := range slices.Concat(pod.Containers, sidecars) {
		limit, request := agentapi.EphemeralStorageEnv(i)
		fetcher.Env = append(fetcher.Env, resourceEnv(limit, c.Name, "limits.ephemeral-storage"))
		if _, limited := c.Resources.Limits[corev1.ResourceEphemeralStorage]; !limited {
			fetcher.Env = append(fetcher.Env, resourceEnv(request, c.Name, "requests.ephemeral-storage"))
		}
	}
}

// RecheckKey is the key of the ConfigMap [names.Recheck] that becomes the fetcher's [agentapi.FetchConfig.RecheckFile].
const RecheckKey = "after"

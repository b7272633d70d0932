package v1alpha1

import "k8s.io/apimachinery/pkg/api/resource"

// Source is where a model is fetched from. Modelkeel then mounts the model at its path, read-only.
type Source struct {
	// URI is a folder: hf://owner/repository@revision, s3://bucket/prefix, gs://bucket/prefix, az://container/prefix,
	// oci://registry/repository:tag or https://host/folder/.
	URI string `json:"uri"`
	// Include and Exclude choose the files of an unsigned model. A pattern may match a file or a folder, at any depth unless it has a slash.
	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	// SecretName names a Secret with variables such as HF_TOKEN, AWS_ACCESS_KEY_ID and HTTPS_PROXY, or an image pull Secret.
	SecretName string `json:"secretName,omitempty"`
	// SignatureFrom is for a source that has no signature of its own.
	SignatureFrom *SignatureFrom `json:"signatureFrom,omitempty"`
	// Cache keeps the model in a volume that pods share. It needs the model's Digest. Without it, each pod fetches into an emptyDir.
	Cache *Cache `json:"cache,omitempty"`
	// Insecure allows plain http.
	Insecure bool `json:"insecure,omitempty"`
	// CABundle holds certificates in PEM that are trusted beside the public ones.
	CABundle string `json:"caBundle,omitempty"`
}

// SignatureFrom is where a model's signature is kept, apart from the model.
type SignatureFrom struct {
	ConfigMapKeyRef ConfigMapKey `json:"configMapKeyRef"`
}

// ConfigMapKey is a key of a ConfigMap in the server's namespace.
type ConfigMapKey struct {
	Name string `json:"name"`
	Key  string `json:"key"`
}

// Cache is a volume with one folder for each namespace and digest.
type Cache struct {
	// Volume names a volume of the template: a claim or a hostPath.
	Volume string `json:"volume"`
	// MaxSize is the most that the namespace's models may take of it. Default: all the free space.
	MaxSize *resource.Quantity `json:"maxSize,omitempty"`
}

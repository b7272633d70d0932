package agentapi

import (
	"fmt"
	"path"
)

// FetcherProgram is the fetcher's path in the image.
const FetcherProgram = "/modelkeel/bin/fetcher"

// FetchConfig is all that the fetcher needs to know. It is in the fetcher's [EnvConfig].
type FetchConfig struct {
	// Port is the agent's. The fetcher answers at [PathVerdict] there until it ends and the agent starts.
	Port       int32   `json:"port"`
	SignersDir string  `json:"signersDir,omitempty"`
	Models     []Fetch `json:"models"`
	// RecheckFile, if it exists, has the last time that the controller replaced a pod for bad files.
	// Files in a cache that were hashed before then are hashed again.
	RecheckFile string `json:"recheckFile,omitempty"`
}

// EphemeralStorageEnv names the fetcher's variables for the ephemeral storage of the pod's containers, which are counted from 0.
//
// For a container without a limit, the kubelet gives the node's allocatable storage. The request tells the two apart, as it
// defaults to the limit and is 0 without one. It is left out where the template has the limit.
func EphemeralStorageEnv(container int) (limit, request string) {
	return fmt.Sprint("MODELKEEL_STORAGE_LIMIT_", container), fmt.Sprint("MODELKEEL_STORAGE_REQUEST_", container)
}

// Fetch is one model to fetch.
type Fetch struct {
	// Model is as the agent has it, except that its Signature is a name in the source.
	Model    Model  `json:"model"`
	URI      string `json:"uri"`
	Insecure bool   `json:"insecure,omitempty"`
	CABundle string `json:"caBundle,omitempty"`
	// Include and Exclude choose the files of an unsigned model.
	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	// SecretDir has a file for each key of the source's Secret, and SignatureFile takes the place of the source's signature. Either may be empty.
	SecretDir     string `json:"secretDir,omitempty"`
	SignatureFile string `json:"signatureFile,omitempty"`

	// Volume is where the volume is mounted, and Version is the model's place in it.
	Volume  string  `json:"volume"`
	Version Version `json:"version"`
	// SignatureName is the name under which the signature is kept in [Version.Meta].
	// Servers that share a version may trust different signers, so each keeps its own signature.
	SignatureName string `json:"signatureName"`
	// Shared is true for a cache. MaxBytes is its limit, or 0.
	Shared   bool  `json:"shared,omitempty"`
	MaxBytes int64 `json:"maxBytes,omitempty"`
}

// Version is the folder of one version of a model in a volume. In a cache it is "<namespace>/<digest>".
// Pods of different releases share a cache, so the layout stays as it is.
type Version string

// Model is the folder that the server sees.
func (v Version) Model() string { return path.Join(string(v), "model") }

// Meta is the folder of the signatures and the locks, which the agent sees too.
func (v Version) Meta() string { return path.Join(string(v), "meta") }

// Staging is the folder of the partial files.
func (v Version) Staging() string { return path.Join(string(v), "partial") }

// InUseLock is a file in [Version.Meta]. Each running agent holds a shared flock on it, so that the version is not dropped.
const InUseLock = "in-use.lock"

// FetchStatus is the part of a [Verdict] that only the fetcher has. It changes once in ten seconds at most.
type FetchStatus struct {
	// Path is the model that is being fetched.
	Path string `json:"path"`
	// Waiting is true while another pod fetches the model into the cache.
	Waiting bool `json:"waiting,omitempty"`
	// TotalBytes is 0 until a download has begun.
	DoneBytes      int64 `json:"doneBytes,omitempty"`
	TotalBytes     int64 `json:"totalBytes,omitempty"`
	BytesPerSecond int64 `json:"bytesPerSecond,omitempty"`
	// ProgressTime is when the fetch last made progress, in seconds since 1970, or 0.
	ProgressTime int64 `json:"progressTime,omitempty"`
}

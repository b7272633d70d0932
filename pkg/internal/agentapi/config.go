// Package agentapi is the contract between the controller and the agent: the [Config] that the controller
// puts into a pod's spec, and the [Verdict] that the agent gives on its models.
//
// A pod keeps its agent through an upgrade of the chart, so the controller reads the configurations
// and verdicts of every earlier release. JSON fields are only ever added, and never renamed.
package agentapi

import (
	"strings"
	"time"
)

// The agent's environment.
const (
	// EnvConfig has a [Config] as JSON.
	EnvConfig = "MODELKEEL_CONFIG"
	// EnvPodUID has the pod's UID.
	EnvPodUID = "MODELKEEL_POD_UID"
	// EnvMemoryLimit has the container's memory limit in bytes. Without a limit, the kubelet gives the node's allocatable memory.
	EnvMemoryLimit = "MODELKEEL_MEMORY_LIMIT"
)

// ArgExit makes the agent exit at once, for a container that is run only to have its volumes mounted.
const ArgExit = "--exit"

// ArgStartupProbe makes the program ask the running agent whether the server may start. The next argument is the agent's port.
const ArgStartupProbe = "--startup-probe"

// Version2 is the [Config.Version] of the pods of release 0.2.
const Version2 = 2

// Config is all that an agent needs to know.
type Config struct {
	// Version is [Version2], or 0 in the pods of release 0.1.
	Version int32 `json:"version,omitempty"`
	Port    int32 `json:"port"`
	// StateDir outlives the agent's container, but not the pod.
	StateDir string  `json:"stateDir"`
	Models   []Model `json:"models"`
	Mounts   Mounts  `json:"mounts"`

	// Continuous is false if checking ends once the first check has passed.
	Continuous bool `json:"continuous"`
	// Interval is the pause between two full checks. With 0, the agent chooses it by how long a check takes.
	Interval         time.Duration `json:"interval"`
	Watch            bool          `json:"watch"`
	FailureThreshold int32         `json:"failureThreshold"`
	// Replace is true if a pod that was revoked for changed files never serves again.
	Replace bool `json:"replace"`

	// SignersDir has a [Signer] as JSON under each name that is trusted. It changes while the agent runs.
	SignersDir string `json:"signersDir,omitempty"`
	Gates      []Gate `json:"gates,omitempty"`
	Proxy      *Proxy `json:"proxy,omitempty"`
	Group      *Group `json:"group,omitempty"`
}

// DrainTimeout returns the time that has been added to the pod's grace period. It is 0 if the pod does not drain.
func (c Config) DrainTimeout() time.Duration {
	switch {
	case c.Proxy != nil:
		return c.Proxy.DrainTimeout
	case c.Group != nil:
		return c.Group.DrainTimeout
	}
	return 0
}

// CutsConnections reports whether a revoked pod's open connections are reset. For a worker, those are its leader's.
func (c Config) CutsConnections() bool {
	return len(c.Gates) > 0 || c.Proxy != nil && c.Proxy.CutConnections || c.Group != nil && c.Group.CutConnections
}

// Gate is a port of the agent that leads to a port of the pod, while the pod is in service.
type Gate struct {
	Port   int32 `json:"port"`
	Target int32 `json:"target"`
}

// Model is one model to verify.
type Model struct {
	Path      string `json:"path"`
	Signature string `json:"signature"`
	// FileSignature replaces Signature if the model turns out to be a single file.
	FileSignature string `json:"fileSignature,omitempty"`
	Digest        string `json:"digest,omitempty"`
	// Unsigned is true if the model has no signer. Its Signature is then a list of its files, and its pin has the Names that the list must have.
	Unsigned bool   `json:"unsigned,omitempty"`
	Names    string `json:"-"`
	// Signer is empty if there is a SignerName.
	Signer
	SignerName          string   `json:"signerName,omitempty"`
	IgnorePaths         []string `json:"ignorePaths,omitempty"`
	IgnoreUnsignedFiles bool     `json:"ignoreUnsignedFiles,omitempty"`
	AllowSymlinks       bool     `json:"allowSymlinks,omitempty"`
	// AllowExpiredCertificate is only set together with Digest.
	AllowExpiredCertificate bool `json:"allowExpiredCertificate,omitempty"`
	// Fetched is true if the pod's fetcher has put the model there, so that a new pod would repair it.
	Fetched bool `json:"fetched,omitempty"`
	// InUseLock is the path of the file [InUseLock], for a model in a cache.
	InUseLock string `json:"inUseLock,omitempty"`
	// PinFile is set for a fetched model that is unsigned or has no Digest. It has a [Pin] once the controller has stored one.
	PinFile string `json:"pinFile,omitempty"`
}

// Mount is a volume mount at or near the models.
type Mount struct {
	Path string `json:"path"`
	// Hidden is true if only the server has the mount, so that the two see different bytes there.
	Hidden bool `json:"hidden,omitempty"`
	// Writable is true if the server may write to it.
	Writable bool `json:"writable,omitempty"`
	// Projected is true if the kubelet lays the volume out as it does a ConfigMap.
	Projected bool `json:"projected,omitempty"`

	// VolumeRoot is where the agent also has the whole volume, if the mount shows only a part of it.
	VolumeRoot string `json:"volumeRoot,omitempty"`
	// SubPath is that part. For a subPathExpr, SubPathEnv instead names the variable that the kubelet expands it into.
	SubPath    string `json:"subPath,omitempty"`
	SubPathEnv string `json:"subPathEnv,omitempty"`
	// HostPath is the volume's path on the node, if it is a hostPath.
	HostPath string `json:"hostPath,omitempty"`
}

// Mounts are the mounts of one container.
type Mounts []Mount

// Containing returns the innermost mount that contains a clean, absolute path.
func (mounts Mounts) Containing(path string) (mount Mount, found bool) {
	for _, m := range mounts {
		if Contains(m.Path, path) && len(m.Path) >= len(mount.Path) {
			mount, found = m, true
		}
	}
	return mount, found
}

// VisibleToAgent reports whether the agent is sure to see what the server sees at
// path: the path is on a mount that both have, or a folder on the way to one.
func (mounts Mounts) VisibleToAgent(path string) bool {
	if mount, found := mounts.Containing(path); found {
		return !mount.Hidden
	}
	for _, m := range mounts {
		if Contains(path, m.Path) {
			return true
		}
	}
	return false
}

// Contains reports whether path is dir or lies below it. Both are clean and absolute.
func Contains(dir, path string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

package agentapi

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"time"
)

// The endpoints of an agent with a proxy.
const (
	// PathDrain is the server's preStop hook. It answers once the server may stop.
	PathDrain = "/drain"
	// PathLoaded is the readiness probe of a server that has none of its own.
	PathLoaded = "/loadedz"
	// PathLoad answers with a [Load].
	PathLoad = "/load"
	// PathWaiting answers like [PathLoad], once a request waits at the activator or after [WaitingHold].
	PathWaiting = "/waiting"
)

// WaitingHold is how long [PathWaiting] keeps its caller waiting at most.
const WaitingHold = 30 * time.Second

// ArgStopping is the agent's own preStop hook. It tells the running agent that the pod is stopping, which no call
// from the network can do. The next argument is [Config.StateDir].
const ArgStopping = "--stopping"

// EnvPodIP has the pod's address, to which the agent sends a canary's checks.
const EnvPodIP = "MODELKEEL_POD_IP"

// StopDelay is how long a pod that is told to stop goes on serving, while the nodes learn of it.
const StopDelay = 5 * time.Second

// BytesPerProxyConnection is the memory that is set aside for each of the proxy's connections. It covers a
// client that has stopped reading or a server that has: two socket buffers of 64 KiB, and the proxy's own buffers and goroutines.
const BytesPerProxyConnection = 256 << 10

// ActivatorBaseBytes is the memory that the activator needs with no connection.
const ActivatorBaseBytes = 32 << 20

// Proxy is the part of a [Config] for the HTTP proxy.
type Proxy struct {
	// Port is where the proxy listens, and Target is the server's port. An activator has no Target.
	Port   int32 `json:"port"`
	Target int32 `json:"target,omitempty"`
	// DrainTimeout is in whole seconds, and has been added to the pod's grace period. It is 0 if the pod does not drain.
	DrainTimeout time.Duration `json:"drainTimeout,omitempty"`
	// StopDelay is 0 for the default, [StopDelay]. DrainTimeout includes it.
	StopDelay time.Duration `json:"stopDelay,omitempty"`
	// HangTimeout is 0 if hangs are not detected.
	HangTimeout time.Duration `json:"hangTimeout,omitempty"`
	IgnorePaths []string      `json:"ignorePaths,omitempty"`
	// CutConnections is true if the proxy's connections are held and reset like the gate's.
	CutConnections bool `json:"cutConnections,omitempty"`
	DigestHeader   bool `json:"digestHeader,omitempty"`
	AccessLog      bool `json:"accessLog,omitempty"`
	// Balancing is empty for Auto.
	Balancing      string `json:"balancing,omitempty"`
	AffinityHeader string `json:"affinityHeader,omitempty"`
	MaxConcurrency int32  `json:"maxConcurrency,omitempty"`
	// SettingsFile has [Settings] as JSON, or is empty. It changes while the agent runs.
	SettingsFile string `json:"settingsFile"`
	// Activator is set in the activator's pod.
	Activator *Activator `json:"activator,omitempty"`
}

// StopDelayOrDefault returns how long this proxy goes on taking new requests once its pod is told to stop.
func (p Proxy) StopDelayOrDefault() time.Duration { return cmp.Or(p.StopDelay, StopDelay) }

// Activator has the limits on waiting requests.
type Activator struct {
	Timeout    time.Duration `json:"timeout"`
	MaxWaiting int32         `json:"maxWaiting"`
}

// Settings are what the controller tells a running proxy. They are an annotation of the pod, which the kubelet copies into a volume.
type Settings struct {
	// ForwardTo is the cluster IP and port of a Service: the canary's for a stable pod, and the server's pods' for the activator.
	ForwardTo string `json:"forwardTo,omitempty"`
	// Weight is the percentage of its requests that a stable pod forwards.
	Weight int32 `json:"weight,omitempty"`
	// ByClient makes Weight a share of the clients' addresses, so that each client stays on one side.
	ByClient bool `json:"byClient,omitempty"`
	// StandsIn is true for a canary's pod that the server's Service selects, because no stable pod serves.
	StandsIn bool `json:"standsIn,omitempty"`
	// Stalled makes the activator refuse requests. With Suspended, it does so at once and says why.
	Stalled   bool `json:"stalled,omitempty"`
	Suspended bool `json:"suspended,omitempty"`

	// Crashed takes a leader out of service, because a container of its group has ended. WorkerUnready does because a worker's probe fails or its node is lost.
	Crashed       bool `json:"crashed,omitempty"`
	WorkerUnready bool `json:"workerUnready,omitempty"`

	// Tally is set during a canary, and makes the verdict include [Verdict.Tally]. Each new value starts the tally again, except [KeepTally].
	Tally string `json:"tally,omitempty"`

	// AwaitChecks keeps a canary pod out of service until it has been given its Checks.
	AwaitChecks bool `json:"awaitChecks,omitempty"`
	// Checks keep a canary pod out of service until they have passed.
	Checks []Check `json:"checks,omitempty"`

	// Roster is set while the pod has peers, and so are Probes.
	Roster Roster  `json:"roster,omitzero"`
	Probes []Probe `json:"probes,omitempty"`
}

// SettingsVersion identifies the text of some [Settings]. It is empty if that is.
func SettingsVersion(text string) string {
	if text == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// KeepTally is the value of [Settings.Tally] that goes on with the present tally.
const KeepTally = "keep"

// Check is a request that a canary pod must answer well.
type Check struct {
	Name    string        `json:"name"`
	Path    string        `json:"path"`
	Body    string        `json:"body,omitempty"`
	Expect  string        `json:"expect,omitempty"`
	Timeout time.Duration `json:"timeout"`
	// TokenEnv names the agent's environment variable that has the bearer token, if there is one. The settings hold no Secret's value.
	TokenEnv string `json:"tokenEnv,omitempty"`
}

// Load is the answer of [PathLoad]. It counts the requests that the pod's own server has, and those that wait in the pod for a server.
type Load struct {
	PodUID   string `json:"podUID"`
	InFlight int64  `json:"inFlight"`
	// BusyMicroseconds adds up the time in flight of all requests since the agent started, which was UptimeMicroseconds ago.
	// The differences between two readings give the average that was in flight between them.
	BusyMicroseconds   int64 `json:"busyMicroseconds"`
	UptimeMicroseconds int64 `json:"uptimeMicroseconds"`
}

// AverageSince returns how many requests were in flight on average since an earlier reading of the same run of the agent.
// Without such a reading, it returns how many are in flight now.
func (l Load) AverageSince(earlier Load) float64 {
	busy, elapsed := l.BusyMicroseconds-earlier.BusyMicroseconds, l.UptimeMicroseconds-earlier.UptimeMicroseconds
	if earlier.PodUID != l.PodUID || busy < 0 || elapsed <= 0 {
		return float64(l.InFlight)
	}
	return float64(busy) / float64(elapsed)
}

// HeaderNotSent marks an answer of the proxy to a request that never reached a server. Another pod's proxy, or a router, may then send it elsewhere.
const HeaderNotSent = "Modelkeel-Not-Sent"

package agentapi

import (
	"slices"
	"time"
)

// The values of [Proxy.Balancing], beside the empty one, which stands for Auto.
const (
	BalancingLeastRequests = "LeastRequests"
	BalancingOff           = "Off"
)

const (
	// PeerKeyLength is that of a [Verdict.PeerKey].
	PeerKeyLength = 32
	// MaxMembers keeps a roster within a pod's annotations. Further pods serve the requests that reach them.
	MaxMembers = 1000
)

// Roster lists the pods that pass requests to each other. The controller gives a new version to a few of them, and they spread it.
type Roster struct {
	// Version rises with each change.
	Version int64 `json:"version"`
	// Members are in the order in which they are tried as the coordinator.
	Members []Member `json:"members"`
}

// Member is one pod in a [Roster].
type Member struct {
	// Key is the pod's [Verdict.PeerKey].
	Key string `json:"key"`
	// Address is the IP and port of the pod's proxy.
	Address string `json:"address"`
	// Unready is true for a pod that may pass requests on, but is to get none.
	Unready bool `json:"unready,omitempty"`
	// AwaitsProbes is true if it is unready only for probes that its agent repeats. It then gets requests as soon as its agent says so.
	AwaitsProbes bool `json:"awaitsProbes,omitempty"`
}

// Has reports whether the roster lists the pod with this key.
func (r Roster) Has(key string) bool {
	return slices.ContainsFunc(r.Members, func(m Member) bool { return m.Key == key })
}

// Probe is an HTTP readiness probe of the pod. An agent with peers repeats it, since only the controller could tell it the kubelet's result.
type Probe struct {
	Port             int32               `json:"port"`
	Path             string              `json:"path"`
	Headers          map[string][]string `json:"headers,omitempty"`
	Period           time.Duration       `json:"period"`
	Timeout          time.Duration       `json:"timeout"`
	FailureThreshold int32               `json:"failureThreshold"`
}

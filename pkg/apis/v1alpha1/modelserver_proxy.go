package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Proxy makes the agent an HTTP reverse proxy in front of one port of the Service, so that it knows which requests are in flight.
type Proxy struct {
	// Enabled adds the proxy, and with it the agent, to the pods. Default: true wherever that is accepted,
	// unless the pod is on the host's network or the server already runs without the proxy.
	Enabled *bool `json:"enabled,omitempty"`
	// Port is the name or number of a port of the Service. Default: the first.
	Port *intstr.IntOrString `json:"port,omitempty"`
	// DrainTimeout is how long a stopping pod waits for its requests to end. It is added to the grace period. Default: 10m.
	DrainTimeout metav1.Duration `json:"drainTimeout,omitzero"`
	// StopDelay is how long a stopping pod goes on taking new requests. Default: 5s.
	StopDelay metav1.Duration `json:"stopDelay,omitzero"`
	// HangTimeout is how long the server may leave a request waiting without progress before its pod is replaced. Default: 0s, for no limit.
	HangTimeout metav1.Duration `json:"hangTimeout,omitzero"`
	// IgnorePaths are passed on, but never counted. Nil means /health, /healthz, /ready, /ping and /metrics.
	IgnorePaths []string `json:"ignorePaths,omitzero"`
	// DigestHeader adds the header Modelkeel-Digest to each reply.
	DigestHeader bool `json:"digestHeader,omitempty"`
	// AccessLog makes the agent log a line of JSON for each request.
	AccessLog bool `json:"accessLog,omitempty"`
	// Balancing says which requests a proxy passes to the pod that will answer soonest. Default: Auto.
	Balancing Balancing `json:"balancing,omitempty"`
	// AffinityHeader names a header. Requests with the same value in it go to the same pod.
	AffinityHeader string `json:"affinityHeader,omitempty"`
	// MaxConcurrency is how many requests a pod's server gets at once. Further ones wait in the proxies. Default: 0, for no limit.
	MaxConcurrency int32 `json:"maxConcurrency,omitempty"`
	// Activator holds requests while the server has no ready pod.
	Activator Activator `json:"activator,omitzero"`
}

// Balancing is how the proxies divide requests among the pods.
type Balancing string

// The values of Balancing.
const (
	// BalancingAuto passes on the inference requests of known APIs, by their prompts and the pods' load.
	BalancingAuto Balancing = "Auto"
	// BalancingLeastRequests passes on any request, by the pods' load.
	BalancingLeastRequests Balancing = "LeastRequests"
	// BalancingOff leaves each request in the pod at which it has arrived.
	BalancingOff Balancing = "Off"
)

// Activator is a small pod that stands in for a server with no ready pod. It holds requests, and forwards them once a pod is ready.
type Activator struct {
	// Enabled needs the proxy.
	Enabled bool `json:"enabled,omitempty"`
	// Timeout is how long a request may wait before it gets 503. Default: 10m.
	Timeout metav1.Duration `json:"timeout,omitzero"`
	// MaxWaiting is how many requests may wait. Further ones get 503. Default: 1000.
	MaxWaiting int32 `json:"maxWaiting,omitempty"`
}

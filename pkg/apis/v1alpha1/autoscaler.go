package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Autoscaler sets the replica count of a target in its namespace. If one of its policies fails, the next can take over.
//
// +kubebuilder:object:root=true
type Autoscaler struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   AutoscalerSpec   `json:"spec"`
	Status AutoscalerStatus `json:"status,omitzero"`
}

// AutoscalerList is a list of Autoscalers.
//
// +kubebuilder:object:root=true
type AutoscalerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Autoscaler `json:"items"`
}

// AutoscalerSpec says what to scale, within which limits, and how.
type AutoscalerSpec struct {
	// ScaleTargetRef names an object with a scale subresource.
	ScaleTargetRef ScaleTargetRef `json:"scaleTargetRef"`
	// MinReplicas is the lowest replica count. It defaults to 1.
	MinReplicas *int32 `json:"minReplicas,omitempty"`
	// MaxReplicas is the highest replica count.
	MaxReplicas int32 `json:"maxReplicas"`
	// Interval is how often the policy is evaluated. It defaults to 15s.
	Interval metav1.Duration `json:"interval,omitzero"`
	// ScaleDownDelay is how long to wait before scaling down: the count goes down only to
	// the highest count that the policy asked for during this time. It defaults to 5m.
	ScaleDownDelay *metav1.Duration `json:"scaleDownDelay,omitempty"`
	// Load says how to measure the load. The Buffer and Counter policies need it, and it is sent to webhooks.
	Load *Load `json:"load,omitempty"`
	// Policy decides the count.
	Policy Policy `json:"policy"`
}

// ScaleTargetRef names an object in the Autoscaler's namespace.
type ScaleTargetRef struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
}

// Load is a sum over the target's ready pods: of Prometheus metrics, or of the requests in flight at their proxies.
type Load struct {
	// Metrics are the names of the metrics. All their series are added up. Every pod must serve every metric.
	// Without them the target must be a ModelServer with a proxy, and the load is its requests in flight.
	Metrics []string `json:"metrics,omitempty"`
	// Path defaults to /metrics.
	Path string `json:"path,omitempty"`
	// Port is a number or a name. It defaults to the first TCP port of the pod's regular containers.
	Port *intstr.IntOrString `json:"port,omitempty"`
	// CapacityPerReplica is the load that keeps one replica busy.
	CapacityPerReplica int32 `json:"capacityPerReplica"`
	// Timeout is how long to wait for each pod's metrics. It defaults to 5s.
	Timeout metav1.Duration `json:"timeout,omitzero"`
	// BearerTokenSecret holds a token that is sent to the pods.
	BearerTokenSecret *SecretKey `json:"bearerTokenSecret,omitempty"`
}

// SecretKey names one value of a Secret in the same namespace.
type SecretKey struct {
	Name string `json:"name"`
	Key  string `json:"key"`
}

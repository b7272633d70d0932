package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Group describes a replica of several pods: a leader, which gets the requests, and its workers.
type Group struct {
	// Size is how many pods a replica has, with its leader. It is at least 2.
	Size int32 `json:"size"`
	// Worker says how the server's container differs in the workers.
	Worker Worker `json:"worker,omitzero"`
}

// Worker has fields of a container. Command, Args and Resources replace the server's if they are set. The probes always do.
type Worker struct {
	Command        []string                    `json:"command,omitempty"`
	Args           []string                    `json:"args,omitempty"`
	Resources      corev1.ResourceRequirements `json:"resources,omitzero"`
	ReadinessProbe *corev1.Probe               `json:"readinessProbe,omitempty"`
	LivenessProbe  *corev1.Probe               `json:"livenessProbe,omitempty"`
	StartupProbe   *corev1.Probe               `json:"startupProbe,omitempty"`
}

// Crash is the first end of a container in a group. It is kept after the group has been recreated.
type Crash struct {
	// Group is the name of the leader's pod, which a recreated group keeps. LeaderUID tells apart the group that crashed.
	Group     string    `json:"group"`
	LeaderUID types.UID `json:"leaderUID"`
	Revision  int64     `json:"revision"`
	// Container is "<pod>/<container>".
	Container string `json:"container"`
	// Reason and Message are those of the blocker. Message has the end of the container's log.
	Reason  string      `json:"reason"`
	Message string      `json:"message"`
	Time    metav1.Time `json:"time"`
	// InARow is how often the group has crashed since it last served. It is 0 once it serves again.
	InARow int32 `json:"inARow,omitempty"`
}

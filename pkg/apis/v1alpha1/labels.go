package v1alpha1

// Labels on what is made for a ModelServer. A pod template may not use their prefix.
const (
	// LabelServer holds the ModelServer's name.
	LabelServer = "modelkeel.dev/server"
	// LabelPlacement holds the placement's name, on Deployments and pods.
	LabelPlacement = "modelkeel.dev/placement"
)

// Annotations.
const (
	// AnnotationRestartedAt is copied from a ModelServer to its pods, so changing it restarts them.
	AnnotationRestartedAt = "modelkeel.dev/restarted-at"
	// AnnotationRevision marks an applied object with the number of the revision that holds it.
	AnnotationRevision = "modelkeel.dev/revision"
	// AnnotationTemplateHash tells which rendered template a pod runs.
	AnnotationTemplateHash = "modelkeel.dev/template-hash"
)

// DefaultPlacement is the name of the placement of a server that names none.
const DefaultPlacement = "default"

// AgentName is the name of the agent's container and of its port.
const AgentName = "modelkeel-agent"

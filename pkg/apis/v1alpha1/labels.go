package v1alpha1

// Labels on the objects that the controller creates for a ModelServer. A pod template may not use their prefix.
const (
	// LabelServer holds the ModelServer's name.
	LabelServer = "modelkeel.dev/server"
	// LabelPlacement holds the placement's name, on Deployments and pods.
	LabelPlacement = "modelkeel.dev/placement"
	// LabelImportedFrom holds the source's namespace, on an imported copy.
	LabelImportedFrom = "modelkeel.dev/imported-from"
	// LabelAddon holds the add-on's name, on the object that the add-on creates.
	LabelAddon = "modelkeel.dev/addon"
	// LabelRole holds one of the Role constants, on every pod with a proxy, on a group's workers, and on the Deployments and Services of a canary and an activator.
	LabelRole = "modelkeel.dev/role"
	// LabelServiceBackend is "true" on the pods with a proxy that the server's Service selects: the stable pods and the activator.
	LabelServiceBackend = "modelkeel.dev/service-backend"
)

// The values of LabelRole.
const (
	RoleStable    = "stable"
	RoleCanary    = "canary"
	RoleActivator = "activator"
	// RoleWorker is that of a group's pods other than its leader.
	RoleWorker = "worker"
)

// A namespace with the label LabelVerification set to VerificationRequired admits only
// ModelServers whose models have named signers and are checked in full. VerificationStrict
// also refuses a server that could read unlisted files beside its models.
const (
	LabelVerification    = "modelkeel.dev/verification"
	VerificationRequired = "required"
	VerificationStrict   = "strict"
)

// Annotations.
const (
	// AnnotationRestartedAt is copied from a ModelServer to its pods, so changing it restarts them.
	AnnotationRestartedAt = "modelkeel.dev/restarted-at"
	// AnnotationRefetchedAt on a ModelServer ends the pins of its sources when it changes, so that new pods fetch what the sources have now.
	AnnotationRefetchedAt = "modelkeel.dev/refetched-at"
	// AnnotationRollbackTo on a ModelServer asks for a rollback, as "<revision>@<latest revision>".
	// The controller obeys it only while the second number is that of the latest revision. It may end in "#<nonce>".
	AnnotationRollbackTo = "modelkeel.dev/rollback-to"
	// AnnotationPromote on a ModelServer ends a canary's step, as "<revision>/<step>", or all of its steps, as "<revision>/full".
	// The controller obeys it only while the canary is at that revision and step. It may end in "#<nonce>".
	AnnotationPromote = "modelkeel.dev/promote"
	// AnnotationChangeCause is copied from a ModelServer to each new revision, as it is for a Deployment.
	AnnotationChangeCause = "kubernetes.io/change-cause"
	// AnnotationSnapshotOf holds, on a snapshot, the name of the ConfigMap that it is a copy of.
	AnnotationSnapshotOf = "modelkeel.dev/snapshot-of"
	// AnnotationShareWith on a Secret or ConfigMap lists the namespaces that may import it, separated by commas, or is "*".
	AnnotationShareWith = "modelkeel.dev/share-with"
	// AnnotationWeight holds the placement's weight, on a Deployment, unless that is 1.
	AnnotationWeight = "modelkeel.dev/weight"
	// AnnotationFallbackFor and AnnotationFallbackAfter hold the fields of those names, on a fallback's Deployment.
	AnnotationFallbackFor   = "modelkeel.dev/fallback-for"
	AnnotationFallbackAfter = "modelkeel.dev/fallback-after"
	// AnnotationMaxUnavailable holds the revision's maxUnavailable, on a Deployment whose own is raised because a fallback stands in for its pods.
	AnnotationMaxUnavailable = "modelkeel.dev/max-unavailable"
	// AnnotationDefaultProbe names, on a Deployment, the container that was given a readiness probe.
	AnnotationDefaultProbe = "modelkeel.dev/default-probe"
	// AnnotationFollowsDefaults is on the Deployment of a server that has no proxy only because its spec allows none. It gets one once that changes.
	AnnotationFollowsDefaults = "modelkeel.dev/follows-defaults"
	// AnnotationPhase holds the phase of an add-on's object.
	AnnotationPhase = "modelkeel.dev/phase"
	// AnnotationRevision holds, on an applied object, the number of the revision that it was last applied from.
	AnnotationRevision = "modelkeel.dev/revision"
	// AnnotationSigners lists, on a pod, the named signers that its agent needs, separated by spaces.
	AnnotationSigners = "modelkeel.dev/signers"
	// AnnotationPins lists, on a pod, the names of the pins that it needs, separated by spaces.
	AnnotationPins = "modelkeel.dev/pins"
	// AnnotationProxySettings holds, on a pod, what the controller tells its running proxy.
	AnnotationProxySettings = "modelkeel.dev/proxy-settings"
	// AnnotationActivator holds, on a server's Deployment, the settings that the activator's Deployment is made from.
	AnnotationActivator = "modelkeel.dev/activator"
	// AnnotationDeletionCost repeats, on a pod, the pod-deletion-cost that an Autoscaler has set, to tell it from one that someone else has.
	AnnotationDeletionCost = "modelkeel.dev/deletion-cost"
	// AnnotationTemplateHash holds, on a pod, the hash of the template that it was made from.
	AnnotationTemplateHash = "modelkeel.dev/template-hash"
	// AnnotationHubReferences holds, on a ModelServer, what the hub controller found when it looked for the server's
	// ConfigMaps, Secrets and ServiceAccount on a Karmada hub. Karmada copies it to the member clusters.
	AnnotationHubReferences = "modelkeel.dev/hub-references"
)

// DefaultPlacement is the name of the placement of a server without spec.placements.
const DefaultPlacement = "default"

// AgentName is the name of the agent's container and of its port.
const AgentName = "modelkeel-agent"

// FetcherName is the name of the init container that fetches the models that have a source.
const FetcherName = "modelkeel-fetch"

package v1alpha1

// Conditions of a ModelServer.
const (
	// ConditionReady is true when the latest revision is rolled out and every desired replica is available.
	ConditionReady = "Ready"
	// ConditionAvailable is true when at least one replica serves. A revision has this condition too.
	ConditionAvailable = "Available"
	// ConditionReconciling is true while the server is neither ready nor stalled.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is true when the server will not become ready unless someone acts.
	ConditionStalled = "Stalled"
	// ConditionModelVerified is true when every pod behind the Service has an agent whose last check passed.
	ConditionModelVerified = "ModelVerified"
	// ConditionReferencedDataReady is true when every object that the pod template refers to exists.
	ConditionReferencedDataReady = "ReferencedDataReady"
	// ConditionQuotaGranted is true when no pod is refused for quota.
	ConditionQuotaGranted = "QuotaGranted"
)

// Conditions of a ModelServerRevision, beside [ConditionAvailable].
const (
	// ConditionProgressing is true while the revision is being rolled out.
	ConditionProgressing = "Progressing"
	// ConditionSucceeded is true from the moment that the revision was first fully rolled out.
	ConditionSucceeded = "Succeeded"
)

// Reasons of blockers, and of the conditions that report them.
const (
	ReasonInvalidSpec     = "InvalidSpec"
	ReasonObjectCollision = "ObjectCollision"
	ReasonApplyFailed     = "ApplyFailed"

	ReasonSignatureInvalid        = "SignatureInvalid"
	ReasonModelTampered           = "ModelTampered"
	ReasonModelNotFound           = "ModelNotFound"
	ReasonModelUnreadable         = "ModelUnreadable"
	ReasonModelVerificationFailed = "ModelVerificationFailed"

	ReasonNetworkNotFound       = "NetworkNotFound"
	ReasonNetworkFailedToCreate = "NetworkFailedToCreate"

	ReasonSourceNotFound     = "SourceNotFound"
	ReasonSourceKeyNotFound  = "SourceKeyNotFound"
	ReasonSourceUnauthorized = "SourceUnauthorized"
	ReasonSourceTooLarge     = "SourceTooLarge"
	ReasonPortBlocked        = "PortBlocked"
	ReasonModelFetchFailed   = "ModelFetchFailed"
	ReasonPodRejected        = "PodRejected"
	ReasonVolumeUnavailable  = "VolumeUnavailable"
	ReasonDeviceUnavailable  = "DeviceUnavailable"
	ReasonImageUnavailable   = "ImageUnavailable"
	ReasonConfigurationError = "ConfigurationError"
	ReasonEvicted            = "Evicted"
	ReasonOutOfMemory        = "OutOfMemory"
	ReasonInstanceCrashing   = "InstanceCrashing"
	ReasonServerHung         = "ServerHung"
	ReasonCanaryFailed       = "CanaryFailed"

	ReasonNodeNotReady    = "NodeNotReady"
	ReasonQuotaNotGranted = "QuotaNotGranted"
	ReasonNoRoomToSurge   = "NoRoomToSurge"
	ReasonUnschedulable   = "Unschedulable"
	ReasonSchedulingGated = "SchedulingGated"

	ReasonProbeFailing = "ProbeFailing"

	ReasonReferencedDataNotReady = "ReferencedDataNotReady"

	ReasonNetworkProvisioning = "NetworkProvisioning"

	ReasonCanaryRunning = "CanaryRunning"
	ReasonCanaryPaused  = "CanaryPaused"

	ReasonModelFetching         = "ModelFetching"
	ReasonModelVerifying        = "ModelVerifying"
	ReasonDraining              = "Draining"
	ReasonInstancesProvisioning = "InstancesProvisioning"

	ReasonRollbackUnavailable = "RollbackUnavailable"
)

// Reasons of blockers that only a Karmada hub has.
const (
	ReasonClusterUnreachable = "ClusterUnreachable"
	ReasonNotPropagated      = "NotPropagated"
	ReasonNoClusterFits      = "NoClusterFits"
	ReasonPropagating        = "Propagating"
)

// Reasons of conditions only.
const (
	ReasonRolledOut                = "RolledOut"
	ReasonScaledToZero             = "ScaledToZero"
	ReasonSuspended                = "Suspended"
	ReasonStableInstanceFound      = "StableInstanceFound"
	ReasonNoAvailablePlacements    = "NoAvailablePlacements"
	ReasonProgressDeadlineExceeded = "ProgressDeadlineExceeded"
	ReasonRolledBack               = "RolledBack"
	ReasonResolved                 = "Resolved"
	ReasonGranted                  = "Granted"
	ReasonPinned                   = "Pinned"
	ReasonVerified                 = "Verified"

	// ReasonUnverifiedPods is the reason of an unknown [ConditionModelVerified], while a pod without an agent serves.
	ReasonUnverifiedPods = "UnverifiedPods"
	// ReasonRequested is the reason of a rollback that a user asked for.
	ReasonRequested = "Requested"
	// ReasonRollingOut is the reason that the latest revision has until it has succeeded.
	ReasonRollingOut = "RollingOut"
	// ReasonSuperseded is the reason that a revision has once it is no longer the latest.
	ReasonSuperseded = "Superseded"
)

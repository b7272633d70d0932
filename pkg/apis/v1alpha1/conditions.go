package v1alpha1

// Conditions of a ModelServer.
const (
	// ConditionReady is true when the latest revision is rolled out and every wanted replica is available.
	ConditionReady = "Ready"
	// ConditionAvailable is true when at least one replica serves. A revision has it too.
	ConditionAvailable = "Available"
	// ConditionReconciling is true while the server is neither ready nor stalled.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is true when the server will not become ready unless someone acts.
	ConditionStalled = "Stalled"
	// ConditionModelVerified is true when every pod behind the Service has an agent whose last check passed.
	ConditionModelVerified = "ModelVerified"
	// ConditionReferencedDataReady is true when all that the template needs is there.
	ConditionReferencedDataReady = "ReferencedDataReady"
	// ConditionQuotaGranted is true when no pod is refused for quota.
	ConditionQuotaGranted = "QuotaGranted"
)

// Conditions of a ModelServerRevision, beside [ConditionAvailable].
const (
	// ConditionProgressing is true while the revision is being rolled out.
	ConditionProgressing = "Progressing"
	// ConditionSucceeded is true from the moment that the revision was first rolled out whole.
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
	ReasonPodRejected        = "PodRejected"
	ReasonVolumeUnavailable  = "VolumeUnavailable"
	ReasonImageUnavailable   = "ImageUnavailable"
	ReasonConfigurationError = "ConfigurationError"
	ReasonEvicted            = "Evicted"
	ReasonOutOfMemory        = "OutOfMemory"
	ReasonInstanceCrashing   = "InstanceCrashing"

	ReasonQuotaNotGranted = "QuotaNotGranted"
	ReasonNoRoomToSurge   = "NoRoomToSurge"
	ReasonUnschedulable   = "Unschedulable"
	ReasonSchedulingGated = "SchedulingGated"

	ReasonProbeFailing = "ProbeFailing"

	ReasonReferencedDataNotReady = "ReferencedDataNotReady"

	ReasonNetworkProvisioning = "NetworkProvisioning"

	ReasonModelVerifying        = "ModelVerifying"
	ReasonInstancesProvisioning = "InstancesProvisioning"
)

// Reasons of conditions only.
const (
	ReasonRolledOut                = "RolledOut"
	ReasonScaledToZero             = "ScaledToZero"
	ReasonStableInstanceFound      = "StableInstanceFound"
	ReasonNoAvailablePlacements    = "NoAvailablePlacements"
	ReasonProgressDeadlineExceeded = "ProgressDeadlineExceeded"
	ReasonRolledBack               = "RolledBack"
	ReasonResolved                 = "Resolved"
	ReasonGranted                  = "Granted"
	ReasonVerified                 = "Verified"

	// ReasonUnverifiedPods is that of an unknown [ConditionModelVerified], while a pod without an agent serves.
	ReasonUnverifiedPods = "UnverifiedPods"
	// ReasonRequested is that of a rollback by hand.
	ReasonRequested = "Requested"
	// ReasonRollingOut is that of the latest revision until it has succeeded.
	ReasonRollingOut = "RollingOut"
	// ReasonSuperseded is that of a revision that is no longer the latest.
	ReasonSuperseded = "Superseded"
)

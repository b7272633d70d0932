package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ModelServerStatus says what is running, and what keeps the server from being ready.
type ModelServerStatus struct {
	// ObservedGeneration is the generation that this status describes. It is -1 until the controller first writes the status.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Ready, Available, Reconciling, Stalled, ReferencedDataReady, QuotaGranted and, with models, ModelVerified.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Blockers are up to 20 causes that keep the server from being ready. The one to act on first comes first.
	Blockers []Blocker `json:"blockers,omitempty"`
	// Warnings deserve a look, but block nothing.
	Warnings []Warning `json:"warnings,omitempty"`
	// Placements are sorted by name.
	Placements []PlacementStatus `json:"placements,omitempty"`
	// Shortfalls are the pods that a quota refuses in placements that have a fallback, the oldest first.
	Shortfalls []Shortfall `json:"shortfalls,omitempty"`
	// Crashes has the first crash of each group that has crashed lately. Containers that ended in the same second each have an entry.
	Crashes []Crash `json:"crashes,omitempty"`
	// Clusters are the member clusters that Karmada has chosen, sorted by name. Only a hub has them.
	Clusters []ClusterStatus `json:"clusters,omitempty"`
	// Models are the models that the pods have verified, once for each revision and digest. Those that serve come first.
	Models []ModelStatus `json:"models,omitempty"`
	// Record has the periods in which the pods could answer with each model, the oldest first. At most 100 are kept. A Karmada hub has none.
	Record []RecordEntry `json:"record,omitempty"`
	// RecordedSince is the time from which Record is complete.
	RecordedSince *metav1.Time `json:"recordedSince,omitempty"`
	// Rollback is set while an earlier revision runs in place of the spec.
	Rollback *Rollback `json:"rollback,omitempty"`
	// Canary is set while a canary runs.
	Canary *CanaryStatus `json:"canary,omitempty"`
	// ServesBodies is true once the server has answered a request with a body. Only such requests then let a canary pass.
	ServesBodies bool `json:"servesBodies,omitempty"`

	// Replicas is how many pods the server has.
	Replicas int32 `json:"replicas"`
	// ReadyReplicas is how many pods are ready.
	ReadyReplicas int32 `json:"readyReplicas"`
	// ReplicaSummary is "<ready>/<desired>", for kubectl's table.
	ReplicaSummary string `json:"replicaSummary,omitempty"`
	// Selector selects the pods, for the scale subresource.
	Selector string `json:"selector,omitempty"`
	// URL is the Service's address inside the cluster.
	URL string `json:"url,omitempty"`
	// LatestRevision is the number of the newest revision.
	LatestRevision int64 `json:"latestRevision,omitempty"`
	// CurrentRevision is the number of the last revision that succeeded.
	CurrentRevision int64 `json:"currentRevision,omitempty"`
}

// Blocker is one cause that keeps a server from being ready.
type Blocker struct {
	// Reason is one of this package's Reason constants.
	Reason string `json:"reason"`
	// Message says what is wrong, and what to do about it.
	Message string `json:"message"`
	// Subject names what is at fault, where the reason can have several causes that must be told apart.
	Subject string `json:"subject,omitempty"`
	// Cluster is the member cluster that has the cause. Only a Karmada hub sets it.
	Cluster string `json:"cluster,omitempty"`
	// Placement is the placement that is blocked, if the cause affects only one.
	Placement string `json:"placement,omitempty"`
	// Revision is the revision that is blocked, if the cause affects only one.
	Revision int64 `json:"revision,omitempty"`
	// Since is when the cause was first seen.
	Since metav1.Time `json:"since"`
	// Pods is how many pods have this cause.
	Pods int32 `json:"pods,omitempty"`
	// PodNames names up to five of those pods.
	PodNames []string `json:"podNames,omitempty"`
}

// Warning is something that deserves a look, but does not keep a server from being ready.
type Warning struct {
	// Reason is one of this package's Warning constants.
	Reason string `json:"reason"`
	// Message says what was found and what to do.
	Message string `json:"message"`
}

// The reasons of warnings.
const (
	WarningUnverifiedPath      = "UnverifiedPath"
	WarningUnpinnedImageVolume = "UnpinnedImageVolume"
	WarningAgentUnreachable    = "AgentUnreachable"
	WarningGuessedPort         = "GuessedPort"
	WarningDefaultProbe        = "DefaultProbe"
	WarningCertificateExpiring = "CertificateExpiring"
	WarningDrainDisabled       = "DrainDisabled"
	WarningNothingWakesIt      = "NothingWakesIt"
	WarningNotProxied          = "NotProxied"
	WarningAgentOutdated       = "AgentOutdated"
	WarningRequestsFailing     = "RequestsFailing"
	WarningPeersUnreachable    = "PeersUnreachable"
	WarningDigestsDiffer       = "DigestsDiffer"
	WarningFallbackInUse       = "FallbackInUse"
	WarningGroupCrashed        = "GroupCrashed"
)

// PlacementStatus is the status of one placement.
type PlacementStatus struct {
	Name string `json:"name"`
	// Replicas is how many pods the placement is to run, and ReadyReplicas how many are ready.
	Replicas      int32 `json:"replicas"`
	ReadyReplicas int32 `json:"readyReplicas"`
	// Available is true if at least one of the placement's pods serves.
	Available bool `json:"available"`
	// Reason and Message are those of the placement's first blocker, if it has one.
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
	// FallbackFor is set for a fallback. StandsInSince is set while that runs pods.
	FallbackFor   string       `json:"fallbackFor,omitempty"`
	StandsInSince *metav1.Time `json:"standsInSince,omitempty"`
}

// Shortfall is a number of pods that a quota has refused since the same time. No pod exists that could hold that time.
type Shortfall struct {
	// Workload is the name of the object that lacks the pods.
	Workload string      `json:"workload"`
	Pods     int32       `json:"pods"`
	Since    metav1.Time `json:"since"`
}

// ClusterStatus is the status of one member cluster of a Karmada hub.
type ClusterStatus struct {
	Name string `json:"name"`
	// Replicas is how many pods the cluster is to run, and ReadyReplicas how many are ready.
	Replicas      int32 `json:"replicas"`
	ReadyReplicas int32 `json:"readyReplicas"`
	// Available is true if at least one of the cluster's pods serves.
	Available bool `json:"available"`
	// Reason and Message say why the server is ready in that cluster, or why it is not.
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
}

// ModelStatus is a model that some of the server's pods have verified.
type ModelStatus struct {
	// Path is the model's path, as in the spec.
	Path string `json:"path"`
	// Digest is the model's digest, as "sha256:<hex>".
	Digest string `json:"digest"`
	// Revision is the revision that those pods run.
	Revision int64 `json:"revision,omitempty"`
	// Signer is a named signer's name, a certificate's subject, a keyless signer's identity, or "key " and the key's fingerprint.
	// It is "none" for an unsigned model.
	Signer string `json:"signer,omitempty"`
	// ReadyPods is how many of those pods serve.
	ReadyPods int32 `json:"readyPods,omitempty"`
	// ClusterNames are the member clusters that serve the model. Only a Karmada hub sets them, and it sets no Revision.
	ClusterNames []string `json:"clusterNames,omitempty"`
	// Certificate is set if the model stops verifying when a certificate expires.
	Certificate *CertificateStatus `json:"certificate,omitempty"`
}

// RecordEntry is a period in which pods could answer with a model. It spans pauses in which nothing else served.
type RecordEntry struct {
	// Path is the model's clean path. It is empty for pods that list no models.
	Path string `json:"path,omitempty"`
	// Digest and Signer are as in a [ModelStatus]. They are empty if the entry is unverified, or if no agent could be asked for them.
	Digest string `json:"digest,omitempty"`
	Signer string `json:"signer,omitempty"`
	// From is the start of the period.
	From metav1.Time `json:"from"`
	// Until is when the last of those pods had stopped. It is nil while the period lasts.
	Until *metav1.Time `json:"until,omitempty"`
	// Unverified is true if a pod could answer though its check had failed or was unknown.
	Unverified bool `json:"unverified,omitempty"`
}

// CertificateStatus is the certificate in a signature's chain that expires first.
type CertificateStatus struct {
	Subject  string      `json:"subject"`
	NotAfter metav1.Time `json:"notAfter"`
	// Expiring is true from 14 days before NotAfter.
	Expiring bool `json:"expiring,omitempty"`
}

// Rollback describes a rollback that is in effect. It lasts until the server's spec or its ConfigMaps change.
type Rollback struct {
	// To is the revision that the server went back to.
	To int64 `json:"to"`
	// From is the revision that was the latest before the rollback.
	From int64 `json:"from"`
	// InputHash is a hash of the spec and its ConfigMaps at the time of the rollback.
	InputHash string `json:"inputHash"`
	// Reason and Message say why the server was rolled back.
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

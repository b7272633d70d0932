package v1alpha1

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// ModelServer runs a model server that serves only signed models.
//
// +kubebuilder:object:root=true
type ModelServer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   ModelServerSpec   `json:"spec"`
	Status ModelServerStatus `json:"status,omitzero"`
}

// ModelServerList is a list of ModelServers.
//
// +kubebuilder:object:root=true
type ModelServerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []ModelServer `json:"items"`
}

// ModelServerSpec is a Deployment's spec, with a Service and the models to
// verify. Only Template is required; the API server fills in the defaults.
type ModelServerSpec struct {
	// Template describes the pods, as in a Deployment.
	Template corev1.PodTemplateSpec `json:"template"`
	// Replicas is how many pods to run. Changing it makes no revision. Default: 1.
	Replicas *int32 `json:"replicas,omitempty"`
	// Suspend stops all pods for maintenance, whatever Replicas says. Changing it makes no revision.
	Suspend bool `json:"suspend,omitempty"`
	// Strategy says how old pods are replaced, as in a Deployment.
	Strategy appsv1.DeploymentStrategy `json:"strategy,omitzero"`
	// MinReadySeconds is how long a pod must be ready to count as available.
	MinReadySeconds int32 `json:"minReadySeconds,omitempty"`
	// ProgressDeadlineSeconds is how long a rollout may make no progress before it is stalled. Default: 1800.
	ProgressDeadlineSeconds *int32 `json:"progressDeadlineSeconds,omitempty"`
	// RevisionHistoryLimit is how many earlier revisions are kept. Default: 5.
	RevisionHistoryLimit *int32 `json:"revisionHistoryLimit,omitempty"`
	// Selector is ignored. It is accepted so that a Deployment's spec can be copied unchanged.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// Container names the container that runs the model server. Default: the first container.
	Container string `json:"container,omitempty"`
	// Port is where the server listens. Default: its container's first port, or 8080 if that declares none.
	Port int32 `json:"port,omitempty"`
	// Service describes the Service in front of the pods.
	Service Service `json:"service,omitzero"`
	// Models must verify before the server starts, and for as long as it serves.
	Models []Model `json:"models,omitempty"`
	// ServedModels are the names under which the chart's routers offer the server. Changing them makes no revision.
	ServedModels []string `json:"servedModels,omitempty"`
	// ContinuousValidation says how the models are checked once the server runs.
	ContinuousValidation ContinuousValidation `json:"continuousValidation,omitzero"`
	// Proxy puts the agent in front of the server, to drain, count and hold requests.
	Proxy Proxy `json:"proxy,omitzero"`
	// Agent holds the settings of the sidecar that verifies the models.
	Agent Agent `json:"agent,omitzero"`
	// Placements are groups of nodes to divide the replicas among. Default: one, named "default".
	Placements []Placement `json:"placements,omitempty"`
	// Group makes each replica a group of pods, run by a LeaderWorkerSet.
	Group *Group `json:"group,omitempty"`
	// Imports are Secrets and ConfigMaps to copy from other namespaces, which must share them.
	Imports []Import `json:"imports,omitempty"`
	// Addons are extra objects to create for the server. The chart's values define them.
	Addons []Addon `json:"addons,omitempty"`
	// Rollout says how revisions are applied.
	Rollout Rollout `json:"rollout,omitzero"`
}

// ServiceType is the kind of Service that a server gets.
type ServiceType string

// The values of ServiceType.
const (
	ServiceClusterIP    ServiceType = "ClusterIP"
	ServiceNodePort     ServiceType = "NodePort"
	ServiceLoadBalancer ServiceType = "LoadBalancer"
	// ServiceHeadless is a Service without a cluster IP.
	ServiceHeadless ServiceType = "Headless"
	// ServiceNone makes no Service.
	ServiceNone ServiceType = "None"
)

// Service describes a server's Service. Fields without a comment are as in a Service.
type Service struct {
	// Name defaults to the ModelServer's name, with dots replaced by dashes.
	Name string `json:"name,omitempty"`
	// Type defaults to ClusterIP.
	Type ServiceType `json:"type,omitempty"`
	// Ports default to every port that the server's container declares or, if it declares none, to spec.port.
	Ports []ServicePort `json:"ports,omitempty"`

	Labels                   map[string]string                   `json:"labels,omitempty"`
	Annotations              map[string]string                   `json:"annotations,omitempty"`
	SessionAffinity          corev1.ServiceAffinity              `json:"sessionAffinity,omitempty"`
	ExternalTrafficPolicy    corev1.ServiceExternalTrafficPolicy `json:"externalTrafficPolicy,omitempty"`
	LoadBalancerSourceRanges []string                            `json:"loadBalancerSourceRanges,omitempty"`
}

// ServicePort is one port of the Service. Fields without a comment are as in a Service.
type ServicePort struct {
	Name string `json:"name,omitempty"`
	Port int32  `json:"port"`
	// TargetPort is a container's port, by number or name. It defaults to Port
	// if a container declares that number, and otherwise to spec.port.
	TargetPort  *intstr.IntOrString `json:"targetPort,omitempty"`
	Protocol    corev1.Protocol     `json:"protocol,omitempty"`
	AppProtocol *string             `json:"appProtocol,omitempty"`
	NodePort    int32               `json:"nodePort,omitempty"`
}

// Model is a folder or a file. It is on one of the server's volumes, or is fetched from its Source.
type Model struct {
	// Path is the model's absolute path in the server's container.
	Path string `json:"path"`
	// Signature is the signature file. A relative path starts at the model's folder or, if the
	// model is a single file, at the folder that holds it. Default: model.sig.
	Signature string `json:"signature,omitempty"`
	// Digest pins the model, as "sha256:<hex>".
	Digest string `json:"digest,omitempty"`
	// Signer is who must have signed. It is required unless the model is Unsigned.
	Signer Signer `json:"signer,omitzero"`
	// Unsigned trusts the model as its Source first gives it, and pins its files' names and hashes.
	Unsigned bool `json:"unsigned,omitempty"`
	// Source is where to fetch the model from. Signature is then a file of the source. Without it, the model must be on a volume already.
	Source *Source `json:"source,omitempty"`
	// IgnorePaths are files and folders, relative to the model, that may be unsigned.
	IgnorePaths []string `json:"ignorePaths,omitempty"`
	// IgnoreUnsignedFiles allows unsigned files anywhere in the model.
	IgnoreUnsignedFiles bool `json:"ignoreUnsignedFiles,omitempty"`
	// AllowSymlinks follows symbolic links in the model that stay on the pod's volumes.
	AllowSymlinks bool `json:"allowSymlinks,omitempty"`
	// AllowExpiredCertificate accepts a certificate chain that was valid when its leaf was issued. It needs Digest.
	AllowExpiredCertificate bool `json:"allowExpiredCertificate,omitempty"`
}

// Signer is who must have signed a model. Exactly one field is set.
type Signer struct {
	// Name is a key of the chart's value `trust.signers`. That signer can be rotated without a rollout.
	Name string `json:"name,omitempty"`
	// PublicKey holds one or more ECDSA public keys in PEM. Any of them may have signed.
	PublicKey string `json:"publicKey,omitempty"`
	// CertificateAuthority holds one or more certificates in PEM. The signer's certificate must lead to one of them.
	CertificateAuthority string `json:"certificateAuthority,omitempty"`
	// Keyless is a Sigstore identity.
	Keyless *Keyless `json:"keyless,omitempty"`
}

// Keyless is the identity of someone who signs with Sigstore.
type Keyless struct {
	// Identity is an e-mail address, or the URL of a workflow.
	Identity string `json:"identity,omitempty"`
	// IdentityRegexp is used in place of Identity. It must match the signer's whole identity.
	IdentityRegexp string `json:"identityRegexp,omitempty"`
	// Issuer is the URL of the identity's OpenID provider.
	Issuer string `json:"issuer"`
	// TrustedRoot is the content of the Sigstore instance's trusted_root.json.
	TrustedRoot string `json:"trustedRoot"`
}

// Recovery says what to do with a revoked pod once its model verifies again.
type Recovery string

// The values of Recovery.
const (
	// RecoveryReplace deletes a pod that was revoked because its files changed.
	RecoveryReplace Recovery = "Replace"
	// RecoveryResume lets the same pod serve again.
	RecoveryResume Recovery = "Resume"
)

// ContinuousValidation says how models are checked after the start.
type ContinuousValidation struct {
	// Enabled, if false, verifies only once, before the server starts. Default: true.
	Enabled *bool `json:"enabled,omitempty"`
	// Interval is the pause between two full checks. Default: 5 minutes or 20 times the last check, whichever is longer.
	Interval *metav1.Duration `json:"interval,omitempty"`
	// Watch checks a file as soon as it changes. Default: true.
	Watch *bool `json:"watch,omitempty"`
	// FailureThreshold is how many failed checks in a row revoke a pod. With 0, none is revoked. Default: 1.
	FailureThreshold *int32 `json:"failureThreshold,omitempty"`
	// CutConnections routes the Service's TCP ports through the agent, which resets open connections on revocation.
	// Default: true wherever that is accepted, unless the pod is on the host's network.
	CutConnections *bool `json:"cutConnections,omitempty"`
	// Recovery defaults to Replace.
	Recovery Recovery `json:"recovery,omitempty"`
}

// Agent holds the settings of the sidecar that verifies the models.
type Agent struct {
	// Resources override the agent's own, resource by resource.
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
	// SecurityContext overrides the agent's own, field by field.
	SecurityContext *corev1.SecurityContext `json:"securityContext,omitempty"`
	// Port is where the agent listens. Default: the first port from 9913 that the pod does not use.
	// The agent takes one more free port for the proxy and, with CutConnections, for each other port of the Service.
	Port int32 `json:"port,omitempty"`
}

// Placement is a group of nodes, on which a server has one Deployment.
type Placement struct {
	// Name is also the value of its pods' placement label.
	Name string `json:"name"`
	// Weight divides the replicas: each placement gets them in proportion to its weight. A fallback has none. Default: 1.
	Weight int32 `json:"weight,omitempty"`
	// FallbackFor names another placement. This one runs a pod for each of that placement's pods that finds no room.
	FallbackFor string `json:"fallbackFor,omitempty"`
	// FallbackAfter is how long such a pod must have been unschedulable, or refused by a quota. Default: 2m.
	FallbackAfter *metav1.Duration `json:"fallbackAfter,omitempty"`
	// NodeSelector and Tolerations are added to those of the pod template.
	NodeSelector map[string]string   `json:"nodeSelector,omitempty"`
	Tolerations  []corev1.Toleration `json:"tolerations,omitempty"`
	// Resources, Image and Args, if set, replace those of the server's container.
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
	Image     string                      `json:"image,omitempty"`
	Args      []string                    `json:"args,omitempty"`
	// Env is added to the environment of the server's container. A variable replaces one of the same name.
	Env []corev1.EnvVar `json:"env,omitempty"`
}

// Import names an object in another namespace, which is copied into the server's under the same name.
type Import struct {
	// Kind is Secret or ConfigMap.
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// OnFailure says what to do about a revision that fails.
type OnFailure string

// The values of OnFailure.
const (
	// OnFailureHalt leaves the rollout as it is.
	OnFailureHalt OnFailure = "Halt"
	// OnFailureRollback goes back to the last revision that succeeded.
	OnFailureRollback OnFailure = "Rollback"
)

// Addon asks for an object that is defined in the chart's values.
type Addon struct {
	// Name is a key of the chart's value `addons`.
	Name string `json:"name"`
	// Params are given to its template, as text.
	Params map[string]string `json:"params,omitempty"`
}

// CollisionProtection says what to do if a Service or Deployment of the same name exists and does not belong to the server.
type CollisionProtection string

// The values of CollisionProtection.
const (
	// CollisionPrevent leaves the object alone and reports ObjectCollision.
	CollisionPrevent CollisionProtection = "Prevent"
	// CollisionIfNoController adopts the object unless another controller owns it.
	CollisionIfNoController CollisionProtection = "IfNoController"
	// CollisionNone always adopts the object.
	CollisionNone CollisionProtection = "None"
)

// Rollout says how revisions are applied.
type Rollout struct {
	// OnFailure defaults to Halt.
	OnFailure OnFailure `json:"onFailure,omitempty"`
	// CollisionProtection defaults to Prevent.
	CollisionProtection CollisionProtection `json:"collisionProtection,omitempty"`
	// LiveConfigMaps names ConfigMaps that the pods use directly, in place of a snapshot. Editing one makes no revision.
	LiveConfigMaps []string `json:"liveConfigMaps,omitempty"`
	// Canary tries each new revision on a share of the requests first. It needs the proxy.
	Canary *Canary `json:"canary,omitempty"`
}

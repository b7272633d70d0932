package revision

import (
	"slices"

	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/fingerprint"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

// schemaDefaults lists each default of the schema that is not Go's zero value.
// They stay out of the hash, so that a release that adds one makes no revision.
var schemaDefaults = []string{
	`spec.continuousValidation.enabled=true`,
	`spec.continuousValidation.failureThreshold=1`,
	`spec.continuousValidation.interval="5m0s"`,
	`spec.continuousValidation.recovery="Replace"`,
	`spec.continuousValidation.watch=true`,
	`spec.models[].signature="model.sig"`,
	`spec.placements[].weight=1`,
	`spec.proxy.activator.maxWaiting=1000`,
	`spec.proxy.activator.timeout="10m0s"`,
	`spec.proxy.drainTimeout="10m0s"`,
	`spec.proxy.stopDelay="5s"`,
	`spec.service.ports[].protocol="TCP"`,
	`spec.service.type="ClusterIP"`,
	`spec.template.spec.containers[].ports[].protocol="TCP"`,
	`spec.template.spec.initContainers[].ports[].protocol="TCP"`,
}

// OtherInputs are what a revision is made from, beside the server itself.
type OtherInputs struct {
	// Snapshots has the snapshot's name for each ConfigMap.
	Snapshots map[string]string `json:"snapshots"`
	// Addons has each add-on's object, as JSON.
	Addons []string `json:"addons"`
	// AgentImage is set only if a new image is to restart the pods.
	AgentImage string `json:"agentImage"`
}

// InputHash changes exactly when a new revision is due. The server has proxy.enabled and cutConnections filled in.
func InputHash(server *v1alpha1.ModelServer, others OtherInputs) string {
	spec := content(server.Spec)
	if !ptr.Deref(spec.Proxy.Enabled, false) {
		spec.Proxy = v1alpha1.Proxy{}
	}
	if !ptr.Deref(spec.ContinuousValidation.CutConnections, false) {
		spec.ContinuousValidation.CutConnections = nil
	}
	var refetchedAt string
	if slices.ContainsFunc(spec.Models, manifest.NeedsPin) {
		refetchedAt = server.Annotations[v1alpha1.AnnotationRefetchedAt]
	}

	return fingerprint.Of(struct {
		OtherInputs
		Spec        v1alpha1.ModelServerSpec `json:"spec"`
		RestartedAt string                   `json:"restartedAt"`
		RefetchedAt string                   `json:"refetchedAt"`
		// Stored hashes leave out an interval of 5m, so it is the unset interval that adds to the hash.
		AdaptiveInterval bool `json:"adaptiveInterval"`
	}{others, spec, server.Annotations[v1alpha1.AnnotationRestartedAt], refetchedAt, len(spec.Models) > 0 && spec.ContinuousValidation.Interval == nil}, schemaDefaults...)
}

// content returns a spec without the fields that only tell the controller what to do, and are part of no revision.
func content(spec v1alpha1.ModelServerSpec) v1alpha1.ModelServerSpec {
	spec.Replicas, spec.Selector, spec.ProgressDeadlineSeconds, spec.RevisionHistoryLimit = nil, nil, nil, nil
	spec.Rollout.OnFailure, spec.Rollout.CollisionProtection, spec.Rollout.Canary = "", "", nil
	spec.ServedModels, spec.Suspend = nil, false
	return spec
}

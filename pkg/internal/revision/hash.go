package revision

import (
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/fingerprint"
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

// InputHash changes exactly when a new revision is due.
func InputHash(server *v1alpha1.ModelServer, others OtherInputs) string {
	// These fields tell the controller what to do, and are not part of any revision.
	spec := server.Spec
	spec.Replicas, spec.Selector, spec.ProgressDeadlineSeconds, spec.RevisionHistoryLimit = nil, nil, nil, nil
	spec.Rollout.OnFailure, spec.Rollout.CollisionProtection, spec.Rollout.Canary = "", "", nil
	if !spec.Proxy.Enabled {
		spec.Proxy = v1alpha1.Proxy{}
	}

	return fingerprint.Of(struct {
		OtherInputs
		Spec        v1alpha1.ModelServerSpec `json:"spec"`
		RestartedAt string                   `json:"restartedAt"`
	}{others, spec, server.Annotations[v1alpha1.AnnotationRestartedAt]}, schemaDefaults...)
}

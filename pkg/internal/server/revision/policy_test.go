package revision_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
	fixture "github.com/modelkeel/modelkeel/pkg/internal/server/revision/revisiontest"
)

func TestAStrictNamespaceJudgesARollbackByThatRevisionsServer(t *testing.T) {
	const config = `{"models": [{"path": "/m", "signerName": "release"}], "mounts": [{"path": "/m", "writable": %t}],
		"continuous": true, "watch": true, "replace": true, "failureThreshold": 1}`
	for _, storesSpec := range []bool{true, false} {
		for container, want := range map[string]string{"writer": `revision 1 has a mount at "/m" without readOnly`, "reader": "from 2 to 1 for Requested"} {
			pod := kube.Parse[corev1.PodSpec](t, fmt.Sprintf(`{
				initContainers: [{name: modelkeel-agent, env: [{name: %s, value: %q}]}],
				containers: [{name: reader, volumeMounts: [{name: m, mountPath: /m, readOnly: true}]}, {name: writer, volumeMounts: [{name: m, mountPath: /m}]}]}`,
				agentapi.EnvConfig, fmt.Sprintf(config, container == "writer")))
			target := fixture.Revision(1, "archived", fixture.Deployment("a", "", func(d *appsv1.Deployment) { d.Spec.Template.Spec = *pod }))
			if storesSpec {
				target = revision.Decode(target).WithSpec(&v1alpha1.ModelServerSpec{Container: container})
			}
			for _, now := range []string{"reader", "writer"} {
				server := kube.Parse[v1alpha1.ModelServer](t, "{metadata: {annotations: {modelkeel.dev/rollback-to: 1@2}}, spec: {container: "+now+"}}")
				in := revision.Input{
					Server: server, Revisions: revision.NewState(server, fixture.History(target, withTemplate(2, "")), nil), InputHash: "inputs-2", Verification: "strict",
				}
				assert.Contains(t, describe(revision.Next(in)), want, "its server was %s, and is now %s; stored spec: %t", container, now, storesSpec)
			}
		}
	}
}

package diagnose_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

const agentOfNamedSigner = `initContainers: [{name: modelkeel-agent, env: [{name: MODELKEEL_CONFIG,
	value: '{"models": [{"path": "/m", "signature": "/sig/m.sig", "signerName": "relase"}]}'}]}]`

func TestTheStatusHasEachDigestThatAPodHasAndThoseThatServeComeFirst(t *testing.T) {
	in := input(t, "verifying", "serving", "serving", "revoked")
	in.Pods[0].Revision, in.Pods[0].Agent = 2, says(true, agentapi.ModelVerdict{Digest: "sha256:2", Signer: "CN=a\n\x1b[31mb"})
	in.Server.Status.Models = []v1alpha1.ModelStatus{{Path: "/m/", Digest: "sha256:gone", Revision: 1, ReadyPods: 1}}
	status, _ := statusOf(in)
	assert.Equal(t, []v1alpha1.ModelStatus{
		{Path: "/m/", Digest: "sha256:1", Revision: 1, ReadyPods: 2}, {Path: "/m/", Digest: "sha256:2", Revision: 2, Signer: "CN=a b"},
	}, status.Models)
}

func TestAnAgentThatCannotBeAskedKeepsItsModelOnlyWhileItIsReady(t *testing.T) {
	known := []v1alpha1.ModelStatus{{Path: "/m/", Digest: "sha256:1", Revision: 1, Signer: "release", ReadyPods: 1}}
	for pod, want := range map[string][]v1alpha1.ModelStatus{"unheard": known, "revoked-silent": nil, "deleted": nil} {
		in := input(t, pod)
		in.Server.Status.Models, in.Pods[0].SameTemplate = known, []int64{1}
		status, _ := statusOf(in)
		assert.Equal(t, want, status.Models, pod)
		assert.Len(t, status.Warnings, len(want), pod)
	}

	in := input(t, "unheard")
	in.Server.Status.Models, in.Pods[0].Revision, in.Pods[0].SameTemplate = known, 2, []int64{1, 2}
	status, _ := statusOf(in)
	assert.Equal(t, []v1alpha1.ModelStatus{{Path: "/m/", Digest: "sha256:1", Revision: 2, Signer: "release", ReadyPods: 1}}, status.Models)
	assert.Equal(t, v1alpha1.WarningAgentUnreachable, status.Warnings[0].Reason)

	in.Pods[0].SameTemplate = []int64{2}
	status, _ = statusOf(in)
	assert.Empty(t, status.Models, "a pod with another template may have another model")
}

func TestAnUnverifiedPathIsWarnedOfUntilTheLastPodThatNamesItHasGone(t *testing.T) {
	in := input(t, "serving")
	in.LatestRevision, in.Latest = 2, workload.List{parseWorkload(t, "{}")}
	in.Pods[0].Spec = *kube.Parse[corev1.PodSpec](t, "{"+agentOfNamedSigner+", containers: [{name: a, args: [/v4], volumeMounts: [{name: m, mountPath: /}]}]}")
	status, _ := statusOf(in)
	require.Len(t, status.Warnings, 1)
	assert.Contains(t, status.Warnings[0].Message, `"/v4"`)
}

func TestAnAgentThatReportsNoSignerHasThatOfItsSettings(t *testing.T) {
	in := input(t, "serving")
	in.Pods[0].Spec = *kube.Parse[corev1.PodSpec](t, "{"+agentOfNamedSigner+"}")
	status, _ := statusOf(in)
	assert.Equal(t, "relase", status.Models[0].Signer)
}

func TestAMisspeltSignersMessageListsThoseThatExist(t *testing.T) {
	for want, signers := range map[string][]string{
		"no signature. The signers that exist are release, vendor": {"vendor", "release"},
		"no signature. No signer is defined":                       {},
		"no signature":                                             {"relase"},
	} {
		in := input(t, "unsigned")
		in.Pods[0].Spec, in.Signers = *kube.Parse[corev1.PodSpec](t, "{"+agentOfNamedSigner+"}"), signers
		status, _ := statusOf(in)
		assert.Equal(t, want, status.Blockers[0].Message)
	}
}

func TestWarningsBlockNothing(t *testing.T) {
	const pinned = "example.com/m@sha256:1"
	for _, c := range []struct{ args, model, signature, want string }{
		{"/m/a", pinned, pinned, ""},
		{"/m/a, /also/v4", pinned, pinned, "UnverifiedPath"},
		{"/m/a", "example.com/m:v1", pinned, "UnpinnedImageVolume"},
		{"/m/a", pinned, "example.com/signatures", "UnpinnedImageVolume"},
	} {
		in := input(t, "serving")
		in.Latest = workload.List{parseWorkload(t, fmt.Sprintf(`spec: {template: {spec: {%s,
			volumes: [{name: m, image: {reference: %q}}, {name: sig, image: {reference: %q}}, {name: tools, image: {reference: tools}}],
			containers: [{name: a, args: [%s], volumeMounts: [
				{name: m, mountPath: /m}, {name: m, mountPath: /also}, {name: sig, mountPath: /sig}, {name: tools, mountPath: /tools}]}]}}}`,
			agentOfNamedSigner, c.model, c.signature, c.args))}
		status, _ := statusOf(in)
		var reasons []string
		for _, warning := range status.Warnings {
			reasons = append(reasons, warning.Reason)
		}
		assert.Equal(t, c.want, strings.Join(reasons, " "), c)
		assert.Equal(t, "T:RolledOut", condition(status, "Ready"))
	}
}

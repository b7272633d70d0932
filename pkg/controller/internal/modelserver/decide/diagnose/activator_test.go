package diagnose_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/diagnose"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

func TestTheSelectorSuitsTheScaleClientAndLeavesOutOnlyTheActivator(t *testing.T) {
	in := input(t)
	in.Workloads[0].Annotations = map[string]string{v1alpha1.AnnotationActivator: "{}"}
	status, _ := statusOf(in)
	parsed, err := metav1.ParseToLabelSelector(status.Selector) // As kubectl and the HPA do.
	require.NoError(t, err)
	selector, err := metav1.LabelSelectorAsSelector(parsed)
	require.NoError(t, err)

	assert.True(t, selector.Matches(labels.Set{v1alpha1.LabelServer: "llm"}), "a pod from before the proxy")
	for role, selected := range map[string]bool{v1alpha1.RoleStable: true, v1alpha1.RoleCanary: true, v1alpha1.RoleActivator: false} {
		assert.Equal(t, selected, selector.Matches(labels.Set{v1alpha1.LabelServer: "llm", v1alpha1.LabelRole: role}), role)
	}
}

func TestARefusalOfTheActivatorNamesMaxWaitingOnlyIfThatIsTheCause(t *testing.T) {
	activator := parseWorkload(t, "metadata: {labels: {modelkeel.dev/role: activator}}")
	activator.Template.Spec = *kube.Parse[corev1.PodSpec](t, `containers: [{name: modelkeel-agent, resources: {requests: {cpu: 10m, memory: 32Mi}, limits: {memory: 512Mi}},
		env: [{name: `+agentapi.EnvConfig+`, value: '{"proxy": {"activator": {"maxWaiting": 1000}}}'}]}]`)
	for refusal, says := range map[string]string{
		"maximum memory usage per Container is 300Mi, but limit is 512Mi":                                              "maxWaiting is 1000, which needs a memory limit of 346Mi; set maxWaiting to 816 or less",
		"[maximum memory usage per Container is 300Mi, but limit is 512Mi, maximum memory usage per Pod is 200Mi, but": "set maxWaiting to 416 or less",
		"memory max limit to request ratio per Container is 4, but provided ratio is 16.000000":                        "set maxWaiting to 128 or less",
		"exceeded quota: q, requested: limits.memory=512Mi, used: limits.memory=824Mi, limited: limits.memory=1Gi":     "set maxWaiting to 416 or less",
		"maximum memory usage per Container is 64Mi, but limit is 512Mi":                                               "even a maxWaiting of 1 needs",
		"maximum memory usage per Container is 346Mi, but limit is 512Mi":                                              "set spec.agent.resources",
		"minimum cpu usage per Container is 100m, but request is 10m":                                                  "set spec.agent.resources",
		"exceeded quota: q, requested: pods=1, used: pods=1, limited: pods=1":                                          "raise it, or ask for less",
	} {
		in := rollingOut(t)
		in.Refusals, in.Starting = map[string]diagnose.Refusal{"": {Message: refusal}}, workload.List{activator}
		assert.Contains(t, diagnosed(in).Status.Blockers[0].Message, says, refusal)
	}
}

package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestTheTreeIsColouredOnATerminalAndAMessageCannotSteerIt(t *testing.T) {
	r := serverReport{Name: "llm", Current: true, Status: v1alpha1.ModelServerStatus{Blockers: []v1alpha1.Blocker{
		{Reason: v1alpha1.ReasonModelTampered, Message: "a\n\x1b[2Jb"}, {Reason: v1alpha1.ReasonModelVerifying},
	}}}
	assert.Equal(t, "✗ modelserver/llm\n├─ ✗ ModelTampered  a ^[[2Jb\n└─ … ModelVerifying", r.String())
	r.colour = true
	assert.Equal(t, "\x1b[31m✗ modelserver/llm\x1b[0m\n├─ \x1b[31m✗ ModelTampered\x1b[0m  a ^[[2Jb\n└─ \x1b[33m… ModelVerifying\x1b[0m", r.String())
}

func TestEachWarningIsShown(t *testing.T) {
	r := serverReport{Name: "llm", Ready: true, Current: true}
	r.Status.Warnings = []v1alpha1.Warning{{Reason: v1alpha1.WarningGuessedPort, Message: "a"}, {Reason: v1alpha1.WarningDefaultProbe, Message: "b"}}
	assert.Equal(t, "✓ modelserver/llm\n├─ ! GuessedPort  a\n└─ ! DefaultProbe  b", r.String())
}

func TestAMembersRollbackIsShownOnceOnAHub(t *testing.T) {
	r := serverReport{Name: "llm", Current: true, onHub: true}
	r.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionStalled, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonRolledBack}}
	r.Status.Clusters = []v1alpha1.ClusterStatus{{Name: "a", Reason: v1alpha1.ReasonRolledBack, Message: "on request"}}
	assert.Equal(t, "✗ modelserver/llm\n└─ ✗ cluster/a  0/0 ready\n   └─ ✗ RolledBack  on request", r.String())
}

func TestOnlyAReadyActivatorIsTicked(t *testing.T) {
	const refused = "✗ asleep  the activator has no ready pod"
	for want, pods := range map[string][]podReport{
		refused + ", so requests are refused": nil,
		refused:                               {{Role: v1alpha1.RoleActivator}, {Role: v1alpha1.RoleStable, Ready: true}},
		"✓ asleep  the activator holds request": {{Role: v1alpha1.RoleActivator}, {Role: v1alpha1.RoleActivator, Ready: true}},
	} {
		assert.Contains(t, serverReport{Activator: asleep, Pods: pods}.String(), want)
	}
	assert.Contains(t, serverReport{Activator: waking}.String(), "✗ waking  the activator has no ready pod")
}

package refdata

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// BlockedPorts returns a cause for each port of a rendered pod that a policy admits by its number, while none admits the agent's port in front of it.
// Such a pod would be ready, and no client would reach it.
func BlockedPorts(template *corev1.PodTemplateSpec, policies []networkingv1.NetworkPolicy) (causes []cause.Cause) {
	policies = slices.DeleteFunc(slices.Clone(policies), func(p networkingv1.NetworkPolicy) bool {
		selector, err := metav1.LabelSelectorAsSelector(&p.Spec.PodSelector)
		return err != nil || !selector.Matches(labels.Set(template.Labels)) || !slices.Contains(p.Spec.PolicyTypes, networkingv1.PolicyTypeIngress)
	})
	if len(policies) == 0 {
		return nil
	}
	config := podstate.AgentConfig(&template.Spec)
	moved := config.Gates
	if config.Proxy != nil {
		moved = append(moved, agentapi.Gate{Port: config.Proxy.Port, Target: config.Proxy.Target})
	}
	for _, m := range moved {
		name := podstate.PortName(&template.Spec, m.Port)
		byNumber := slices.IndexFunc(policies, admits(m.Target, ""))
		if byNumber >= 0 && !slices.ContainsFunc(policies, admits(m.Port, name)) {
			causes = append(causes, cause.New(v1alpha1.ReasonPortBlocked,
				"NetworkPolicy %q admits the server's port %d, but requests arrive at the agent's port %d in front of it; admit the port by its name %q in that policy, "+
					"or set spec.proxy.enabled and spec.continuousValidation.cutConnections to false", policies[byNumber].Name, m.Target, m.Port, name))
		}
	}
	return causes
}

// admits matches a policy that lets some client reach a TCP port, by its number or its name.
func admits(number int32, name string) func(networkingv1.NetworkPolicy) bool {
	matches := func(p networkingv1.NetworkPolicyPort) bool {
		switch {
		case ptr.Deref(p.Protocol, corev1.ProtocolTCP) != corev1.ProtocolTCP:
			return false
		case p.Port == nil:
			return true
		case p.Port.Type == intstr.String:
			return p.Port.StrVal == name
		}
		return p.Port.IntVal <= number && number <= ptr.Deref(p.EndPort, p.Port.IntVal)
	}
	return func(policy networkingv1.NetworkPolicy) bool {
		return slices.ContainsFunc(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
			return len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, matches)
		})
	}
}

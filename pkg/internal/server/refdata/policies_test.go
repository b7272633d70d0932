package refdata

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
)

func TestAPortIsBlockedIfOnlyTheServersNumberIsAdmitted(t *testing.T) {
	template := kube.Parse[corev1.PodTemplateSpec](t, `{metadata: {labels: {app: llm}}, spec: {
		initContainers: [{name: modelkeel-agent, env: [{name: MODELKEEL_CONFIG,
			value: '{"proxy": {"port": 9914, "target": 8000}, "gates": [{"port": 9915, "target": 8001}]}'}]}],
		containers: [{name: a, ports: [{containerPort: 9914, name: http}, {containerPort: 9915, name: grpc}]}]}}`)
	const ingress = "policyTypes: [Ingress], "
	const byNumber = ingress + "ingress: [{ports: [{port: 8000}]}]"
	for _, c := range []struct {
		policies []string
		want     string
	}{
		{nil, ""},
		{[]string{ingress}, ""},
		{[]string{byNumber}, `"p" admits the server's port 8000, but requests arrive at the agent's port 9914 .* name "http"`},
		{[]string{ingress + "ingress: [{ports: [{port: http}, {port: 8001}]}]"}, `port 8001, .* 9915 .* name "grpc"`},
		{[]string{ingress + "ingress: [{ports: [{port: 7000, endPort: 8000}, {port: 9914, protocol: UDP}]}]"}, "port 8000"},
		{[]string{ingress + "ingress: [{ports: [{port: 8000, endPort: 9999}]}]"}, ""},
		{[]string{ingress + "ingress: [{ports: [{port: 8000, protocol: UDP}]}]"}, ""},
		{[]string{byNumber + ", podSelector: {matchLabels: {app: other}}"}, ""},
		{[]string{"policyTypes: [Egress], ingress: [{ports: [{port: 8000}]}]"}, ""},
		{[]string{byNumber, ingress + "ingress: [{ports: [{port: 9914}]}]"}, ""},
		{[]string{byNumber, ingress + "ingress: [{}]"}, ""},
		{[]string{byNumber, ingress + "ingress: [{}], podSelector: {matchLabels: {app: other}}"}, "port 8000"},
	} {
		var policies []networkingv1.NetworkPolicy
		for _, spec := range c.policies {
			policies = append(policies, *kube.Parse[networkingv1.NetworkPolicy](t, "{metadata: {name: p}, spec: {"+spec+"}}"))
		}
		if causes := BlockedPorts(template, policies); c.want == "" {
			assert.Empty(t, causes, c)
		} else if assert.Len(t, causes, 1, c) {
			assert.Regexp(t, c.want, causes[0].Message)
		}
	}
}

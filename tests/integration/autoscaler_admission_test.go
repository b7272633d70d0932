//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestTheAPIServerRefusesABadAutoscalerAndNamesTheField(t *testing.T) {
	s := newSpace(t)
	const (
		fixed    = "type: Fixed, fixed: {replicas: 3}"
		hook     = "type: Webhook, webhook: {service: {name: a}"
		percent  = `type: Counter, counter: {bufferSize: "25%"}`
		needLoad = "spec.load: Invalid value"
	)
	deepest := func(leaf string) string {
		return "policy: {type: Chain, chain: [{type: Schedule, schedule: {policy: {" + hook + ", fallback: {policy: {" + leaf + "}}}}}}]}"
	}
	create := func(fields string) error {
		// As a client that is not strict, for which an undeclared field is only dropped.
		return s.Client.Create(t.Context(), fromYAML(s, `{apiVersion: modelkeel.dev/v1alpha1, kind: Autoscaler, metadata: {name: a},
  spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}, maxReplicas: 5, `+fields+"}}"),
			client.DryRunAll, client.FieldValidation(metav1.FieldValidationIgnore))
	}
	for _, good := range []string{deepest(fixed), deepest(hook + "}"), loadField + ", " + deepest(percent)} {
		assert.NoError(t, create(good))
	}
	for _, test := range [][]string{
		{"policy: {type: Fixed}", "spec.policy.fixed: Invalid value"},
		{"policy: {" + fixed + ", webhook: {url: 'http://a'}}", "only if, type is Webhook"},
		{deepest("type: Webhook"), "fallback.policy.webhook: Invalid value"},
		{"policy: {type: Webhook, webhook: {}}", "exactly one of url and service"},
		{"policy: {" + hook + ", url: 'http://a'}}", "exactly one of url and service"},
		{"policy: {type: Webhook, webhook: {service: {name: a, path: '@b/'}}}", "service.path", "must begin with /"},
		{"policy: {" + hook + ", timeout: 2m}}", "at most 1m"},
		{"policy: {" + hook + ", failureThreshold: 0}}", "failureThreshold"},
		{deepest(hook + ", fallback: {policy: {" + fixed + "}}}"), "a fallback cannot have a fallback"},
		{"policy: {type: Chain, chain: [{type: Chain, chain: [{" + fixed + "}]}]}", `chain[0].type: Unsupported value: "Chain"`},
		{"policy: {type: Chain, chain: []}", "spec.policy.chain"},
		{"policy: {type: Chain, chain: [{id: a, " + fixed + "}, {" + fixed + "}, {id: a, " + fixed + "}]}", "each id must be unique"},
		{"policy: {type: Chain, chain: [{id: '1', " + fixed + "}, {" + fixed + "}]}", "chain[0].id", "must begin with a letter"},
		{"policy: {type: Schedule, schedule: {between: {start: '2027-01-02T00:00:00Z', end: '2027-01-01T00:00:00Z'}, policy: {" + fixed + "}}}", "must be after start"},
		{"minReplicas: 6, policy: {" + fixed + "}", "must not be over maxReplicas"},
		{"interval: 999ms, policy: {" + fixed + "}", "spec.interval"},
		{"policy: {type: Buffer, buffer: {bufferSize: 1}}", needLoad},
		{deepest(percent), needLoad},
		{loadField + ", policy: {" + strings.Replace(percent, "25", "100", 1) + "}", "bufferSize", "a percentage from 1% to 99%"},
		{loadField + ", policy: {" + strings.Replace(percent, "25", "0", 1) + "}", "bufferSize", "a percentage from 1% to 99%"},
		{loadField + ", " + deepest(`type: Buffer, buffer: {bufferSize: "1"}`), "bufferSize", "a number without quotes"},
		{`load: {metrics: ['running{model="a"}'], capacityPerReplica: 1}, policy: {` + fixed + "}", "load.metrics[0]", "a metric's name, without labels"},
		{"interval: 1d, policy: {" + fixed + "}", "such as 90s or 1h30m"},
		{"policy: {type: Schedule, schedule: {activePeriod: {startCron: '0 0 * * *', duration: 1d}, policy: {" + fixed + "}}}", "such as 90s or 1h30m"},
		{"policy: {type: Schedule, schedule: {between: {start: '2027-01-02'}, policy: {" + fixed + "}}}", "date-time"},
		{"policy: {type: Webhook, webhook: {url: scaler.example.com}}", "webhook.url", "must begin with http:// or https://"},
		{loadField + ", minReplicas: 0, policy: {" + percent + "}", "never starts a pod"},
		{loadField + ", minReplicas: 0, policy: {type: Chain, chain: [{" + percent + "}, {" + fixed + "}]}", "never starts a pod"},
		{loadField + ", minReplicas: 0, " + deepest(`type: Buffer, buffer: {bufferSize: "5%"}`), "never starts a pod"},
	} {
		err := create(test[0])
		for _, part := range test[1:] {
			assert.ErrorContains(t, err, part, test[0])
		}
	}
}

func TestATenantWithEditMakesAutoscalersWithTheirDefaultsButWritesNoStatus(t *testing.T) {
	s := tenant(newSpace(t))
	const given = "scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: llm}, maxReplicas: 2, "
	a := kube.Parse[v1alpha1.Autoscaler](t, "{metadata: {name: llm}, spec: {"+given+"policy: {type: Webhook, webhook: {service: {name: a}}}}}")
	s.Create(a)
	assert.EqualValues(t, -1, a.Status.ObservedGeneration)
	assert.Equal(t, newAutoscaler(s, given+`minReplicas: 1, interval: 15s, scaleDownDelay: 5m,
  policy: {type: Webhook, webhook: {service: {name: a, port: 8000, path: /}, timeout: 5s, failureThreshold: 1}}`).Spec, a.Spec)
	assert.True(t, apierrors.IsForbidden(s.Client.Status().Update(t.Context(), a)))
}

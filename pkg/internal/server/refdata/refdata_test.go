package refdata_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
)

var sources = refdata.Sources{
	{Kind: refdata.Secret, Name: "there"}:  refdata.OfSecret(&corev1.Secret{Data: map[string][]byte{"key": []byte("hunter2\n"), "short": []byte("the")}}),
	{Kind: refdata.Claim, Name: "pending"}: {Found: true, Pending: true},
}

func TestCheck(t *testing.T) {
	const fromGone = "containers: [{envFrom: [{secretRef: {name: gone}}, {secretRef: {name: gone}}]}]"
	const pending = "spec: {volumes: [{persistentVolumeClaim: {claimName: pending}}]}"
	for _, c := range []struct {
		template      string
		idle, missing bool
		want          string
	}{
		{"spec: {" + fromGone + "}", false, true, "SourceNotFound"},
		{"spec: {" + fromGone + ", volumes: [{csi: {}}]}", false, false, "SourceNotFound"},
		{"spec: {" + fromGone + ", volumes: [{csi: {}}]}", true, false, ""},
		{"spec: {volumes: [{secret: {secretName: gone, optional: true}}], imagePullSecrets: [{name: gone}]}", false, false, ""},
		{"spec: {volumes: [{projected: {sources: [{secret: {name: there, items: [{key: key}, {key: other}]}}]}}]}", false, true, "SourceKeyNotFound"},
		{"spec: {containers: [{env: [{valueFrom: {secretKeyRef: {name: there, key: other, optional: true}}}]}]}", false, false, ""},
		{"spec: {serviceAccount: gone, volumes: [{persistentVolumeClaim: {claimName: gone}}]}", false, true, "SourceNotFound SourceNotFound"},
		{"spec: {resourceClaims: [{resourceClaimName: gone}, {resourceClaimTemplateName: gone}]}", false, true, "SourceNotFound SourceNotFound"},
		{pending, false, false, "ReferencedDataNotReady"},
		{pending, true, false, ""},
		{"metadata: {annotations: {k8s.v1.cni.cncf.io/networks: 'rdma@net1, other/theirs'}}", false, true, "NetworkNotFound"},
		{`metadata: {annotations: {k8s.v1.cni.cncf.io/networks: '[{"name": "rdma"}]'}}`, false, true, "NetworkNotFound"},
	} {
		server := &v1alpha1.ModelServer{}
		if c.idle {
			server.Spec.Replicas = new(int32(0))
		}
		template := kube.Parse[corev1.PodTemplateSpec](t, c.template)
		needs := refdata.Check(refdata.CheckInput{Server: server, Template: template, Refs: refdata.OfTemplate(template), Revision: 3, Sources: sources})
		var reasons []string
		for _, found := range needs.Causes {
			reasons = append(reasons, found.Reason)
			assert.EqualValues(t, 3, found.Revision)
		}
		assert.Equal(t, c.want, strings.Join(reasons, " "), c.template)
		assert.Equal(t, c.missing, needs.DataMissing, c.template)
	}
}

func TestRedactHidesValuesAndSparesWords(t *testing.T) {
	assert.Equal(t, "the token [secret], 模 [secret]", sources.Redact("the token hunter2, 模 hunter2hunter2"))
}

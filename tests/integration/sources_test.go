//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

var pinned = `digest: "sha256:` + strings.Repeat("a", 64) + `"`

func TestTheAPIServerRefusesABadSourceWithoutRepeatingIt(t *testing.T) {
	s := newSpace(t)
	create := func(fields string) error {
		return s.Client.Create(t.Context(), serverWith(s, "llm", "models: [{path: /m, signer: {name: release}, "+fields+"}]"), client.DryRunAll)
	}
	for fields, want := range map[string]string{
		`source: {uri: "ftp://a/b"}`:                                             "source.uri: Invalid value",
		`source: {uri: "hf://user:pw@a/b"}`:                                      "no user, password or query",
		`source: {uri: "s3://user:pw@a/b"}`:                                      "no user, password or query",
		`source: {uri: "https://a/b?sig=x"}`:                                     "no user, password or query",
		`source: {uri: "http://a/b"}`:                                            "needs insecure: true",
		`source: {uri: "hf://a/b", cache: {volume: v}}`:                          "source.cache: Invalid value",
		`source: {uri: "hf://a/b", signatureFrom: {}}`:                           "configMapKeyRef: Required",
		`source: {uri: "hf://a/b"}, signature: ../model.sig`:                     "must be a path inside the source",
		`source: {uri: "hf://a/b", cache: {volume: v, maxSize: 1GB}}, ` + pinned: "maxSize",
	} {
		assert.ErrorContains(t, create(fields), want, fields)
	}
	for _, uri := range []string{"hf://a/b@refs/pr/1", "s3://a/b@c", "gs://a/b", "az://a/b", "oci://r.example.com:5000/a@sha256:" + strings.Repeat("a", 64), "https://a/b/"} {
		assert.NoError(t, create(`source: {uri: "`+uri+`"}`), uri)
	}
}

func TestASourcesSecretAndSignatureAreReferencedDataAndTheSignatureIsSnapshotted(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	addModel(s, server)
	server.Spec.Replicas, server.Spec.Models[0].Path = new(int32(0)), "/fetched"
	server.Spec.Models[0].Source = kube.Parse[v1alpha1.Source](t, `{uri: "hf://a/b", secretName: token, signatureFrom: {configMapKeyRef: {name: signature, key: a.sig}}}`)
	signature := &corev1.ConfigMap{ObjectMeta: kube.Named("signature")}
	s.Create(signature, server)
	awaitData(s, server, v1alpha1.ReasonSourceNotFound, `Secret "token"`, "source.secretName")
	s.Create(&corev1.Secret{ObjectMeta: kube.Named("token")})
	awaitData(s, server, v1alpha1.ReasonSourceKeyNotFound, `"a.sig"`)
	for _, content := range []string{"first", "second"} {
		s.Edit(signature, func() { signature.Data = map[string]string{"a.sig": content} })
		s.Await("a snapshot of "+content, func(c *assert.CollectT) {
			snapshot := &corev1.ConfigMap{}
			for _, volume := range deployment(s).Spec.Template.Spec.Volumes {
				if volume.ConfigMap != nil && strings.Contains(volume.Name, "signature") {
					snapshot.Name = volume.ConfigMap.Name
				}
			}
			assert.NoError(c, s.Refresh(snapshot))
			assert.NotEqual(c, "signature", snapshot.Name)
			assert.Equal(c, content, snapshot.Data["a.sig"])
		})
	}
}

func TestStrictAdmitsACacheOnlyIfTheServerDoesNotMountIt(t *testing.T) {
	s := newSpace(t)
	makeStrict(s)
	create := func(mounts string) error {
		return s.Client.Create(t.Context(), serverWith(s, "llm", `models: [{path: /m, signer: {name: release}, `+pinned+`, source: {uri: "hf://a/b", cache: {volume: cache}}}],
			template: {spec: {containers: [{name: a, volumeMounts: [`+mounts+`]}], volumes: [
			{name: cache, persistentVolumeClaim: {claimName: c}}, {name: alias, persistentVolumeClaim: {claimName: c}}, {name: tmp, emptyDir: {}}]}}`), client.DryRunAll)
	}
	assert.NoError(t, create("{name: tmp, mountPath: /tmp}"))
	assert.ErrorContains(t, create("{name: alias, mountPath: /data, readOnly: true}"), "shows more than the listed models")
}

func TestAModelIsSignedOrUnsignedAndOneMessageSaysSo(t *testing.T) {
	s := newSpace(t)
	create := func(fields string) error {
		return s.Client.Create(t.Context(), fromYAML(s, `{apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, metadata: {name: a},
			spec: {template: {spec: {containers: [{name: a}]}}, models: [{path: /m, `+fields+`}]}}`), client.DryRunAll)
	}
	const source, unsigned = `source: {uri: "hf://a/b"}`, `unsigned: true, source: {uri: "hf://a/b", exclude: [onnx]}`
	for fields, want := range map[string]string{
		source:                                 "needs a signer .*sign URI.*unsigned: true",
		source + ", unsigned: false":           "needs a signer",
		"unsigned: true":                       "needs a source",
		unsigned + ", signer: {name: release}": "takes no signer",
		unsigned + ", signature: a.sig":        "takes no signer, signature",
		`signer: {name: release}, source: {uri: "hf://a/b", include: [a]}`: "only if unsigned",
	} {
		err := create(fields)
		assert.Regexp(t, want, err, fields)
		assert.NotRegexp(t, "<nil>|Required value", err, fields)
	}
	require.NoError(t, create(unsigned))
	makeStrict(s)
	assert.ErrorContains(t, create(unsigned), "this namespace requires verification: no model may be unsigned")
}

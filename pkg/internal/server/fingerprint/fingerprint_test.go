package fingerprint_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/internal/server/fingerprint"
)

func TestALaterReleaseOfATypeHashesTheSame(t *testing.T) {
	type before struct {
		Name string   `json:"name"`
		Tags []string `json:"tags,omitempty"`
	}
	type after struct {
		Added   struct{} `json:"added"`
		Tags    []string `json:"tags"`
		Name    *string  `json:"name,omitempty"`
		Retries *int     `json:"retries"`
	}
	const defaulted = "retries=3"
	want := fingerprint.Of(before{Name: "a"})
	assert.Equal(t, want, fingerprint.Of(after{Name: new("a"), Tags: []string{}, Retries: new(3)}, defaulted))
	assert.NotEqual(t, want, fingerprint.Of(after{Name: new("a"), Retries: new(0)}, defaulted))
}

func TestWhatMeansSomethingElseHashesDifferently(t *testing.T) {
	seen := map[string]string{}
	for _, text := range []string{
		`{}`,
		`automountServiceAccountToken: false`,
		`terminationGracePeriodSeconds: 0`,
		`nodeSelector: {a: ""}`,
		`nodeSelector: {a: b}`,
		`nodeSelector: {b: a}`,
		`tolerations: [{}]`,
		`topologySpreadConstraints: [{}]`,
		`topologySpreadConstraints: [{labelSelector: {}}]`,
		`containers: [{args: [""]}]`,
		`containers: [{args: [a, b]}]`,
		`containers: [{args: [b, a]}]`,
		`containers: [{command: [a, b]}]`,
		`containers: [{readinessProbe: {tcpSocket: {port: 80}}}]`,
		`containers: [{readinessProbe: {tcpSocket: {port: "80"}}}]`,
		`overhead: {cpu: 0}`,
		`overhead: {cpu: 500m}`,
	} {
		hash := fingerprint.Of(*kube.Parse[corev1.PodSpec](t, text))
		assert.Empty(t, seen[hash], "hashes like %s", text)
		seen[hash] = text
	}
	assert.Equal(t, "overhead: {cpu: 500m}", seen[fingerprint.Of(*kube.Parse[corev1.PodSpec](t, `overhead: {cpu: 0.5}`))])
}

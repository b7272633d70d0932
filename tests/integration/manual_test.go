//go:build integration

package integration

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/modelkeel/modelkeel/internal/test/chart"
	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/repo"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestEveryExampleRollsOut(t *testing.T) {
	s := newSpace(t)
	installGroupSetCRD(s)
	examples, err := filepath.Glob(repo.Path("examples/*.yaml"))
	require.NoError(t, err)
	require.NotEmpty(t, examples)
	s.Create(kube.Parse[corev1.PersistentVolumeClaim](t, "{metadata: {name: models}, spec: {accessModes: [ReadOnlyMany], resources: {requests: {storage: 1Gi}}}}"))
	for _, example := range examples {
		object := fromYAML(s, model.Read(t, example))
		s.Create(object)
		if server := kube.Parse[v1alpha1.ModelServer](t, model.Read(t, example)); server.Spec.Group != nil {
			awaitGroupSet(s, server)
		} else {
			s.AwaitReady(server)
		}
	}
}

var yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")

// A block is a whole manifest, or its first line is a comment that says where it goes.
func TestEveryManifestInTheManualIsAdmitted(t *testing.T) {
	s := newSpace(t)
	const (
		server     = `{apiVersion: modelkeel.dev/v1alpha1, kind: ModelServer, metadata: {name: a}, spec: {template: {spec: {containers: [{name: a}]}}, `
		autoscaler = `{apiVersion: modelkeel.dev/v1alpha1, kind: Autoscaler, metadata: {name: a}, spec: {maxReplicas: 1, ` + loadField +
			`, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}, `
	)
	places := map[string]string{
		"# In a ModelServer's spec":   server + "@}}",
		"# In a ModelServer's models": server + "models: [{path: /m, @}]}}",
		"# As an Autoscaler's policy": autoscaler + "policy: {@}}}",
	}
	var blocks int
	for _, page := range repo.Manual(t) {
		for _, match := range yamlBlock.FindAllStringSubmatch(model.Read(t, page), -1) {
			blocks++
			text := match[1]
			first, _, _ := strings.Cut(text, "\n")
			if strings.HasPrefix(first, "apiVersion: serving.kserve.io/") {
				continue // The guide for its users shows what they have.
			}
			if strings.HasPrefix(first, "# A GitHub workflow") {
				continue // `make lint` checks it.
			}
			if first == "# In the chart's values" {
				_, err := chart.Render(chart.Release, text, "1.30.0")
				assert.NoError(t, err, page)
				continue
			}
			if around, isPart := places[first]; isPart {
				var part json.RawMessage
				require.NoError(t, yaml.UnmarshalStrict([]byte(text), &part), page)
				text = strings.Replace(around, "@", string(part[1:len(part)-1]), 1)
			}
			require.Contains(t, text, "apiVersion:", "%s has a block that does not say where it goes:\n%s", page, text)
			assert.NoError(t, s.Client.Create(t.Context(), fromYAML(s, text), client.DryRunAll), page)
		}
	}
	assert.Greater(t, blocks, 5)
}

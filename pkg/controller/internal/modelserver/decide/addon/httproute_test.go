package addon_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/repo"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/addon"
)

// releasedRoute is what released controllers render. It is part of a revision's input hash, so it must never change.
const releasedRoute = `{"apiVersion":"gateway.networking.k8s.io/v1","kind":"HTTPRoute","metadata":{` +
	`"annotations":{"modelkeel.dev/phase":"publish"},"labels":{"modelkeel.dev/addon":"httproute","modelkeel.dev/server":"llm"},"name":"llm"},` +
	`"spec":{"hostnames":["llm.example.com"],"parentRefs":[{"name":"gateway","namespace":"team"}],` +
	`"rules":[{"backendRefs":[{"name":"llm","port":80}],"matches":[{"path":{"type":"PathPrefix","value":"/"}}]}]}}`

// renderRoute returns the chart's httproute add-on as JSON, or why it is refused.
func renderRoute(t *testing.T, params map[string]string) string {
	t.Helper()
	var values struct{ Addons addon.Catalog }
	require.NoError(t, yaml.Unmarshal([]byte(model.Read(t, repo.Path("values.yaml"))), &values))
	params["hostname"] = "llm.example.com"
	objects, invalid := values.Addons.Render([]v1alpha1.Addon{{Name: "httproute", Params: params}},
		addon.View{Name: "llm", Namespace: "team", Service: "llm", Ports: []addon.Port{{Port: 80}}}, nil)
	if len(invalid) > 0 {
		return invalid[0].Reason + " " + invalid[0].Message
	}
	data, err := json.Marshal(objects[0])
	require.NoError(t, err)
	return string(data)
}

func TestARouteWithoutATimeoutIsByteForByteTheReleasedOne(t *testing.T) {
	assert.Equal(t, releasedRoute, renderRoute(t, map[string]string{})) //nolint:testifylint // The bytes matter.
}

func TestATimeoutAddsOnlyTheRoutesRequestTimeout(t *testing.T) {
	for _, timeout := range []string{"0s", "500ms", "10m", "1h30m"} {
		want := strings.TrimSuffix(releasedRoute, "}]}}") + `,"timeouts":{"request":"` + timeout + `"}}]}}`
		assert.JSONEq(t, want, renderRoute(t, map[string]string{"timeout": timeout}))
	}
}

func TestATimeoutThatIsNoGatewayDurationIsRefusedWithAnExample(t *testing.T) {
	for _, timeout := range []string{"0", "600", "1.5h", "-1s", "1d", "10 m", "10M", "100000s", "none", "1s\n"} {
		assert.Equal(t, fmt.Sprintf(`InvalidSpec add-on "httproute": the param "timeout" is %q, but must be `+
			"a duration in whole h, m, s or ms, such as 90s or 1h30m, or 0s for no limit", timeout), renderRoute(t, map[string]string{"timeout": timeout}))
	}
}

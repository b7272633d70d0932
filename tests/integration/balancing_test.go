//go:build integration

package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestBalancingIsOffWithOrWithoutQuotesAndThenTakesNoAffinityHeader(t *testing.T) {
	s := newSpace(t)
	server := serve(s, newServer(s))
	set := func(fields string) error {
		patch, err := yaml.YAMLToJSON([]byte("spec: {proxy: {" + fields + "}}"))
		require.NoError(t, err)
		return s.Client.Patch(t.Context(), server, client.RawPatch(types.MergePatchType, patch))
	}
	for _, refused := range []string{"balancing: On", "balancing: auto", "balancing: {a: b}", "balancing: 0", "affinityHeader: 'X Session'", "maxConcurrency: -1"} {
		assert.Error(t, set(refused), refused)
	}
	for _, off := range []string{"Off", `"Off"`} {
		require.NoError(t, set("balancing: "+off))
		s.AwaitReady(server)
		assert.Equal(t, v1alpha1.BalancingOff, server.Spec.Proxy.Balancing)
		assert.EqualValues(t, 2, server.Status.CurrentRevision)
	}
	require.NoError(t, set("affinityHeader: X-Session"))
	s.AwaitBlocked(server, v1alpha1.ReasonInvalidSpec, "affinityHeader needs balancing")
}

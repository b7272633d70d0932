//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// The scheduler allocates a device that is only advertised, and the kubelet then misses its driver.
func TestADeviceWithoutADriverIsNamed(t *testing.T) {
	kube.SkipBefore(t, "1.34")
	t.Parallel()
	s := node.NewSpace(t, nil)
	class := kube.Parse[resourcev1.DeviceClass](t, fmt.Sprintf("{metadata: {name: %s}, spec: {}}", s.Namespace))
	devices := kube.Parse[resourcev1.ResourceSlice](t, fmt.Sprintf(
		"{metadata: {name: %s}, spec: {driver: gpu.example.com, allNodes: true, pool: {name: %[1]s, generation: 1, resourceSliceCount: 1}, devices: [{name: gpu}]}}", s.Namespace))
	assert.NoError(t, s.Cluster.Create(t.Context(), class))
	assert.NoError(t, s.Cluster.Create(t.Context(), devices))
	defer func() {
		assert.NoError(t, s.Cluster.Delete(t.Context(), class))
		assert.NoError(t, s.Cluster.Delete(t.Context(), devices))
	}()

	server := standIn(s, "resources: {claims: [{name: gpu}]}", "resourceClaims: [{name: gpu, resourceClaimTemplateName: h100}]")
	server.Spec.Replicas = new(int32(2))
	s.Create(kube.Parse[resourcev1.ResourceClaimTemplate](t, fmt.Sprintf(
		"{metadata: {name: h100}, spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: %s}}]}}}}", s.Namespace)), server)
	s.AwaitBlocked(server, v1alpha1.ReasonDeviceUnavailable, "could not prepare a device", "gpu.example.com")
	s.AwaitObject(server, func(c *assert.CollectT) {
		assert.Equal(c, []string{v1alpha1.ReasonDeviceUnavailable, v1alpha1.ReasonUnschedulable}, kube.Reasons(server))
		assert.Contains(c, fmt.Sprint(server.Status.Blockers), "cannot allocate all claims", "the second pod finds no device")
	})
}

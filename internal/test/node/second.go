package node

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// tests/cluster/cluster defines these.
const (
	secondNodeKey = "test.modelkeel.dev/second-node"
	// SharedDir is a folder that both nodes have.
	SharedDir       = "/var/lib/modelkeel-shared"
	stopKubeletFile = SharedDir + "/stop-kubelet"
)

// TwoNodes is a Space whose folder is on both nodes, and whose servers may run on either.
// Only one test at a time may have one, since such a test may drain or stop the second node.
type TwoNodes struct {
	*Space
	// First and Second are the nodes' names. The test itself runs on the first.
	First, Second string
}

// NewTwoNodes makes a TwoNodes that goes with the test. It waits until the second node takes pods.
func NewTwoNodes(tb testing.TB) *TwoNodes {
	tb.Helper()
	s := &TwoNodes{Space: newSpaceIn(tb, SharedDir, nil)}
	s.Await("the second node to take pods", func(c *assert.CollectT) {
		var nodes corev1.NodeList
		require.NoError(c, s.Cluster.List(s.Context(), &nodes))
		require.Len(c, nodes.Items, 2)
		second := slices.IndexFunc(nodes.Items, func(n corev1.Node) bool { return n.Labels[secondNodeKey] != "" })
		require.NotEqual(c, -1, second, "no node has the label %s", secondNodeKey)
		s.First, s.Second = nodes.Items[1-second].Name, nodes.Items[second].Name
		assert.Len(c, nodes.Items[second].Spec.Taints, 1)
	})
	return s
}

// Server is [Space.Server], and tolerates the second node's taint.
func (s *TwoNodes) Server(name string, m *model.Model) *v1alpha1.ModelServer {
	server := s.Space.Server(name, m)
	server.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: secondNodeKey, Operator: corev1.TolerationOpExists}}
	return server
}

// Label gives a node a label until the test ends, and returns a selector for that label.
func (s *TwoNodes) Label(node, key, value string) map[string]string {
	s.Helper()
	s.Cleanup(func() { s.patch(node, fmt.Sprintf(`{"metadata": {"labels": {%q: null}}}`, key)) })
	s.patch(node, fmt.Sprintf(`{"metadata": {"labels": {%q: %q}}}`, key, value))
	return map[string]string{key: value}
}

func (s *TwoNodes) patch(node, merge string) {
	s.Helper()
	patch := client.RawPatch(types.MergePatchType, []byte(merge))
	require.NoError(s, s.Cluster.Patch(context.WithoutCancel(s.Context()), &corev1.Node{ObjectMeta: kube.Named(node)}, patch))
}

// DrainSecond evicts a server's pods from the second node, and returns what kubectl printed. The node is cordoned until the test ends.
func (s *TwoNodes) DrainSecond(server *v1alpha1.ModelServer) string {
	s.Helper()
	s.Cleanup(func() { s.patch(s.Second, `{"spec": {"unschedulable": null}}`) })
	return s.Kubectl("drain", s.Second, "--delete-emptydir-data", "--timeout", kube.Patience.String(),
		"--pod-selector", v1alpha1.LabelServer+"="+server.Name)
}

// StopSecondKubelet stops the second node's kubelet until resume is called or the test ends. The node's containers go on running.
func (s *TwoNodes) StopSecondKubelet() (resume func()) {
	s.Helper()
	resume = func() { require.NoError(s, os.RemoveAll(stopKubeletFile)) }
	s.Cleanup(resume)
	require.NoError(s, os.WriteFile(stopKubeletFile, nil, 0o644))
	return resume
}

// TakeSecondOutOfService gives the second node the taint at which Kubernetes removes a lost node's pods, until putBack is called or the test ends.
func (s *TwoNodes) TakeSecondOutOfService() (putBack func()) {
	s.Helper()
	putBack = func() {
		s.patch(s.Second, `{"spec": {"taints": [{"key": "`+secondNodeKey+`", "effect": "NoSchedule"}]}}`)
	}
	s.Cleanup(putBack)
	s.Kubectl("taint", "node", s.Second, corev1.TaintNodeOutOfService+":NoExecute")
	return putBack
}

// AwaitSecondLost waits until the second node is marked as not ready, and returns when that was, rounded down to a second.
func (s *TwoNodes) AwaitSecondLost() (marked time.Time) {
	s.Helper()
	s.Await("the second node to be marked", func(c *assert.CollectT) {
		var second corev1.Node
		require.NoError(c, s.Cluster.Get(s.Context(), client.ObjectKey{Name: s.Second}, &second))
		conditions := second.Status.Conditions
		i := slices.IndexFunc(conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
		})
		require.NotEqual(c, -1, i)
		marked = conditions[i].LastTransitionTime.Time
	})
	return marked
}

// RelayOnSecond starts a pod on the second node, and returns an address at which that pod asks the URL.
// Its requests go through that node's kube-proxy.
func (s *TwoNodes) RelayOnSecond(url string) string {
	s.Helper()
	pod := &corev1.Pod{ObjectMeta: kube.Named("relay"), Spec: s.Server("", nil).Spec.Template.Spec}
	pod.Spec.NodeName, pod.Spec.Containers[0].Args = s.Second, []string{"--relay", url}
	s.Create(pod)
	s.AwaitObject(pod, func(c *assert.CollectT) { assert.True(c, kube.IsReady(pod)) })
	return fmt.Sprintf("http://%s:%d/relay", pod.Status.PodIP, Port)
}

// PodsByNode returns the names of the server's pods that are not being deleted, by the name of their node.
func (s *TwoNodes) PodsByNode(server *v1alpha1.ModelServer) map[string][]string {
	s.Helper()
	names := map[string][]string{}
	for _, pod := range s.Pods(server) {
		names[pod.Spec.NodeName] = append(names[pod.Spec.NodeName], pod.Name)
	}
	return names
}

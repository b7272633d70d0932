//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestARollingUpdateFailsNoRequest(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := s.Server("llm", s.NewModel())
	server.Spec.Replicas = new(int32(2))
	// It opens its port at once, and answers with errors while it loads. The default probe must see that.
	node.Main(server).ReadinessProbe = nil
	node.Main(server).Args = append(node.Main(server).Args, "--loading", "2s")
	url := s.Serve(server, model.Answer)
	before := s.PodNames(server)

	stop := s.Traffic(url)
	s.Edit(server, func() { node.Main(server).Env = []corev1.EnvVar{{Name: "VERSION", Value: "2"}} })
	s.AwaitReady(server)
	s.AwaitDrained()
	stop()
	for _, name := range s.PodNames(server) {
		assert.NotContains(t, before, name)
	}
}

func TestKubectlScalesAndShowsAServer(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := s.Server("llama-3.1-8b", s.NewModel())
	s.Create(server)
	s.AwaitReady(server)
	first := s.Pod(server).Name

	s.Kubectl("scale", "msrv", server.Name, "--replicas", "3")
	s.AwaitReady(server)
	assert.Contains(t, s.PodNames(server), first)
	assert.Regexp(t, `NAME +READY +REASON +REPLICAS +REVISION +AGE +URL +MESSAGE\n`+
		`llama-3.1-8b +True +RolledOut +3/3 +1 +\w+ +http://llama-3-1-8b.`+s.Namespace+`.svc:8000 +revision 1 has 3 replicas`,
		s.Kubectl("get", "msrv", "-o", "wide"))

	s.Kubectl("scale", "msrv", server.Name, "--replicas", "0")
	s.AwaitCondition(server, v1alpha1.ConditionReady, "True", v1alpha1.ReasonScaledToZero)
	s.AwaitRefusal(s.URL("llama-3-1-8b"))
}

func TestWhatServesGoesOnServingThroughAnInvalidSpec(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	server := s.Server("llm", s.NewModel())
	stop := s.Traffic(s.Serve(server, model.Answer))
	pod := s.Pod(server)

	s.Edit(server, func() { server.Spec.Models[0].Path = "/nowhere" })
	s.AwaitBlocked(server, v1alpha1.ReasonInvalidSpec, `"/nowhere" is on no volume`)
	s.Kubectl("scale", "msrv", server.Name, "--replicas", "2")
	s.AwaitObject(server, func(c *assert.CollectT) { assert.EqualValues(c, 2, server.Status.ReadyReplicas) })
	stop()
	assert.Contains(t, s.PodNames(server), pod.Name)
}

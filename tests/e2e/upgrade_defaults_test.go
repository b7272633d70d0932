//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"regexp"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/repo"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// patchToTheNewDefaults returns the changelog's patch for a server from before the proxy was the default.
func (in *installation) patchToTheNewDefaults() string {
	command := regexp.MustCompile(`kubectl patch modelserver NAME --type merge --patch[\s\\]+'(.*"cutConnections".*)'`)
	match := command.FindStringSubmatch(model.Read(in, repo.Path("CHANGELOG.md")))
	require.NotNil(in, match, "the changelog lacks the command")
	return match[1]
}

// declaredPorts returns the ports of the server's Services and of its Deployments' containers.
func (in *installation) declaredPorts(server *v1alpha1.ModelServer) (ports []string) {
	in.Helper()
	var services corev1.ServiceList
	var deployments appsv1.DeploymentList
	for _, list := range []client.ObjectList{&services, &deployments} {
		require.NoError(in, in.Client.List(in.Context(), list, client.MatchingLabels{v1alpha1.LabelServer: server.Name}))
	}
	for _, service := range services.Items {
		for _, port := range service.Spec.Ports {
			ports = append(ports, fmt.Sprint(service.Name, " ", port.Port, " ", port.TargetPort.String()))
		}
	}
	for _, d := range deployments.Items {
		for _, container := range append(d.Spec.Template.Spec.InitContainers, d.Spec.Template.Spec.Containers...) {
			for _, port := range container.Ports {
				ports = append(ports, fmt.Sprint(container.Name, " ", port.Name, " ", port.ContainerPort))
			}
		}
	}
	require.NotEmpty(in, ports)
	return ports
}

// reachedPorts returns the pods' ports that a Service leads to.
func (in *installation) reachedPorts(service string) (ports []int32) {
	var list discoveryv1.EndpointSliceList
	assert.NoError(in, in.Client.List(in.Context(), &list, client.MatchingLabels{discoveryv1.LabelServiceName: service}))
	for _, slice := range list.Items {
		if len(slice.Endpoints) > 0 && len(slice.Ports) > 0 {
			ports = append(ports, *slice.Ports[0].Port)
		}
	}
	return ports
}

// awaitWarnings waits until the server is ready and has just these warnings.
func (in *installation) awaitWarnings(server *v1alpha1.ModelServer, want ...string) {
	in.Helper()
	in.AwaitReady(server)
	in.AwaitObject(server, func(c *assert.CollectT) {
		var reasons []string
		for _, warning := range server.Status.Warnings {
			reasons = append(reasons, warning.Reason)
		}
		assert.ElementsMatch(c, want, reasons)
	})
}

func (in *installation) checkImageBump() {
	before := map[string][]string{}
	for _, server := range in.idle {
		before[server.Name] = in.declaredPorts(server)
	}
	in.editEach(in.idle, func(server *v1alpha1.ModelServer) { node.Main(server).Image = "server:next" })
	for _, server := range in.idle {
		assert.Contains(in, in.Kubectl("get", "deployments", "--selector", v1alpha1.LabelServer+"="+server.Name, "--output=wide"), "server:next")
		assert.ElementsMatch(in, before[server.Name], in.declaredPorts(server), server.Name)
	}
}

// checkStepToTheNewDefaults first replaces the pod as a new image would, which brings the new agent and moves no port.
func (in *installation) checkStepToTheNewDefaults() {
	server, url := in.plain, in.URL("plain")
	in.awaitWarnings(server, v1alpha1.WarningNotProxied, v1alpha1.WarningAgentOutdated)
	stop := in.Traffic(url)
	replacePod := func(change func()) {
		old := in.Pod(server)
		change()
		in.AwaitGone(old)
		assert.Equal(in, "localhost/modelkeel:next", in.agentImage(server))
	}

	replacePod(func() { setEnv(in.Space, server, "SUFFIX", " next") })
	in.awaitWarnings(server, v1alpha1.WarningNotProxied)
	assert.Equal(in, []int32{node.Port}, in.reachedPorts("plain"))

	replacePod(func() {
		in.Kubectl("patch", "modelserver", "plain", "--type", "merge", "--patch", in.patchToTheNewDefaults())
	})
	in.awaitWarnings(server)
	stop()
	assert.NotContains(in, in.reachedPorts("plain"), int32(node.Port))
	assert.Len(in, in.PodsWithRole(server, v1alpha1.RoleStable), 1, "the pod has a proxy")
	assert.Nil(in, server.Spec.ContinuousValidation.Interval)
	assert.Nil(in, server.Spec.ContinuousValidation.CutConnections)

	conn := in.Dial(url)
	require.NoError(in, conn.Get("/", io.Discard))
	in.plainModel.Flip(model.Weights)
	in.Await("the open connection to be cut", func(c *assert.CollectT) { assert.Error(c, conn.Get("/", io.Discard)) })
}

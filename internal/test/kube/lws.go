package kube

import (
	"os"
	"os/exec"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/repo"
)

// InstallLeaderWorkerSet applies the chart that `make dist/lws.tar` has copied. Only the program's path differs in our image.
func (s *Space) InstallLeaderWorkerSet(helm, kubeconfig string) {
	s.Helper()
	run := func(t require.TestingT, input, program string, args ...string) string {
		command := exec.CommandContext(s.Context(), program, args...)
		command.Stdin, command.Env = strings.NewReader("---\n"+input), append(os.Environ(), "KUBECONFIG="+kubeconfig)
		return repo.Output(t, command)
	}
	manifests := run(s, "", helm, "template", "lws", repo.Path("dist/lws"), "--namespace", "lws-system", "--include-crds",
		"--set", "image.manager.repository=localhost/lws,image.manager.tag=test,image.manager.pullPolicy=Never,resources.requests.cpu=10m")
	manifests = "{apiVersion: v1, kind: Namespace, metadata: {name: lws-system}}\n" + strings.Replace(manifests, "- /manager\n", "- /modelkeel/bin/lws\n", 1)
	run(s, manifests, "kubectl", "apply", "--server-side", "--force-conflicts", "--filename", "-")
	run(s, "", "kubectl", "rollout", "status", "--namespace", "lws-system", "deployment/lws-controller-manager", "--timeout", Patience.String())
	s.Await("its webhook", func(c *assert.CollectT) {
		run(c, `{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {name: try},
			spec: {leaderWorkerTemplate: {workerTemplate: {spec: {containers: [{name: main}]}}}}}`, "kubectl", "create", "--dry-run=server", "--filename", "-")
	})
}

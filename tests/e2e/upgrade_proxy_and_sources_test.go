//go:build e2e

package e2e

import (
	"net/http"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/source"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// releaseWithoutProxy has no proxy and no sources.
const releaseWithoutProxy = "610f94e"

// proxyAndSourceServers are the servers of an [installation] that [releaseWithoutProxy] cannot store.
type proxyAndSourceServers struct {
	// canary is paused at its first step, and sleeper has only its activator.
	canary, sleeper *v1alpha1.ModelServer
	pausedAt        *v1alpha1.CanaryStatus
	// cached has filled a cache from cachedFrom. unpinned has a source without a digest.
	cached, unpinned *v1alpha1.ModelServer
	cachedFrom       *source.HuggingFace
	hfRequests       int64
}

var proxyAndSourceChecks = map[string]check{
	"a paused canary":           (*installation).checkCanary,
	"a sleeping server":         (*installation).checkSleeper,
	"a filled cache":            (*installation).checkCache,
	"a source without a digest": (*installation).checkUnpinnedSource,
}

func (in *installation) createProxyAndSourceServers() {
	newer := &proxyAndSourceServers{
		canary:  withCanary(in.Space, in.Server("canary", in.model), "steps: [{weight: 50}]"),
		sleeper: node.WithActivator(in.Server("sleeper", in.model)),
		cached:  in.Server("cached", in.model), cachedFrom: in.NewHuggingFace(in.model),
		unpinned: in.Server("unpinned", in.model),
	}
	// The released schema has no default for the proxy.
	newer.canary.Spec.Proxy.Enabled, newer.sleeper.Spec.Proxy.Enabled = new(true), new(true)
	newer.sleeper.Spec.Replicas = new(int32(0))
	in.FetchFrom(newer.cached, hfURI, newer.cachedFrom.Env())
	in.UseCache(newer.cached, in.model)
	in.FetchFrom(newer.unpinned, hfURI, in.NewHuggingFace(in.model).Env())
	in.Create(newer.canary, newer.sleeper, in.Waker(newer.sleeper, "1s", "1h"), newer.cached, newer.unpinned)
	in.newer = newer
}

func (in *installation) startCanary() {
	in.AwaitReady(in.newer.canary)
	setEnv(in.Space, in.newer.canary, "SUFFIX", "?")
}

func (in *installation) awaitProxyAndSourceServers() {
	newer := in.newer
	in.AwaitBlocked(newer.canary, v1alpha1.ReasonCanaryPaused)
	in.AwaitAsleep(newer.sleeper)
	in.AwaitReady(newer.cached)
	in.AwaitReady(newer.unpinned)
	newer.pausedAt, newer.hfRequests = newer.canary.Status.Canary.DeepCopy(), newer.cachedFrom.Requests.Load()
	require.Positive(in, newer.hfRequests)
}

func (in *installation) assertCanaryIsAsItWas() {
	in.AwaitBlocked(in.newer.canary, v1alpha1.ReasonCanaryPaused)
	was, is := in.newer.pausedAt, in.newer.canary.Status.Canary
	assert.Equal(in, was.Revision, is.Revision)
	assert.Equal(in, was.StepStartedAt, is.StepStartedAt)
	awaitShare(in.Space, in.Dial(in.URL("canary")), 50)
}

func (in *installation) checkCanary() {
	url := in.URL("canary")
	awaitShare(in.Space, in.Dial(url), 50)
	stable, stop := &in.PodsWithRole(in.newer.canary, v1alpha1.RoleStable)[0], in.Traffic(url)
	promote(in.Space, "canary")
	in.AwaitReady(in.newer.canary)
	in.AwaitGone(stable)
	stop()
	in.AwaitAnswer(url, model.Answer+"?")
}

func (in *installation) checkSleeper() {
	require.Empty(in, in.PodsWithRole(in.newer.sleeper, v1alpha1.RoleStable))
	answer, err := node.RequestWith(node.Patient, http.MethodGet, in.URL("sleeper"), "")
	require.NoError(in, err)
	assert.Equal(in, model.Answer, answer)
}

// takeNewFetcher changes the pods of a server with a source, and waits until the new one serves the same model.
func (in *installation) takeNewFetcher(server *v1alpha1.ModelServer) {
	in.Helper()
	setEnv(in.Space, server, "SUFFIX", " next")
	in.AwaitReady(server)
	in.AwaitAnswer(in.URL(server.Name), model.Answer+" next")
	images := in.Kubectl("get", "pod", in.Pod(server).Name, "--output=jsonpath={.spec.initContainers[*].image}")
	assert.Equal(in, []string{"localhost/modelkeel:next", "localhost/modelkeel:next"}, strings.Fields(images), "the fetcher and the agent")
	require.Len(in, server.Status.Models, 1)
	assert.Equal(in, in.model.Digest, server.Status.Models[0].Digest)
}

func (in *installation) checkCache() {
	in.takeNewFetcher(in.newer.cached)
	assert.Equal(in, in.newer.hfRequests, in.newer.cachedFrom.Requests.Load())
}

func (in *installation) checkUnpinnedSource() { in.takeNewFetcher(in.newer.unpinned) }

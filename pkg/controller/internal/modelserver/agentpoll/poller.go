// Package agentpoll polls the agents for their verdicts. The polls run
// in the background, and the reconciler only reads their latest results.
package agentpoll

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

const (
	// A verdict can change while the pod's status does not: before the server starts, after a repair, and on a failed
	// check that does not revoke the pod. Users wait for the first two, so an agent that is not ready is polled more often.
	readyPeriod    = 10 * time.Second
	notReadyPeriod = time.Second
	// tallyPeriod is for the pods on both sides of a canary. Each new count is a write of the status.
	tallyPeriod = 2 * time.Second
	// toleratedFailures is how many polls in a row may fail before the last verdict is dropped.
	toleratedFailures = 2
	// A fetcher, or the agent of a deleted pod, stops answering some seconds before its pod's status says that it has ended.
	// Its last verdict must count until then.
	toleratedFailuresAtEnd = 30
	// maxRemembered bounds the paths of one pod, and the models of one path. A record has no room for more.
	maxRemembered = 100
)

// Agents keeps the latest verdict of every running agent.
type Agents struct {
	ctx    context.Context //nolint:containedctx // The polls outlive the reconcile that starts them.
	notify func(server types.NamespacedName)
	fetch  func(ctx context.Context, address string, pod types.UID) agentapi.Report

	mu sync.Mutex
	// polls are by server, and then by pod.
	polls map[types.NamespacedName]map[types.UID]*poll
}

// NewAgents polls until ctx ends. It calls notify when the report of one of a server's pods has changed.
func NewAgents(ctx context.Context, notify func(server types.NamespacedName)) *Agents {
	return &Agents{ctx: ctx, notify: notify, fetch: fetchVerdict, polls: map[types.NamespacedName]map[types.UID]*poll{}}
}

// agentEndpoint is what a pod's status says of its agent. When that changes, the agent is polled at once.
type agentEndpoint struct {
	address string
	// container is the agent's name, or the fetcher's.
	container string
	// instance changes when the agent restarts.
	instance       string
	started, ready bool
	// stopping is true once the pod is being deleted. Its server may still answer.
	stopping bool
	// settings is the version of the settings that the pod's proxy has been given.
	settings string
}

// poll is the polling of one agent, for as long as its endpoint stays the same.
type poll struct {
	endpoint agentEndpoint
	stop     context.CancelFunc
	report   agentapi.Report
	// pending is true until the first call has ended.
	pending bool
	// verified are the models that the pod's agent has reported so far, by path.
	verified map[string][]agentapi.SignedModel
}

// Reports returns the latest report of each running agent among a server's pods. It starts polling these agents,
// and stops polling the server's others. settled is false while a first call to a live pod is under way; notify follows when it ends.
func (a *Agents) Reports(server types.NamespacedName, pods []corev1.Pod) (reports map[types.UID]agentapi.Report, settled bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	previous, current := a.polls[server], map[types.UID]*poll{}
	reports, settled = map[types.UID]agentapi.Report{}, true
	for i := range pods {
		endpoint, running := endpointOf(&pods[i])
		if !running {
			continue
		}
		uid := pods[i].UID
		p := previous[uid]
		if p == nil || p.endpoint != endpoint {
			p = a.start(server, uid, endpoint, p)
		}
		current[uid], reports[uid] = p, p.report
		// An agent that was unreachable before is not waited for.
		settled = settled && (!p.pending || endpoint.stopping || p.report.Unreachable != "")
	}
	for uid, p := range previous {
		if current[uid] != p {
			p.stop()
		}
	}
	a.polls[server] = current
	if len(current) == 0 {
		delete(a.polls, server)
	}
	return reports, settled
}

func endpointOf(pod *corev1.Pod) (endpoint agentEndpoint, running bool) {
	address, status := podstate.AgentAddress(pod), podstate.AgentStatus(pod)
	if status.State.Running == nil {
		status = podstate.FetcherStatus(pod) // It answers at the agent's port until it ends.
	}
	if podstate.Dead(pod) || address == "" || status.State.Running == nil {
		return agentEndpoint{}, false
	}
	return agentEndpoint{
		address:   address,
		settings:  agentapi.SettingsVersion(pod.Annotations[v1alpha1.AnnotationProxySettings]),
		container: status.Name,
		instance:  fmt.Sprint(status.ContainerID, status.RestartCount),
		started:   ptr.Deref(status.Started, false),
		ready:     status.Ready,
		stopping:  pod.DeletionTimestamp != nil,
	}, true
}

// start begins to poll an agent. previous is the poll of the same pod that this one replaces, or nil.
func (a *Agents) start(server types.NamespacedName, uid types.UID, endpoint agentEndpoint, previous *poll) *poll {
	ctx, stop := context.WithCancel(a.ctx)
	p := &poll{endpoint: endpoint, stop: stop, pending: true, verified: map[string][]agentapi.SignedModel{}}
	// A fetcher that has ended stops answering, which says nothing about the agent that follows it.
	if previous != nil && previous.endpoint.container == endpoint.container {
		p.report.Unreachable, p.verified = previous.report.Unreachable, previous.verified
		if endpoint.stopping {
			p.report = previous.report
		}
	}
	go func() {
		for failures := 0; ctx.Err() == nil; {
			report := a.fetch(ctx, endpoint.address, uid)
			failures++
			if report.Verdict != nil {
				failures = 0
			}
			if ctx.Err() == nil && a.record(p, report, failures) {
				a.notify(server)
			}
			select {
			case <-ctx.Done():
			case <-time.After(endpoint.periodAfter(report.Verdict)):
			}
		}
	}()
	return p
}

// periodAfter returns how long to wait after a verdict, which may be nil.
func (e agentEndpoint) periodAfter(v *agentapi.Verdict) time.Duration {
	switch {
	case !e.ready, e.stopping, v != nil && (!v.Ready || v.Settings != e.settings):
		return notReadyPeriod
	case v != nil && v.Tally != agentapi.Tally{}:
		return tallyPeriod
	}
	return readyPeriod
}

// record stores a report, unless it is a failure that is still tolerated.
func (a *Agents) record(p *poll, report agentapi.Report, failures int) (changed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	old := p.report
	if old.Verdict != nil && report.Verdict == nil {
		ends := old.Verdict.FromFetcher() || p.endpoint.stopping
		if failures <= toleratedFailures || ends && failures <= toleratedFailuresAtEnd {
			return false
		}
	}
	if report.Verdict != nil {
		report.Verdict = p.withEarlierModels(*report.Verdict)
	}
	changed = p.pending || old.Unreachable != report.Unreachable ||
		old.Verdict != nil && report.Verdict != nil && !old.Verdict.Equal(*report.Verdict)
	p.report, p.pending = report, false
	return changed
}

// withEarlierModels fills in ModelVerdict.Earlier for an agent that leaves it out.
func (p *poll) withEarlierModels(v agentapi.Verdict) *agentapi.Verdict {
	v.Models = slices.Clone(v.Models)
	for i, model := range v.Models {
		if len(model.Earlier) > 0 {
			continue
		}
		for _, known := range p.verified[model.Path] {
			if known.Digest != model.Digest {
				v.Models[i].Earlier = append(v.Models[i].Earlier, known)
			}
		}
		if v.Ready && model.Digest != "" && len(p.verified) <= maxRemembered && len(v.Models[i].Earlier) < maxRemembered {
			p.verified[model.Path] = append(slices.Clone(v.Models[i].Earlier), agentapi.SignedModel{Digest: model.Digest, Signer: model.Signer})
		}
	}
	return &v
}

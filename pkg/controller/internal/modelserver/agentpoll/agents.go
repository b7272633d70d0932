// Package agentpoll asks each pod's agent for its verdict.
// The calls run beside the reconciler, which only ever reads their last result.
package agentpoll

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/verdict"
)

const (
	// A verdict can change while the pod's status does not: before the server starts, after a
	// repair, and on a failure that does not revoke. Someone is waiting for the first two.
	periodInService    = 10 * time.Second
	periodOutOfService = time.Second
	// forgiven is how many calls in a row may fail before the last verdict is dropped.
	forgiven = 2
)

// Agents keeps the latest verdict of every running agent.
type Agents struct {
	life   context.Context //nolint:containedctx // The polls outlive the reconcile that starts them.
	notify func(server types.NamespacedName)

	mu      sync.Mutex
	servers map[types.NamespacedName]map[types.UID]*target
}

// NewAgents polls until ctx ends, and calls notify when there is news of a server's pods.
func NewAgents(ctx context.Context, notify func(server types.NamespacedName)) *Agents {
	return &Agents{life: ctx, notify: notify, servers: map[types.NamespacedName]map[types.UID]*target{}}
}

// sighting is what the pod's status says of its agent. The agent is asked anew when that changes.
type sighting struct {
	address, container string
	started, ready     bool
}

type target struct {
	sighting
	stop   context.CancelFunc
	report verdict.Report
	// asking is true until the first call since the sighting has ended.
	asking bool
}

// Reports makes pods the ones that are polled for a server, and returns what is known of their agents.
// If settled is false, a pod has just changed and its agent is being asked; notify follows shortly.
func (a *Agents) Reports(server types.NamespacedName, pods []corev1.Pod) (reports map[types.UID]verdict.Report, settled bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	before, now := a.servers[server], map[types.UID]*target{}
	reports, settled = map[types.UID]verdict.Report{}, true
	for i := range pods {
		seen, running := sight(&pods[i])
		if !running {
			continue
		}
		uid := pods[i].UID
		t := before[uid]
		if t == nil || t.sighting != seen {
			t = a.start(server, uid, seen, t)
		}
		now[uid], reports[uid] = t, t.report
		// An agent that could not be reached before is not waited for.
		settled = settled && (!t.asking || t.report.Unreachable != "")
	}
	for uid, t := range before {
		if now[uid] != t {
			t.stop()
		}
	}
	if a.servers[server] = now; len(now) == 0 {
		delete(a.servers, server)
	}
	return reports, settled
}

func sight(pod *corev1.Pod) (seen sighting, running bool) {
	ports, status := podstate.Agent(&pod.Spec).Ports, podstate.AgentStatus(pod)
	if !podstate.Live(pod) || pod.Status.PodIP == "" || len(ports) == 0 || status.State.Running == nil {
		return sighting{}, false
	}
	return sighting{
		address:   net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(ports[0].ContainerPort))),
		container: fmt.Sprint(status.ContainerID, status.RestartCount),
		started:   ptr.Deref(status.Started, false),
		ready:     status.Ready,
	}, true
}

func (a *Agents) start(server types.NamespacedName, uid types.UID, seen sighting, before *target) *target {
	ctx, stop := context.WithCancel(a.life)
	t := &target{sighting: seen, stop: stop, asking: true}
	if before != nil {
		t.report.Unreachable = before.report.Unreachable
	}
	go func() {
		for failures := 0; ctx.Err() == nil; {
			report := ask(ctx, seen.address, uid)
			if failures++; report.Verdict != nil {
				failures = 0
			}
			if ctx.Err() == nil && a.record(t, report, failures) {
				a.notify(server)
			}
			period := periodOutOfService
			if seen.ready && (report.Verdict == nil || report.Verdict.Ready) {
				period = periodInService
			}
			select {
			case <-ctx.Done():
			case <-time.After(period):
			}
		}
	}()
	return t
}

// record reports whether the answer is news.
func (a *Agents) record(t *target, report verdict.Report, failures int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	old := t.report
	if old.Verdict != nil && report.Verdict == nil && failures <= forgiven {
		return false
	}
	news := t.asking || old.Unreachable != report.Unreachable ||
		old.Verdict != nil && report.Verdict != nil && !old.Verdict.Equal(*report.Verdict)
	t.report, t.asking = report, false
	return news
}

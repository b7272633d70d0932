package modelserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/remedy"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/roster"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

const (
	// annotationSettingsSent is when a pod was last updated so that its proxy would get its settings.
	annotationSettingsSent = "modelkeel.dev/proxy-settings-sent-at"
	// settingsPatience is how long the settings may take to arrive. The kubelet misses a change that comes
	// while it writes the volume, and catches up only at the pod's next update, or after a minute.
	settingsPatience = 2 * time.Second
)

// agentReports are the latest answers of a server's agents.
type agentReports struct {
	// byPod leaves out the pods that are being deleted, and withStopping has them too.
	byPod, withStopping map[types.UID]agentapi.Report
	// settled is false if a pod has just changed and its agent's answer is on its way.
	// awaited is true then for [gracePeriod]. Until the answer is there, the status could show a wrong reason.
	settled, awaited bool
}

func (p *pass) askAgents() (agents agentReports) {
	name, pods := client.ObjectKeyFromObject(p.server), p.observed.AllPods()
	agents.withStopping, agents.settled = p.agents(name, pods)
	agents.byPod = maps.Clone(agents.withStopping)
	for i := range pods {
		if pods[i].DeletionTimestamp != nil {
			delete(agents.byPod, pods[i].UID)
		}
	}
	if agents.settled {
		p.awaitingSince.Delete(name)
		return agents
	}
	since := cmp.Or(p.awaitingSince.Get(name), p.clock.Now())
	p.awaitingSince.Set(name, since)
	left := gracePeriod - p.clock.Since(since)
	p.requeueIn(left)
	agents.awaited = left > 0
	return agents
}

// configureProxies writes the plan's settings into the pods' annotations. It also labels a canary's pods for the Service, while they stand in.
func (p *pass) configureProxies(ctx context.Context) {
	byPod := maps.Clone(p.planned.canary.Settings)
	roster.AddTo(byPod, roster.Input{Pods: p.observed.Pods, Agents: p.reports.withStopping, Objects: p.observed.Objects, Now: p.clock.Now()})
	maps.Copy(byPod, p.planned.activator.Settings)
	unreadyWorkers := podstate.FindUnreadyWorkers(p.observed.Pods)
	var errs []error
	for _, pod := range p.observed.AllPods() {
		settings, planned := byPod[pod.UID]
		if !planned {
			continue
		}
		settings.Crashed, settings.WorkerUnready = remedy.CrashOf(p.server, &pod) != nil, unreadyWorkers.AnyLedBy(&pod)
		data, _ := json.Marshal(settings) // It cannot fail for this type.
		text := strings.TrimPrefix(string(data), "{}")
		if text == pod.Annotations[v1alpha1.AnnotationProxySettings] {
			if v := p.reports.byPod[pod.UID].Verdict; v == nil || v.FromFetcher() || v.Settings == agentapi.SettingsVersion(text) {
				continue
			}
			if wait := settingsPatience - p.clock.Since(annotatedTime(&pod, annotationSettingsSent)); wait > 0 {
				p.requeueIn(wait)
				continue
			}
		}
		updated := pod.DeepCopy()
		annotateWithTime(updated, annotationSettingsSent, p.clock.Now())
		updated.Annotations[v1alpha1.AnnotationProxySettings] = text
		if settings.StandsIn {
			updated.Labels[v1alpha1.LabelServiceBackend] = "true"
		} else if podstate.IsCanary(&pod) {
			delete(updated.Labels, v1alpha1.LabelServiceBackend)
		}
		errs = append(errs, client.IgnoreNotFound(p.client.Patch(ctx, updated, client.MergeFrom(&pod))))
	}
	p.check(errors.Join(errs...), "giving the proxies their settings")
}

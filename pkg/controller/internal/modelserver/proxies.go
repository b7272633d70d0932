package modelserver

import (
	"context"
	"errors"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/rollout"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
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
	settled bool
}

func (r *reconciler) askAgents(observed observe.State) (agents agentReports) {
	pods := observed.AllPods()
	agents.withStopping, agents.settled = r.agents.Reports(client.ObjectKeyFromObject(observed.Server), pods)
	agents.byPod = maps.Clone(agents.withStopping)
	for i := range pods {
		if pods[i].DeletionTimestamp != nil {
			delete(agents.byPod, pods[i].UID)
		}
	}
	return agents
}

// configureProxies writes the plan's settings into the pods' annotations.
func (r *reconciler) configureProxies(ctx context.Context, observed observe.State, plan rollout.Actions, agents agentReports) (out outcome) {
	var errs []error
	for _, pod := range observed.AllPods() {
		text, planned := plan.Settings[pod.UID]
		if !planned {
			continue
		}
		if text == pod.Annotations[v1alpha1.AnnotationProxySettings] {
			if v := agents.byPod[pod.UID].Verdict; v == nil || v.IsFetchers() || v.Settings == agentapi.SettingsVersion(text) {
				continue
			}
			if wait := settingsPatience - r.clock.Since(annotatedTime(&pod, annotationSettingsSent)); wait > 0 {
				out.requeueIn(wait)
				continue
			}
		}
		updated := pod.DeepCopy()
		annotateWithTime(&updated.ObjectMeta, annotationSettingsSent, r.clock.Now())
		updated.Annotations[v1alpha1.AnnotationProxySettings] = text
		errs = append(errs, client.IgnoreNotFound(r.client.Patch(ctx, updated, client.MergeFrom(&pod))))
	}
	out.recordError(errors.Join(errs...), noRevision, "giving the proxies their settings")
	return out
}

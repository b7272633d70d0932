package diagnose

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
)

// sandboxTime is how long a healthy pod may take to get its network, before the status mentions it.
const sandboxTime = 5 * time.Second

// podCauses returns what keeps a live pod from serving.
func (d *diagnosis) podCauses(pod Pod) []cause.Cause {
	if pod.onLostNode() {
		return []cause.Cause{lostNode(pod)} // The rest of its status is out of date.
	}
	causes := slices.Concat(d.schedulingCauses(pod), d.sandboxCauses(pod), d.agentCauses(pod), d.containerCauses(pod))
	if len(causes) == 0 && !podstate.Ready(pod.Pod) {
		return []cause.Cause{cause.New(v1alpha1.ReasonInstancesProvisioning, "the pod is starting")}
	}
	return causes
}

// latestEvent returns the pod's latest Event that matches, or the zero value.
func (p Pod) latestEvent(match func(podstate.PodEvent) bool) (latest podstate.PodEvent) {
	for _, event := range p.Events {
		if match(event) && cmp.Or(event.Time.Compare(latest.Time), cmp.Compare(event.Key(), latest.Key())) > 0 {
			latest = event
		}
	}
	return latest
}

func (p Pod) statuses() []corev1.ContainerStatus {
	return slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
}

// sandboxCauses covers a pod that has a node and no container yet. Only Events show whether it waits for its volumes or its network.
func (d *diagnosis) sandboxCauses(pod Pod) []cause.Cause {
	sandbox := podstate.Condition(pod.Pod, corev1.PodReadyToStartContainers)
	pastSandbox := slices.ContainsFunc(pod.statuses(), func(s corev1.ContainerStatus) bool {
		return s.State.Waiting == nil || s.State.Waiting.Message != ""
	})
	if sandbox.Status == corev1.ConditionTrue || pastSandbox || podstate.Ready(pod.Pod) {
		return nil
	}
	event := pod.latestEvent(func(event podstate.PodEvent) bool {
		return event.Reason == podstate.FailedMount || event.Reason == podstate.FailedAttach || event.Reason == podstate.FailedSandbox
	})
	var c cause.Cause
	switch text := d.quote(event.Message); {
	case event.Reason == "":
		if sandbox.Status != corev1.ConditionFalse || !d.elapsed(sandbox.LastTransitionTime.Time, sandboxTime) {
			return nil
		}
		c = cause.New(v1alpha1.ReasonNetworkProvisioning, "the node is setting up the pod's network and volumes, or pulling its first image")
	case event.Reason == podstate.FailedSandbox && strings.Contains(text, "network-attachment-definition"):
		c = cause.New(v1alpha1.ReasonNetworkNotFound, "a network that the pod asks for does not exist; create it, or correct the name").With(text)
		if slices.ContainsFunc(d.Causes, func(listed cause.Cause) bool { return listed.Reason == c.Reason }) {
			return nil
		}
	case event.Reason == podstate.FailedSandbox:
		c = cause.New(v1alpha1.ReasonNetworkFailedToCreate, "the node could not create the pod's sandbox; check its network plugin and runtime").With(text)
	case d.repeatsMissingSource(pod, text):
		return nil
	case strings.Contains(text, "Multi-Attach") && len(d.oldPods(pod.placement())) > 0:
		c = cause.New(v1alpha1.ReasonVolumeUnavailable,
			"an old pod uses the volume, which can be attached to only one node; the strategy Recreate frees it first").With(text)
	default:
		c = cause.New(v1alpha1.ReasonVolumeUnavailable, "a volume could not be mounted; check it and its storage").With(text)
	}
	return []cause.Cause{c}
}

var missingSource = regexp.MustCompile(`(?i)(secret|configmap)s? "[^"]+" not found|non-existent (secret|config) key|couldn't find key`)

// repeatsMissingSource reports whether the kubelet's message is about a missing Secret or ConfigMap.
// The check of the references reports those sooner and more precisely.
func (d *diagnosis) repeatsMissingSource(pod Pod, text string) bool {
	return pod.Revision == d.LatestRevision && missingSource.MatchString(text)
}

// evictions finds, for each placement, the kubelet's last refusal, unless a pod has become ready since.
// A dead pod may stay in the API for days, and its replacement looks as if it were merely starting.
func (d *diagnosis) evictions() []cause.Cause {
	last := map[string]Pod{}
	for _, pod := range d.Pods {
		if podstate.Dead(pod.Pod) && pod.Status.Reason != "" && pod.Revision == d.LatestRevision {
			if other, ok := last[pod.placement()]; !ok || other.CreationTimestamp.Before(&pod.CreationTimestamp) {
				last[pod.placement()] = pod
			}
		}
	}
	var causes []cause.Cause
	for _, dead := range last {
		if !d.RolledOut && !d.isSuperseded(dead) {
			c := cause.New(v1alpha1.ReasonEvicted, "the kubelet ended or refused the last pod (%s); give it what it lacked", dead.Status.Reason)
			causes = append(causes, dead.attribute([]cause.Cause{c.With(d.quote(dead.Status.Message))})...)
		}
	}
	return causes
}

// isSuperseded reports whether a dead pod no longer matters: its successor is ready, or the pods that start now came much later.
func (d *diagnosis) isSuperseded(dead Pod) bool {
	died := dead.CreationTimestamp.Time
	for _, c := range dead.Status.Conditions {
		died = slices.MaxFunc([]time.Time{died, c.LastTransitionTime.Time}, time.Time.Compare)
	}
	successors := slices.DeleteFunc(slices.Clone(d.live), func(pod Pod) bool {
		return pod.placement() != dead.placement() || pod.Revision != dead.Revision || pod.CreationTimestamp.Before(&dead.CreationTimestamp)
	})
	if len(successors) == 0 {
		return d.elapsed(died, 2*time.Minute)
	}
	return !slices.ContainsFunc(successors, func(pod Pod) bool {
		return !podstate.Ready(pod.Pod) && pod.CreationTimestamp.Sub(died) < 2*time.Minute
	})
}

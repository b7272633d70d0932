package diagnose

import (
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// sandboxCauses covers a pod whose node fails to give it its volumes, devices or network. Only Events tell these apart.
func (d *Diagnosis) sandboxCauses(pod Pod) []cause.Cause {
	// Kubernetes 1.30 leaves a pod pending if the node cannot enforce its AppArmor profile. Later releases fail the pod.
	if slices.ContainsFunc(pod.containers(), func(c container) bool { return c.waiting().Reason == "Blocked" }) {
		return []cause.Cause{cause.New(v1alpha1.ReasonPodRejected,
			"the kubelet refuses to run the pod (%s); change the template, or the node", pod.Status.Reason).With(d.quote(pod.Status.Message))}
	}
	failure := pod.sandboxFailure()
	var c cause.Cause
	switch text := d.quote(failure.Message); {
	case failure.Reason == "":
		return nil
	case failure.Reason == podstate.FailedDevices:
		c = cause.New(v1alpha1.ReasonDeviceUnavailable,
			"the node could not prepare a device of the pod's resource claims; check the device's driver on that node").With(text)
	case failure.Reason == podstate.NetworkNotReady:
		c = cause.New(v1alpha1.ReasonNetworkProvisioning, "the node's network plugin is not ready; if that lasts, check the plugin").With(text)
	case failure.Reason == podstate.FailedSandbox && strings.Contains(text, "network-attachment-definition"):
		c = cause.New(v1alpha1.ReasonNetworkNotFound, "a network that the pod asks for does not exist; create it, or correct the name").With(text)
		if slices.ContainsFunc(d.Causes, func(listed cause.Cause) bool { return listed.Reason == c.Reason }) {
			return nil
		}
	case !slices.Contains(volumeFailures, failure.Reason):
		c = cause.New(v1alpha1.ReasonNetworkFailedToCreate, "the node could not create the pod's sandbox; check its network plugin and runtime").With(text)
	case d.repeatsMissingSource(pod, text):
		c = waitsForSource()
	case strings.Contains(text, "Multi-Attach") && len(d.oldPods(pod.placement())) > 0:
		c = cause.New(v1alpha1.ReasonVolumeUnavailable,
			"an old pod uses the volume, which can be attached to only one node; the strategy Recreate frees it first").With(text)
	default:
		c = cause.New(v1alpha1.ReasonVolumeUnavailable, "a volume could not be mounted; check it and its storage").With(text)
	}
	return []cause.Cause{c}
}

var (
	volumeFailures  = []string{podstate.FailedMount, podstate.FailedMap, podstate.FailedAttach}
	sandboxFailures = append([]string{
		podstate.FailedSandbox, podstate.FailedSandboxStatus, podstate.FailedCgroup, podstate.NetworkNotReady, podstate.FailedDevices,
	}, volumeFailures...)
)

// sandboxFailure returns the Event that tells why the pod has no sandbox now, or the zero value.
func (p Pod) sandboxFailure() podstate.PodEvent {
	sandbox, failure := podstate.Condition(p.Pod, corev1.PodReadyToStartContainers), p.latestEventOf(sandboxFailures...)
	// A pod loses its sandbox when its node restarts. Its containers then still show how they ended.
	lost := sandbox.Status == corev1.ConditionFalse && !failure.Time.Before(sandbox.LastTransitionTime.Time)
	pastSandbox := slices.ContainsFunc(p.containers(), func(c container) bool {
		return c.State.Running != nil || !lost && (c.State.Waiting == nil || c.State.Waiting.Message != "")
	})
	if sandbox.Status == corev1.ConditionTrue || pastSandbox || podstate.Ready(p.Pod) || !p.sandboxSeen().Before(failure.Time) {
		return podstate.PodEvent{}
	}
	return failure
}

// sandboxSeen returns when an Event last proved that the pod has a sandbox, or the zero time.
// Before Kubernetes 1.36, the status says that it has none until the first image is pulled and the first hook has ended.
func (p Pod) sandboxSeen() time.Time {
	return p.latestEventOf(podstate.Pulling, podstate.Pulled, podstate.Started).Time
}

var missingSource = regexp.MustCompile(
	`(?i)(secret|configmap|resourceclaimtemplate\.resource\.k8s\.io)s? "[^"]+" not found|non-existent (secret|config) key|couldn't find key`)

// repeatsMissingSource reports whether a message is about a missing Secret, ConfigMap or ResourceClaimTemplate.
// The check of the references reports those sooner and more precisely.
func (d *Diagnosis) repeatsMissingSource(pod Pod, text string) bool {
	return pod.Revision == d.LatestRevision && missingSource.MatchString(text)
}

// waitsForSource is dropped as a symptom while the object is still missing.
func waitsForSource() cause.Cause {
	return cause.New(v1alpha1.ReasonInstancesProvisioning, "the pod is starting; an object that it refers to was missing, and Kubernetes is about to try again")
}

package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// imageErrorReasons are the reasons of a container that waits for an image.
var imageErrorReasons = []string{
	"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed",
}

// imageUnavailable covers the container's own image and its image volumes. The kubelet gives both the same reasons.
func (d *Diagnosis) imageUnavailable(c container) *cause.Cause {
	waiting := c.waiting()
	if !slices.Contains(imageErrorReasons, waiting.Reason) {
		return nil
	}
	advice := "check its name and the pull secrets"
	if waiting.Reason == "SignatureValidationFailed" {
		advice = "the node's container runtime does not accept the image's signature"
	} else if len(d.AbsentPullSecrets) > 0 {
		advice = fmt.Sprintf("the likely cause is that the pull Secret %q does not exist", d.AbsentPullSecrets[0])
	}
	// The status alternates between the error and the back-off, while the Event stays the same.
	ownFailure := c.latestEvent(podstate.Failed, "")
	isOwn := namesImage(waiting.Message, c.spec.Image)
	suspects := []string{fmt.Sprintf("its image %q", c.spec.Image)}
	for _, volume := range c.imageVolumes() {
		image := volume.Image.Reference
		failure := c.pod.latestEvent(func(e podstate.PodEvent) bool {
			return e.Reason == podstate.Failed && e.Container == "" && namesImage(e.Image, image)
		})
		if namesImage(waiting.Message, image) || !isOwn && failure.Time.After(ownFailure.Time) {
			return new(cause.New(v1alpha1.ReasonImageUnavailable, "volume %q cannot get its image %q; %s", volume.Name, image, advice).
				With(d.quote(cmp.Or(failure.Message, waiting.Message))))
		}
		if !isOwn && ownFailure.Reason == "" {
			suspects = append(suspects, fmt.Sprintf("the image %q of volume %q", image, volume.Name))
		}
	}
	return new(cause.New(v1alpha1.ReasonImageUnavailable, "container %q cannot get %s; %s", c.Name, strings.Join(suspects, " or "), advice).
		With(d.quote(cmp.Or(ownFailure.Message, waiting.Message))))
}

// imageVolumes returns the image volumes that the container mounts.
func (c container) imageVolumes() []corev1.Volume {
	return slices.DeleteFunc(slices.Clone(c.pod.Spec.Volumes), func(v corev1.Volume) bool {
		return v.Image == nil || !slices.ContainsFunc(c.spec.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == v.Name })
	})
}

// namesImage reports whether a message names an image, perhaps with the default registry or tag added.
func namesImage(message, image string) bool {
	words := strings.FieldsFunc(message, func(r rune) bool { return strings.ContainsRune(`"\ `, r) })
	return slices.ContainsFunc(words, func(word string) bool {
		word = "/" + strings.TrimRight(word, ":,")
		return strings.HasSuffix(word, "/"+image) || strings.HasSuffix(word, "/"+image+":latest")
	})
}

// pullInProgress returns the Event of a pull that has not ended, or the zero value. The container is "" for an image volume.
func (p Pod) pullInProgress(container string) podstate.PodEvent {
	return p.latestEvent(func(pull podstate.PodEvent) bool {
		return pull.Reason == podstate.Pulling && pull.Container == container && !slices.ContainsFunc(p.Events, func(end podstate.PodEvent) bool {
			return end.Reason != podstate.Pulling && end.Container == container && end.Image == pull.Image && !end.Time.Before(pull.Time)
		})
	})
}

func pulling(pull podstate.PodEvent) cause.Cause {
	return cause.New(v1alpha1.ReasonInstancesProvisioning, "the node is pulling the image %q", pull.Image).With(runningSince(pull.Time))
}

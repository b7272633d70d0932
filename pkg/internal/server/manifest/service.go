package manifest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// FindPort returns the Service's port with the same number and protocol, or nil.
func FindPort(service *corev1.Service, like corev1.ServicePort) *corev1.ServicePort {
	if i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == like.Port && p.Protocol == like.Protocol }); i >= 0 {
		return &service.Spec.Ports[i]
	}
	return nil
}

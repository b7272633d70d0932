package podstate_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

func TestATargetIsTheFirstPortWithItsNameAndProtocol(t *testing.T) {
	pod := &corev1.PodSpec{Containers: []corev1.Container{
		{Ports: []corev1.ContainerPort{{ContainerPort: 7000}, {Name: "api", ContainerPort: 7001, Protocol: corev1.ProtocolUDP}}},
		{Ports: []corev1.ContainerPort{{Name: "api", ContainerPort: 7002}}},
		{Ports: []corev1.ContainerPort{{Name: "api", ContainerPort: 7003, Protocol: corev1.ProtocolTCP}}},
	}}
	for _, c := range []struct {
		target   string
		protocol corev1.Protocol
		want     int32
	}{
		{"api", corev1.ProtocolTCP, 7002},
		{"api", corev1.ProtocolUDP, 7001},
		{"api", corev1.ProtocolSCTP, 0},
		{"other", corev1.ProtocolTCP, 0},
		{"9000", corev1.ProtocolTCP, 9000},
	} {
		port := corev1.ServicePort{TargetPort: intstr.Parse(c.target), Protocol: c.protocol}
		assert.Equal(t, c.want, podstate.TargetNumber(port, pod), "%s over %s", c.target, c.protocol)
	}
}

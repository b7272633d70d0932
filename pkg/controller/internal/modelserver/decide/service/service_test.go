package service

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestAServicesPortIsRenamedOnlyIfItMustBe(t *testing.T) {
	service := func(ports string) *corev1.Service { return kube.Parse[corev1.Service](t, "spec: {ports: ["+ports+"]}") }
	chosen := []v1alpha1.ServicePort{{Name: "chosen"}}
	for _, c := range []struct{ live, wanted, want string }{
		{"{name: web, port: 80}", "{port: 80}", "{name: web, port: 80}"},
		{"{port: 80}", "{name: http, port: 80}", "{port: 80}"},
		{"{name: web, port: 80}", "{name: chosen, port: 80}", "{name: chosen, port: 80}"},
		{"{name: web, port: 80}", "{name: http, port: 81}", "{name: http, port: 81}"},
		{"{port: 80}", "{name: a, port: 80}, {name: b, port: 81}", "{name: a, port: 80}, {name: b, port: 81}"},
		{"{name: b, port: 80}", "{name: a, port: 80}, {name: b, port: 81}", "{name: a, port: 80}, {name: b, port: 81}"},
	} {
		assert.Equal(t, service(c.want), keepPortNames(service(c.live), service(c.wanted), chosen), c)
	}
}

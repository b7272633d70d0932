package refdata

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const networksAnnotation = "k8s.v1.cni.cncf.io/networks"

// OfTemplate is [Of], and the networks that the template asks Multus for. One in
// another namespace is not the tenant's to ask about, and is left to the kubelet.
func OfTemplate(template *corev1.PodTemplateSpec) []Ref {
	r := refs(Of(&template.Spec))
	text := strings.TrimSpace(template.Annotations[networksAnnotation])
	var networks []struct{ Name, Namespace string }
	if strings.HasPrefix(text, "[") {
		_ = json.Unmarshal([]byte(text), &networks) // Multus reports what is malformed.
	} else {
		for item := range strings.SplitSeq(text, ",") {
			if name, _, _ := strings.Cut(strings.TrimSpace(item), "@"); !strings.Contains(name, "/") {
				networks = append(networks, struct{ Name, Namespace string }{Name: name})
			}
		}
	}
	for _, network := range networks {
		if network.Namespace == "" {
			r.add(Network, &network.Name, nil, "annotation "+networksAnnotation)
		}
	}
	return r
}

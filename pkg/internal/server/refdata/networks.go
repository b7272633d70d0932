package refdata

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const networksAnnotation = "k8s.v1.cni.cncf.io/networks"

// OfTemplate returns the references of [Of], and the networks that the template asks Multus for.
// Networks in other namespaces are left out, since a tenant has no right to know whether they exist.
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

package render

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

type sizes map[corev1.ResourceName]struct{ request, limit, guaranteed resource.Quantity }

// agentSizes has the agent's default request, the limit that it gets if the
// server has one, and the single figure that serves as both in a Guaranteed pod.
var agentSizes = sizes{
	corev1.ResourceCPU:    {resource.MustParse("10m"), resource.MustParse("2"), resource.MustParse("500m")},
	corev1.ResourceMemory: {resource.MustParse("32Mi"), resource.MustParse("256Mi"), resource.MustParse("128Mi")},
}

// The bounds of the agent's memory limit, and the most that it requests of the CPU, in a pod with a proxy. proxyMemory allows for 1,024 connections.
var (
	leastProxyMemory = resource.MustParse("128Mi")
	proxyMemory      = resource.MustParse("512Mi")
	proxyCPU         = resource.MustParse("250m")
)

// proxyCPUShare is how many times more CPU the pod's containers request than the agent does.
const proxyCPUShare = 5

func (r *renderer) agentSizes() sizes {
	if !r.switches.Proxy {
		return agentSizes
	}
	// A LimitRange that admits the server's limit then admits the agent's too.
	s := agentSizes.withMemoryLimit(clampQuantity(*r.main.Resources.Limits.Memory(), leastProxyMemory, proxyMemory))
	// While the cores are busy, each container gets time in proportion to its request.
	cpu := s[corev1.ResourceCPU]
	share := resource.NewMilliQuantity(requestedMilliCPU(r.template.Spec.Containers)/proxyCPUShare, resource.DecimalSI)
	cpu.request = clampQuantity(*share, cpu.request, proxyCPU)
	s[corev1.ResourceCPU] = cpu
	return s
}

func requestedMilliCPU(containers []corev1.Container) (sum int64) {
	for _, c := range containers {
		request, hasRequest := c.Resources.Requests[corev1.ResourceCPU]
		if !hasRequest {
			request = c.Resources.Limits[corev1.ResourceCPU] // As the API server defaults it.
		}
		sum += request.MilliValue()
	}
	return sum
}

func (s sizes) withMemoryLimit(limit resource.Quantity) sizes {
	s, memory := maps.Clone(s), s[corev1.ResourceMemory]
	memory.limit, memory.guaranteed = limit, limit
	s[corev1.ResourceMemory] = memory
	return s
}

// agentResources gives the agent a limit only where the server has one, as a
// quota may demand it there, and keeps a Guaranteed pod Guaranteed.
func agentResources(pod *corev1.PodSpec, main *corev1.Container, override corev1.ResourceRequirements, defaults sizes) corev1.ResourceRequirements {
	out := *override.DeepCopy()
	if pod.Resources != nil {
		return out // The pod has one budget, and a request of ours might not fit in it.
	}
	guaranteed := !slices.ContainsFunc(slices.Concat(pod.InitContainers, pod.Containers), isNotGuaranteed)
	for name, size := range defaults {
		request, hasRequest := out.Requests[name]
		limit, hasLimit := out.Limits[name]
		ceiling, limited := main.Resources.Limits[name]
		if name == corev1.ResourceCPU && limited {
			size.limit, size.guaranteed = minQuantity(size.limit, ceiling), minQuantity(size.guaranteed, ceiling)
		}
		switch {
		case hasRequest && hasLimit:
		case guaranteed && hasLimit:
			request = limit
		case guaranteed && hasRequest:
			limit = request
		case guaranteed:
			request, limit = size.guaranteed, size.guaranteed
		case hasLimit:
			request = minQuantity(size.request, limit)
		case hasRequest:
			limit = slices.MaxFunc([]resource.Quantity{size.limit, request}, compareQuantities)
		default:
			request, limit = minQuantity(size.request, size.limit), size.limit
		}
		setQuantity(&out.Requests, name, request)
		if limited || hasLimit {
			setQuantity(&out.Limits, name, limit)
		}
	}
	return out
}

func isNotGuaranteed(c corev1.Container) bool {
	for name := range agentSizes {
		limit := c.Resources.Limits[name]
		request, hasRequest := c.Resources.Requests[name] // If absent, it defaults to the limit.
		if limit.IsZero() || hasRequest && !request.Equal(limit) {
			return true
		}
	}
	return false
}

func compareQuantities(a, b resource.Quantity) int { return a.Cmp(b) }

func minQuantity(quantities ...resource.Quantity) resource.Quantity {
	return slices.MinFunc(quantities, compareQuantities)
}

func clampQuantity(quantity, least, most resource.Quantity) resource.Quantity {
	return slices.MaxFunc([]resource.Quantity{least, minQuantity(most, quantity)}, compareQuantities)
}

func setQuantity(list *corev1.ResourceList, name corev1.ResourceName, quantity resource.Quantity) {
	if *list == nil {
		*list = corev1.ResourceList{}
	}
	(*list)[name] = quantity
}

// agentSecurity meets the restricted Pod Security level, and makes the agent
// the server's user so that it can read what the server can.
func agentSecurity(pod *corev1.PodSpec, main *corev1.Container, override *corev1.SecurityContext) *corev1.SecurityContext {
	ofPod := cmp.Or(pod.SecurityContext, &corev1.PodSecurityContext{})
	ofServer := cmp.Or(main.SecurityContext, &corev1.SecurityContext{}).DeepCopy()
	out := &corev1.SecurityContext{
		RunAsUser: ofServer.RunAsUser, RunAsGroup: ofServer.RunAsGroup, SELinuxOptions: ofServer.SELinuxOptions,
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
	if ofPod.SeccompProfile == nil {
		out.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	}
	if override != nil {
		// Decoding into a value sets only the fields that are present. Neither call can fail for this type.
		data, _ := json.Marshal(override)
		_ = json.Unmarshal(data, out)
	}
	user := cmp.Or(out.RunAsUser, ofPod.RunAsUser)
	out.RunAsNonRoot = cmp.Or(out.RunAsNonRoot, new(user == nil || *user != 0))
	return out
}

// Package roster lists the pods that pass requests to each other. The pods spread a new roster among themselves,
// so it is written only to a new pod and to two others, however many there are.
package roster

import (
	"cmp"
	"encoding/json"
	"net"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
)

// carriers is how many pods get each new roster. If one is cut off, the other spreads it.
const carriers = 2

// Input is what the rosters depend on.
type Input struct {
	// Pods run the server, as stable pods or as a canary. Agents are by pod, and include those that are stopping.
	Pods   []corev1.Pod
	Agents map[types.UID]agentapi.Report
	// Objects were applied for the stable pods.
	Objects manifest.Set
	Now     time.Time
}

type member struct {
	agentapi.Member
	pod *corev1.Pod
	// has is the roster in the pod's settings.
	has agentapi.Roster
}

// AddTo completes the planned settings of the pods that have peers.
func AddTo(settings map[types.UID]agentapi.Settings, in Input) {
	if len(in.Pods) < 2 || in.Objects.HasClientAffinity() {
		return
	}
	for _, role := range []string{v1alpha1.RoleStable, v1alpha1.RoleCanary} {
		members := membersOf(role, in)
		if len(members) < 2 {
			continue
		}
		latest := next(members, in.Now)
		for i, m := range members {
			// A pod that does not know the coordinator could not get the roster from it.
			if i < carriers || !m.has.Has(m.Key) || !m.has.Has(members[0].Key) {
				m.has = latest
			}
			if planned, isPlanned := settings[m.pod.UID]; isPlanned {
				planned.Roster, planned.Probes = m.has, probesOf(m.pod)
				settings[m.pod.UID] = planned
			}
		}
	}
}

// membersOf returns the ready pods, the oldest first, since a scale-down stops those last. After them come the pods that are
// about to be ready, and those that were: they stay members so that they can pass on the requests that they still have.
func membersOf(role string, in Input) []member {
	var ready, unready []member
	for i := range in.Pods {
		pod := &in.Pods[i]
		if manifest.Role(pod) != role || !podstate.MayRun(pod, in.Now) {
			continue
		}
		var stored agentapi.Settings
		_ = json.Unmarshal([]byte(pod.Annotations[v1alpha1.AnnotationProxySettings]), &stored) // Malformed settings are written anew.
		m, verdict := member{pod: pod, has: stored.Roster}, in.Agents[pod.UID].Verdict
		if proxy := podstate.AgentConfig(&pod.Spec).Proxy; proxy != nil {
			m.Address = net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(proxy.Port)))
		}
		if verdict != nil {
			m.Key = verdict.PeerKey
		} else if own := slices.IndexFunc(m.has.Members, func(listed agentapi.Member) bool { return listed.Address == m.Address }); own >= 0 {
			m.Key = m.has.Members[own].Key
		}
		revoked := verdict != nil && !verdict.Ready
		m.Unready, m.AwaitsProbes = revoked || !podstate.Ready(pod), !revoked && awaitsProbes(pod)
		switch {
		case len(m.Key) != agentapi.PeerKeyLength:
		case !m.Unready:
			ready = append(ready, m)
		case m.AwaitsProbes, m.has.Has(m.Key):
			unready = append(unready, m)
		}
	}
	for _, members := range [][]member{ready, unready} {
		slices.SortFunc(members, func(a, b member) int {
			return cmp.Or(a.pod.CreationTimestamp.Compare(b.pod.CreationTimestamp.Time), cmp.Compare(a.pod.Name, b.pod.Name))
		})
	}
	all := append(ready, unready...) //nolint:gocritic // ready is not used again.
	return all[:min(len(all), agentapi.MaxMembers)]
}

// next returns the newest roster that any pod has, if it is still right. The version of
// a new one is at least the time, since the pods that had the newest may have gone.
func next(members []member, now time.Time) agentapi.Roster {
	var listed []agentapi.Member
	for _, m := range members {
		listed = append(listed, m.Member)
	}
	newest := slices.MaxFunc(members, func(a, b member) int { return cmp.Compare(a.has.Version, b.has.Version) }).has
	if slices.Equal(newest.Members, listed) {
		return newest
	}
	return agentapi.Roster{Version: max(now.UnixMilli(), newest.Version+1), Members: listed}
}

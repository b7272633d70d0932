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
		newest := slices.MaxFunc(members, func(a, b member) int { return cmp.Compare(a.has.Version, b.has.Version) }).has
		members = inOrder(members, newest)
		latest := next(members, newest, in.Now)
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

// membersOf returns the pods that are ready or about to be. Those that were ready stay members, so that they can pass on the requests that they still have.
func membersOf(role string, in Input) (members []member) {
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
		if len(m.Key) == agentapi.PeerKeyLength && (!m.isLeaving() || m.has.Has(m.Key)) {
			members = append(members, m)
		}
	}
	return members
}

func (m member) isLeaving() bool { return m.Unready && !m.AwaitsProbes }

// inOrder keeps the order of the newest roster, since a new coordinator knows no prompts. Leaving pods go to
// the end. New ones are added with the oldest first, since a scale-down stops those last.
func inOrder(members []member, newest agentapi.Roster) []member {
	before := map[string]int{}
	for i, m := range newest.Members {
		before[m.Key] = i - len(newest.Members)
	}
	rank := func(m member) int {
		if m.isLeaving() {
			return 1
		}
		return before[m.Key]
	}
	slices.SortFunc(members, func(a, b member) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.pod.CreationTimestamp.Compare(b.pod.CreationTimestamp.Time), cmp.Compare(a.pod.Name, b.pod.Name))
	})
	return members[:min(len(members), agentapi.MaxMembers)]
}

// next returns the newest roster that any pod has, if it is still right. The version of
// a new one is at least the time, since the pods that had the newest may have gone.
func next(members []member, newest agentapi.Roster, now time.Time) agentapi.Roster {
	var listed []agentapi.Member
	for _, m := range members {
		listed = append(listed, m.Member)
	}
	if slices.Equal(newest.Members, listed) {
		return newest
	}
	return agentapi.Roster{Version: max(now.UnixMilli(), newest.Version+1), Members: listed}
}

package peers

import (
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// sessionSlots is the size of the table that maps sessions to pods.
const sessionSlots = 1 << 14

type member struct {
	agentapi.Member
	// seed stands for the key in hashes.
	seed uint64
	// hasBeenReady is true if this roster or an earlier one has it as ready.
	hasBeenReady bool
	// dialFailed is in nanoseconds since 1970.
	dialFailed atomic.Int64
}

// roster is an [agentapi.Roster] with what is looked up in it.
type roster struct {
	agentapi.Roster
	byKey map[string]*member
	ready []*member
	// owners has the member for each slot.
	owners func() []*member
}

func newRoster(listed agentapi.Roster) *roster {
	r := &roster{Roster: listed, byKey: map[string]*member{}}
	for _, m := range listed.Members {
		r.byKey[m.Key] = &member{Member: m, seed: xxhash.Sum64String(m.Key)}
		if !m.Unready {
			r.ready = append(r.ready, r.byKey[m.Key])
		}
	}
	r.owners = sync.OnceValue(func() (owners []*member) {
		for slot := range uint64(sessionSlots) {
			owners = append(owners, r.ownerOf(slot, ""))
		}
		return owners
	})
	return r
}

// followUp carries over which members have been ready, and reports whether one more is ready for the first time.
func (r *roster) followUp(before *roster) (grew bool) {
	for key, m := range r.byKey {
		was := before.byKey[key] != nil && before.byKey[key].hasBeenReady
		m.hasBeenReady, grew = was || !m.Unready, grew || !was && !m.Unready
	}
	return grew && len(r.ready) > max(len(before.ready), 1)
}

// ownerOf uses rendezvous hashing: every pod gets the same answer, and a pod that comes or goes moves only its own share of the slots.
func (r *roster) ownerOf(slot uint64, except string) (owner *member) {
	var highest uint64
	for _, m := range r.ready {
		score := (m.seed ^ slot*0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9
		score = (score ^ score>>31) * 0x94d049bb133111eb
		if m.Key != except && score >= highest {
			owner, highest = m, score
		}
	}
	return owner
}

// Owner returns the key of the pod for a session. failed is a pod that could not take it, or empty.
func (g *Group) Owner(session, failed string) string {
	r, slot := g.roster.Load(), xxhash.Sum64String(session)%sessionSlots
	owner := r.owners()[slot]
	if failed != "" {
		owner = r.ownerOf(slot, failed)
	}
	if owner == nil {
		return g.Key()
	}
	return owner.Key
}

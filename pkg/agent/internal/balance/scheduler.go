// Package balance chooses the pod that will answer a request soonest. It is pure: it has no network, and takes the time as a value.
package balance

import (
	"container/heap"
	"slices"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/prompt"
)

const (
	// ticketTime is how long a request may take to reach the pod that it was given to. Until it has, it counts as that pod's load.
	ticketTime = 2 * time.Second
	// BenchTime is how long a pod gets no requests after another could not reach it.
	BenchTime = 2 * time.Second
)

// Report is what a pod says of itself.
type Report struct {
	State
	// Arrived are the tickets of requests that Load now includes, or that will not come.
	Arrived []uint64
	Timings []Timing
}

// State is a pod's load.
type State struct {
	// Load counts the requests that the pod's server has or is about to get. Streaming are those of them that are past their first token.
	Load, Streaming int
	// Limit is the most load that the pod takes, or 0.
	Limit int
	// Available is false if the pod is to get no requests.
	Available bool
	// Failing is true if it is to get them only while every pod is failing. One bad request can make them all look so.
	Failing bool
}

// Ask is a request that looks for a pod.
type Ask struct {
	// ID is unique among the asks of one pod.
	ID     uint64
	Blocks []prompt.Block
	// Failed is a pod that could not take this request, or empty.
	Failed string
	// Taken is true if the asking pod has given the request to its own server, and wants no [Grant].
	Taken bool
}

// Grant gives the request of an [Ask] to a pod.
type Grant struct {
	Asker string
	ID    uint64
	Pod   string
	Why   Reason
	Ticket
}

// Ticket travels with a request, and returns in a [Report].
type Ticket struct {
	Number uint64
	// Uncached is how many bytes of the prompt the pod is thought to lack.
	Uncached int32
	// Prompt is the hash of the whole prompt, or 0.
	Prompt uint64
}

// Reason says why a pod was chosen.
type Reason uint8

// The values of Reason.
const (
	ByLoad Reason = iota
	// ByPrompt is a pod that has more of the prompt than the least busy one.
	ByPrompt
)

type pod struct {
	name string
	State
	// listed is false while the controller says that the pod is not ready. It may then serve only its own requests.
	listed       bool
	benchedUntil time.Time
	granted      int
	// lastTurn is the number of the latest request that the pod was given.
	lastTurn uint64
	// place is the pod's index among the open pods, or -1.
	place int
}

func (p *pod) load() int    { return p.Load + p.granted }
func (p *pod) isFull() bool { return p.Limit > 0 && p.load() >= p.Limit }

// grant is a request on its way to a pod.
type grant struct {
	ticket uint64
	// to is nil once the request has arrived.
	to      *pod
	expires time.Time
}

type waiting struct {
	Ask
	asker *pod
}

// Scheduler knows the load of a server's pods and the prompts that each has seen. The work for a request does not depend on the number
// of pods, except for a heap's logarithm. It is not safe for concurrent use.
type Scheduler struct {
	pods map[string]*pod
	// open are the pods that take requests, the least busy first.
	open   openPods
	index  index
	speeds speeds
	// queue has the requests for which no pod has room.
	queue []waiting
	// grants are in the order of their tickets, and benched in the order in which the pods return.
	grants  []grant
	benched []*pod
	turns   uint64
}

// NewScheduler returns one with no pod. Its tickets follow the given number, so that a pod's late report to another scheduler matches none.
func NewScheduler(firstTicket uint64) *Scheduler {
	return &Scheduler{pods: map[string]*pod{}, turns: firstTicket}
}

// Join adds a pod, or changes whether it is listed. It gets requests once it has reported.
func (s *Scheduler) Join(name string, listed bool) {
	if s.pods[name] == nil {
		s.pods[name] = &pod{name: name, place: -1}
	}
	s.pods[name].listed = listed
	s.update(s.pods[name])
}

// Leave withdraws a pod's waiting requests, and gives it no more. What it has cached stays known in case it joins again.
func (s *Scheduler) Leave(name string) {
	if p := s.pods[name]; p != nil {
		p.State = State{}
		s.update(p)
		s.queue = slices.DeleteFunc(s.queue, func(w waiting) bool { return w.asker == p })
	}
}

// Forget drops the pods that will not join again.
func (s *Scheduler) Forget(isGone func(name string) bool) {
	for name := range s.pods {
		if isGone(name) {
			s.Leave(name)
			delete(s.pods, name)
		}
	}
}

// Report takes in the report of a pod that has joined.
func (s *Scheduler) Report(name string, r Report) {
	p := s.pods[name]
	p.State = r.State
	s.update(p)
	for _, ticket := range r.Arrived {
		if i, found := slices.BinarySearchFunc(s.grants, ticket, func(g grant, ticket uint64) int { return int(int64(g.ticket - ticket)) }); found { //nolint:gosec // The difference is signed.
			s.endGrant(&s.grants[i])
		}
	}
	s.speeds.learn(r)
}

// Ask adds a request of a pod that has joined. [Scheduler.Grants] has the answer, now or once a pod has room.
func (s *Scheduler) Ask(name string, ask Ask, now time.Time) {
	if failed := s.pods[ask.Failed]; failed != nil && failed.benchedUntil.IsZero() {
		failed.benchedUntil, s.benched = now.Add(BenchTime), append(s.benched, failed)
		s.update(failed)
	}
	if ask.Taken {
		s.index.add(ask.Blocks, s.pods[name])
		return
	}
	s.queue = append(s.queue, waiting{ask, s.pods[name]})
}

// Cancel withdraws a request that waits.
func (s *Scheduler) Cancel(name string, id uint64) {
	s.queue = slices.DeleteFunc(s.queue, func(w waiting) bool { return w.ID == id && w.asker.name == name })
}

// Waiting returns how many requests wait for a pod with room.
func (s *Scheduler) Waiting() int { return len(s.queue) }

// Grants gives waiting requests to pods, in the order of their asks, for as long as a pod has room.
func (s *Scheduler) Grants(now time.Time) (grants []Grant) {
	s.expire(now)
	for len(s.queue) > 0 {
		w := s.queue[0]
		chosen, found := s.choose(w)
		if !found {
			break
		}
		s.queue[0], s.queue = waiting{}, s.queue[1:]
		s.turns++
		chosen.pod.granted++
		chosen.pod.lastTurn = s.turns
		s.update(chosen.pod)
		s.index.add(w.Blocks, chosen.pod)
		s.grants = append(s.grants, grant{s.turns, chosen.pod, now.Add(ticketTime)})
		grants = append(grants, Grant{Asker: w.asker.name, ID: w.ID, Pod: chosen.pod.name, Why: chosen.why, Ticket: Ticket{s.turns, chosen.uncached, prompt.Hash(w.Blocks)}})
	}
	return grants
}

func (s *Scheduler) expire(now time.Time) {
	for len(s.grants) > 0 && (s.grants[0].to == nil || !now.Before(s.grants[0].expires)) {
		s.endGrant(&s.grants[0])
		s.grants = s.grants[1:]
	}
	for len(s.benched) > 0 && !now.Before(s.benched[0].benchedUntil) {
		s.benched[0].benchedUntil = time.Time{}
		s.update(s.benched[0])
		s.benched = s.benched[1:]
	}
}

func (s *Scheduler) endGrant(g *grant) {
	if p := g.to; p != nil {
		g.to = nil
		p.granted--
		s.update(p)
	}
}

// update gives a pod its place among the open ones after any change.
func (s *Scheduler) update(p *pod) {
	switch open := p.Available && p.listed && p.benchedUntil.IsZero(); {
	case open && p.place < 0:
		heap.Push(&s.open, p)
	case open:
		heap.Fix(&s.open, p.place)
	case p.place >= 0:
		heap.Remove(&s.open, p.place)
	}
}

package balance

import (
	"github.com/modelkeel/modelkeel/pkg/agent/internal/prompt"
)

// A pod is clearly busier than the least busy one if it has more requests by over busierBy, and by over a busierShare of that pod's.
// A server that batches its requests never queues them, and only gets slower, so its times to the first token do not show this.
const (
	busierBy    = 3
	busierShare = 4
)

type choice struct {
	pod      *pod
	why      Reason
	uncached int32
}

// choose returns the pod that is expected to give the first token soonest, among the least busy one and those that have a part of the prompt.
// It finds none if all are full. If no pod takes requests at all, the request stays.
func (s *Scheduler) choose(w waiting) (_ choice, found bool) {
	length := prompt.Bytes(w.Blocks)
	if len(s.open) == 0 {
		return choice{w.asker, ByLoad, length}, true
	}
	known := s.index.lookUp(w.Blocks)
	least := s.leastBusy(w, length)
	if least.isFull() {
		return choice{}, false
	}
	best := choice{least, ByLoad, length - known.cachedBy(least)}
	soonest := s.speeds.firstToken(least.load(), best.uncached)
	for _, holder := range known.holders {
		p, uncached := holder.pod, length-holder.bytes
		clearlyBusier := p.load()-least.load() > max(busierBy, least.load()/busierShare)
		if !w.mayGoTo(p, least) || clearlyBusier {
			continue
		}
		if wait := s.speeds.firstToken(p.load(), uncached); wait < soonest {
			best, soonest = choice{p, ByPrompt, uncached}, wait
		}
	}
	return best, true
}

// mayGoTo reports whether a pod can take the request, given the first of the open pods or one like it.
func (w waiting) mayGoTo(p, least *pod) bool {
	isOpen := p.place >= 0 || p == w.asker && p.Available && p.name != w.Failed
	return isOpen && !p.isFull() && (!p.Failing || least.Failing)
}

// leastBusy prefers the asking pod among equals, which saves a hop. But longer prompts go to the pods in turn. Otherwise
// one gateway connection would fill one pod's cache, and the others would meet a common prompt only in the next burst.
func (s *Scheduler) leastBusy(w waiting, length int32) *pod {
	least, asker := s.open[0], w.asker
	if w.mayGoTo(asker, least) && (least.isFull() || asker.load() < least.load() || asker.load() == least.load() && length <= shortPrompt) {
		return asker
	}
	return least
}

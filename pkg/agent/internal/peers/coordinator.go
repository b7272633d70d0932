package peers

import (
	"crypto/tls"
	"encoding/gob"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/balance"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

const (
	// outboxSize is how many messages a member may be behind before its link is ended.
	outboxSize = 1024
	// reviewPeriod is how often the coordinator looks for room that no report announces, while requests wait.
	reviewPeriod = 250 * time.Millisecond
)

// fromMember is a message to the coordinator.
type fromMember struct {
	Report  balance.Report
	Asks    []balance.Ask
	Cancels []uint64
	// Question is set if the member waits for a message with that Answer.
	Question uint64
	Roster   *agentapi.Roster
}

// toMember is a message of the coordinator.
type toMember struct {
	Grants []balance.Grant
	Answer uint64
	// Size is how many pods are linked to the coordinator, or 0 if that has not changed.
	Size   int
	Roster *agentapi.Roster
}

// session is the coordinator's side of a link. Neither function blocks.
type session struct {
	key     string
	deliver func(*toMember)
	end     func()
}

// coordinator runs the scheduler for the pods that are linked to it. Every pod has one, and most have no link.
type coordinator struct {
	group *Group

	mu        sync.Mutex
	scheduler *balance.Scheduler
	sessions  map[string]*session
	reviewing bool
}

func newCoordinator(g *Group) *coordinator {
	return &coordinator{group: g, scheduler: balance.NewScheduler(rand.Uint64() >> 1), sessions: map[string]*session{}} //nolint:gosec // It protects no secret.
}

// serve returns when the link of a peer has ended.
func (c *coordinator) serve(conn *tls.Conn) {
	outbox := make(chan *toMember, outboxSize)
	s := &session{key: keyOfPeer(conn.ConnectionState()), end: func() { _ = conn.NetConn().Close() }}
	s.deliver = func(m *toMember) {
		select {
		case outbox <- m:
		default:
			s.end()
		}
	}
	go func() {
		encoder := gob.NewEncoder(conn)
		for m := range outbox {
			_ = encoder.Encode(m) // If the link is broken, reading fails too.
		}
	}()
	c.join(s)
	defer close(outbox)
	defer c.leave(s)
	for decoder := gob.NewDecoder(conn); ; {
		var m fromMember
		if decoder.Decode(&m) != nil {
			return
		}
		if m.Roster != nil {
			c.group.adopt(*m.Roster)
		}
		c.handle(s, &m)
	}
}

func (c *coordinator) join(s *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if earlier := c.sessions[s.key]; earlier != nil {
		earlier.end()
		c.scheduler.Leave(s.key)
	}
	c.sessions[s.key] = s
	c.introduce(s, c.group.roster.Load())
	c.announceSize()
}

// introduce gives a session the roster, and tells the scheduler what that says of the session's pod.
func (c *coordinator) introduce(s *session, r *roster) {
	listed := r.byKey[s.key]
	c.scheduler.Join(s.key, listed == nil || !listed.Unready || listed.AwaitsProbes)
	if s.key != c.group.Key() {
		s.deliver(&toMember{Roster: &r.Roster})
	}
}

func (c *coordinator) leave(s *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sessions[s.key] == s {
		delete(c.sessions, s.key)
		c.scheduler.Leave(s.key)
		c.announceSize()
		c.dispatch(nil, 0)
	}
}

func (c *coordinator) announceSize() {
	for _, s := range c.sessions {
		s.deliver(&toMember{Size: len(c.sessions)})
	}
}

// refresh is called when the roster has changed, or the pod's port has closed. The members must then find a coordinator that all can reach.
func (c *coordinator) refresh() {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.group.roster.Load()
	isGone := func(key string) bool { return key != c.group.Key() && r.byKey[key] == nil }
	for key, s := range c.sessions {
		if isGone(key) || key != c.group.Key() && !c.group.open.Load() {
			s.end()
		} else {
			c.introduce(s, r)
		}
	}
	c.scheduler.Forget(func(key string) bool { return isGone(key) && c.sessions[key] == nil })
	c.dispatch(nil, 0)
}

func (c *coordinator) handle(s *session, m *fromMember) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sessions[s.key] != s {
		return
	}
	c.scheduler.Report(s.key, m.Report)
	for _, ask := range m.Asks {
		c.scheduler.Ask(s.key, ask, time.Now())
	}
	for _, id := range m.Cancels {
		c.scheduler.Cancel(s.key, id)
	}
	c.dispatch(s, m.Question)
}

// dispatch sends out the grants that can be made now. If a session has a question, it gets an answer even without a grant.
func (c *coordinator) dispatch(asking *session, question uint64) {
	answer := &toMember{Answer: question}
	for _, grant := range c.scheduler.Grants(time.Now()) {
		if s := c.sessions[grant.Asker]; s == asking && question != 0 {
			answer.Grants = append(answer.Grants, grant)
		} else {
			s.deliver(&toMember{Grants: []balance.Grant{grant}})
		}
	}
	if question != 0 {
		asking.deliver(answer)
	}
	if c.scheduler.Waiting() > 0 && !c.reviewing {
		c.reviewing = true
		time.AfterFunc(reviewPeriod, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.reviewing = false
			c.dispatch(nil, 0)
		})
	}
}

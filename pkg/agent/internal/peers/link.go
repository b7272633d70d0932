package peers

import (
	"context"
	"crypto/tls"
	"encoding/gob"
	"errors"
	"sync"
	"time"
)

// answerTimeout is how long a request waits for a coordinator that says nothing. The link then ends, and the pod decides alone until it has another.
const answerTimeout = 250 * time.Millisecond

// link is a member's side of its connection to a coordinator.
type link struct {
	// coordinator is that pod's key.
	coordinator string
	// send is not called concurrently.
	send func(*fromMember)
	end  func()
}

// linkToSelf makes the pod a member of its own coordinator.
func (g *Group) linkToSelf() *link {
	l, s := &link{coordinator: g.Key()}, &session{key: g.Key(), end: func() {}}
	s.deliver = func(m *toMember) { g.receive(l, m) }
	join := sync.OnceFunc(func() { g.coordinator.join(s) }) // Not before the link is the pod's, or it would miss the group's size.
	l.send = func(m *fromMember) {
		join()
		g.coordinator.handle(s, m)
	}
	l.end = func() { g.coordinator.leave(s) }
	return l
}

// errNotAdmitted means that a peer was reached, and does not know this pod yet.
var errNotAdmitted = errors.New("the coordinator has not admitted the pod")

// remoteLink watches that each question is answered in time.
type remoteLink struct {
	conn    *tls.Conn
	encoder *gob.Encoder
	decoder *gob.Decoder

	mu              sync.Mutex
	asked, answered uint64
}

// linkTo returns a link that a peer has admitted, and a function that receives its messages until it ends.
func (g *Group) linkTo(ctx context.Context, peer *member) (_ *link, receive func(), _ error) {
	conn, err := g.connect(ctx, peer, greetingLink)
	if err != nil {
		return nil, nil, err
	}
	r := &remoteLink{conn: conn, encoder: gob.NewEncoder(conn), decoder: gob.NewDecoder(conn)}
	l := &link{coordinator: peer.Key, send: r.send, end: r.end}
	_ = conn.SetReadDeadline(time.Now().Add(connectTimeout)) // If the connection is closed, the read says so.
	first := r.next()
	if first == nil {
		return nil, nil, errNotAdmitted
	}
	return l, func() {
		for m := first; m != nil; m = r.next() {
			if m.Roster != nil {
				g.adopt(*m.Roster)
			}
			g.receive(l, m)
		}
	}, nil
}

func (r *remoteLink) end() { _ = r.conn.NetConn().Close() }

func (r *remoteLink) send(m *fromMember) {
	deadline := time.Now().Add(answerTimeout)
	if m.Question != 0 {
		r.mu.Lock()
		if r.asked == r.answered {
			_ = r.conn.SetReadDeadline(deadline)
		}
		r.asked = m.Question
		r.mu.Unlock()
	}
	if r.conn.SetWriteDeadline(deadline) != nil || r.encoder.Encode(m) != nil {
		r.end()
	}
}

// next returns nil once the link has ended.
func (r *remoteLink) next() *toMember {
	var m toMember
	if r.decoder.Decode(&m) != nil {
		r.end()
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answered = max(r.answered, m.Answer)
	var deadline time.Time
	if r.answered < r.asked {
		deadline = time.Now().Add(answerTimeout)
	}
	_ = r.conn.SetReadDeadline(deadline)
	return &m
}

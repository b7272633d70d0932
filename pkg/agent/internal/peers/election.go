package peers

import (
	"context"
	"errors"
	"time"
)

// A pod that lacks the best coordinator tries again after a tenth of the time since the last change, within these bounds.
const (
	minRetry = 50 * time.Millisecond
	maxRetry = 5 * time.Second
)

// keepLinked links the pod to the first member of the roster that it can reach, until ctx ends. All pods so agree on a coordinator without a vote.
// If they disagree, each part balances among itself, and no request is harmed.
func (g *Group) keepLinked(ctx context.Context) {
	for changedAt := time.Now(); ctx.Err() == nil; {
		var retry <-chan time.Time
		if best := g.elect(ctx); !best {
			retry = time.After(min(max(time.Since(changedAt)/10, minRetry), maxRetry))
		}
		select {
		case <-g.changed:
			changedAt = time.Now()
		case <-retry:
		case <-ctx.Done():
		}
	}
}

// elect reports whether no better coordinator is left to try.
func (g *Group) elect(ctx context.Context) (best bool) {
	r := g.roster.Load()
	if r.byKey[g.Key()] == nil {
		g.useSelf()
		return true
	}
	best = true
	for _, candidate := range r.Members {
		switch isSelf := candidate.Key == g.Key(); {
		case g.roster.Load() != r:
			return false
		case isSelf && !g.open.Load(): // Nobody could reach it.
			continue
		case isSelf:
			g.useSelf()
			return best
		case candidate.Key == g.link.Load().coordinator:
			return best
		}
		l, receive, err := g.linkTo(ctx, r.byKey[candidate.Key])
		if errors.Is(err, errNotAdmitted) {
			return false
		}
		if err == nil {
			g.use(l, nil)
			go func() {
				receive()
				g.use(g.linkToSelf(), l)
				g.signalChange()
			}()
			return best
		}
		best = false
	}
	return best
}

func (g *Group) useSelf() {
	if g.link.Load().coordinator != g.Key() {
		g.use(g.linkToSelf(), nil)
	}
}

func (g *Group) signalChange() {
	select {
	case g.changed <- struct{}{}:
	default:
	}
}

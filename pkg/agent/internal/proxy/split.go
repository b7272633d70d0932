package proxy

import (
	"hash/maphash"
	"math"
	"math/bits"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

const (
	// canaryPause is how long the canary gets no requests after it could not take one, since each try may cost a client [peerDialTimeout].
	canaryPause = time.Second
	// maxRankedClients is how many clients are remembered. Beyond that many, a hash divides them evenly enough.
	maxRankedClients = 1024
)

// split decides which requests are the canary's.
type split struct {
	mu          sync.Mutex
	pausedUntil time.Time

	weight int32
	// left is what remains of this hundred requests, and leftForCanary is the canary's part of that.
	left, leftForCanary int32

	// ranks place the clients on a circle, on which the canary's share begins at 0. firstRank is that of the first client.
	ranks     map[netip.Addr]uint64
	firstRank uint64
	seed      maphash.Seed
}

func (s *split) picksCanary(settings *agentapi.Settings, client netip.Addr, session string) bool {
	share := float64(settings.Weight) / 100 * math.MaxUint64
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case time.Now().Before(s.pausedUntil):
		return false
	case settings.ByClient:
		return float64(s.rank(client)) <= share
	case session != "": // Every stable pod must decide alike for it.
		return float64(xxhash.Sum64String(session)) <= share
	}
	return s.picksRequest(settings.Weight)
}

// picksRequest is true for exactly weight of each hundred calls, in an order that no client can foresee.
func (s *split) picksRequest(weight int32) bool {
	if s.left == 0 || s.weight != weight {
		s.weight, s.left, s.leftForCanary = weight, 100, weight
	}
	picked := rand.Int32N(s.left) < s.leftForCanary //nolint:gosec // It protects no secret.
	s.left--
	if picked {
		s.leftForCanary--
	}
	return picked
}

// rank puts each new client in the middle of the widest gap, so that even a few clients are divided as the weight says.
// A client keeps its rank, so a higher weight takes no client away from the canary.
func (s *split) rank(client netip.Addr) uint64 {
	if s.ranks == nil {
		s.ranks, s.firstRank, s.seed = map[netip.Addr]uint64{}, rand.Uint64(), maphash.MakeSeed() //nolint:gosec // It protects no secret.
	}
	rank, known := s.ranks[client]
	switch {
	case known:
	case len(s.ranks) < maxRankedClients:
		rank = s.firstRank + bits.Reverse64(uint64(len(s.ranks)))
		s.ranks[client] = rank
	default:
		rank = maphash.Comparable(s.seed, client)
	}
	return rank
}

func (s *split) forgetClients() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ranks = nil
}

func (s *split) pause() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pausedUntil = time.Now().Add(canaryPause)
}

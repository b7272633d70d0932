package balance

import (
	"math"
	"slices"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/prompt"
)

const (
	// maxHolders is how many pods are remembered for a block. A pod that had it longer ago has probably dropped it.
	maxHolders = 3
	// generationSize bounds the index, which has two generations of blocks: about 10 MiB in all.
	generationSize = 50_000
	// popularityHalfLife is in requests.
	popularityHalfLife = 24
	// minCommonUses keeps the first requests from looking alike by chance.
	minCommonUses = 3
)

// index remembers where the blocks of prompts were last sent. It has no prompt, only hashes.
type index struct {
	young, old map[uint64]entry
	requests   uint32
	// allUses is the popularity of a block that every request has had.
	allUses float32
}

type entry struct {
	// holders have the latest first.
	holders [maxHolders]*pod
	// uses counts the requests with this block, as of request number lastUse. Earlier ones count for less.
	uses float32
	// streak counts those that came in a row. It shows a change of the traffic long before uses does.
	streak  uint32
	lastUse uint32
}

func (x *index) get(hash uint64) (entry, bool) {
	if e, found := x.young[hash]; found {
		return e, true
	}
	e, found := x.old[hash]
	return e, found
}

func decayed(uses float32, requests uint32) float32 {
	return uses * float32(math.Exp2(-float64(requests)/popularityHalfLife))
}

func (x *index) add(blocks []prompt.Block, to *pod) {
	if len(blocks) == 0 {
		return
	}
	if x.young == nil || len(x.young) >= generationSize {
		x.young, x.old = map[uint64]entry{}, x.young
	}
	x.requests, x.allUses = x.requests+1, decayed(x.allUses, 1)+1
	for _, block := range blocks {
		e, _ := x.get(block.Hash)
		last := slices.Index(e.holders[:], to)
		if last < 0 {
			last = maxHolders - 1
		}
		copy(e.holders[1:], e.holders[:last])
		if e.lastUse != x.requests-1 {
			e.streak = 0
		}
		e.streak++
		e.holders[0], e.uses, e.lastUse = to, decayed(e.uses, x.requests-e.lastUse)+1, x.requests
		x.young[block.Hash] = e
	}
}

// known is what the pods have of one prompt.
type known struct {
	// common is how much of it most requests begin with, as with a shared system prompt. Each pod is taken to have
	// that, since one pod could not serve them all, and the others pay for it only once.
	common int32
	// holders have more than that, the one with the most first.
	holders []holder
}

type holder struct {
	pod   *pod
	bytes int32
}

func (k known) cachedBy(p *pod) int32 {
	if i := slices.IndexFunc(k.holders, func(h holder) bool { return h.pod == p }); i >= 0 {
		return k.holders[i].bytes
	}
	return k.common
}

func (x *index) lookUp(blocks []prompt.Block) (k known) {
	for _, block := range slices.Backward(blocks) {
		e, found := x.get(block.Hash)
		if !found {
			continue
		}
		uses := decayed(e.uses, x.requests-e.lastUse)
		if uses >= minCommonUses && uses > x.allUses/2 || e.streak >= minCommonUses && e.lastUse == x.requests {
			k.common = block.Bytes
			break
		}
		for _, p := range e.holders {
			if p != nil && len(k.holders) < 2*maxHolders && k.cachedBy(p) == 0 {
				k.holders = append(k.holders, holder{p, block.Bytes})
			}
		}
	}
	return k
}

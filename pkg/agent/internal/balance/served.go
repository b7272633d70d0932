package balance

import (
	"slices"
	"sync/atomic"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/prompt"
)

const (
	// shortPrompt is a length that any pod computes in next to no time.
	shortPrompt = 256
	// newShare is the part of a prompt that a pod may lack, and still be taken to have it.
	newShare = 8
)

// Served has the hashes of the latest prompts that one pod has got. It is safe for concurrent use.
type Served [1024]atomic.Uint64

// Add takes the hash of a whole prompt.
func (s *Served) Add(hash uint64) { s[hash%uint64(len(s))].Store(hash) }

// NearlyHas reports whether the pod would have little to compute for a prompt. If the pod is idle too, no other could be much quicker.
func (s *Served) NearlyHas(blocks []prompt.Block) bool {
	length := prompt.Bytes(blocks)
	return length <= shortPrompt || slices.ContainsFunc(blocks, func(b prompt.Block) bool {
		return length-b.Bytes <= length/newShare && s[b.Hash%uint64(len(s))].Load() == b.Hash
	})
}

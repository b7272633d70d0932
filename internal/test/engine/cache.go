package engine

import (
	"container/list"
	"hash/maphash"
	"slices"
)

// BlockTokens is the size of a block of the cache, as in vLLM.
const BlockTokens = 16

const blockBytes = BlockTokens * BytesPerToken

// Block identifies a block of text together with all the text before it.
type Block uint64

var seed = maphash.MakeSeed()

// Blocks returns the whole blocks of a text. They are comparable within one process.
func Blocks(text string) []Block {
	blocks := make([]Block, 0, len(text)/blockBytes)
	var hash maphash.Hash
	hash.SetSeed(seed)
	for ; len(text) >= blockBytes; text = text[blockBytes:] {
		_, _ = hash.WriteString(text[:blockBytes])
		blocks = append(blocks, Block(hash.Sum64()))
	}
	return blocks
}

// Cache is a prefix cache that evicts the least recently used block. It is not safe for concurrent use.
type Cache struct {
	capacity int
	recent   *list.List
	blocks   map[Block]*list.Element
}

// NewCache returns an empty cache with room for so many tokens.
func NewCache(tokens int) *Cache {
	return &Cache{capacity: tokens / BlockTokens, recent: list.New(), blocks: map[Block]*list.Element{}}
}

// Match returns how many tokens at the start of a text are in the cache, and marks them as used.
func (c *Cache) Match(blocks []Block) (tokens int) {
	found := 0
	for found < len(blocks) && c.blocks[blocks[found]] != nil {
		found++
	}
	c.Add(blocks[:found])
	return found * BlockTokens
}

// Add stores a text. As in vLLM, its end will be evicted before its start, which other texts may share.
func (c *Cache) Add(blocks []Block) {
	for _, block := range slices.Backward(blocks) {
		if element := c.blocks[block]; element != nil {
			c.recent.MoveToFront(element)
		} else {
			c.blocks[block] = c.recent.PushFront(block)
		}
	}
	for c.recent.Len() > c.capacity {
		delete(c.blocks, c.recent.Remove(c.recent.Back()).(Block))
	}
}

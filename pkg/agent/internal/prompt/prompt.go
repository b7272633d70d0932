// Package prompt reduces the prompt in a request's body to hashes. Two requests have equal hashes for as far as their prompts begin alike.
package prompt

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"
)

// Block stands for the first Bytes of a prompt.
type Block struct {
	Hash  uint64
	Bytes int32
}

// Prompt is what a body says about where it is best served.
type Prompt struct {
	// Blocks are ever longer beginnings of the prompt. There are none if the body has no prompt.
	Blocks []Block
	// NeedsState is true if the request names something that only one pod has, or asks to store something there.
	NeedsState bool
	// StoresNothing is true if the request says so.
	StoresNothing bool
	// IsWhole is true if the text was a whole JSON object, so that NeedsState can be trusted.
	IsWhole bool
}

// Bytes returns the length of the prompt that some blocks stand for.
func Bytes(blocks []Block) int32 {
	if len(blocks) == 0 {
		return 0
	}
	return blocks[len(blocks)-1].Bytes
}

// Hash returns the hash of the whole prompt that some blocks stand for, or 0.
func Hash(blocks []Block) uint64 {
	if len(blocks) == 0 {
		return 0
	}
	return blocks[len(blocks)-1].Hash
}

// Read takes a JSON body or its start, and any other text too.
func Read(body []byte) (p Prompt) {
	object := gjson.Parse(string(body) + ` "`) // This ends a string that was cut off.
	if !object.IsObject() {
		return p
	}
	var model, salt, key, system, main gjson.Result
	object.ForEach(func(name, value gjson.Result) bool {
		switch name.Str {
		case "model":
			model = value
		case "cache_salt":
			salt = value
		case "prompt_cache_key":
			key = value
		case "system":
			system = value
		case "messages", "prompt", "input", "inputs":
			main = value
		case "previous_response_id", "conversation":
			p.NeedsState = p.NeedsState || value.Type != gjson.Null
		case "store":
			p.StoresNothing = value.Type == gjson.False
		case "background":
			p.NeedsState = p.NeedsState || value.Type == gjson.True
		case "id_slot":
			p.NeedsState = p.NeedsState || value.Type == gjson.Number && value.Num >= 0
		}
		p.IsWhole = strings.HasPrefix(strings.TrimSpace(object.Raw[min(len(object.Raw), value.Index+len(value.Raw)-object.Index):]), "}")
		return true
	})

	var c chain
	c.digest.Reset()
	for _, scope := range []string{model.Raw, salt.Raw, key.Raw} {
		_, _ = c.digest.WriteString(scope)
		_, _ = c.digest.WriteString("\x00")
	}
	if key.Str != "" {
		c.add(strings.Repeat(" ", minBlockBytes)) // Requests with one key belong together, even if their prompts have nothing in common.
	}
	c.addValue(system)
	c.addValue(main)
	c.endMessage()
	p.Blocks = slices.Concat(c.blocks, c.messages)
	slices.SortFunc(p.Blocks, func(a, b Block) int { return cmp.Compare(a.Bytes, b.Bytes) })
	p.Blocks = slices.Compact(p.Blocks)
	return p
}

const (
	// A block adds an eighth to the one before, and at least minBlockBytes. So a prompt of a megabyte has under a hundred.
	minBlockBytes, blockShare = 128, 8
	// The first message and the last few end blocks too. There a system prompt ends, and the previous turn of a conversation.
	lastMessages = 12
)

type chain struct {
	digest           xxhash.Digest
	bytes            int
	blocks, messages []Block
}

// addValue leaves out the closing quote or bracket, which a longer prompt would not have at that place.
func (c *chain) addValue(value gjson.Result) {
	switch {
	case value.Type == gjson.String:
		c.add(strings.TrimSuffix(value.Raw, `"`))
	case value.IsArray():
		value.ForEach(func(_, element gjson.Result) bool {
			c.add(element.Raw)
			if element.IsObject() {
				c.endMessage()
			}
			return true
		})
	}
}

func (c *chain) add(text string) {
	for len(text) > 0 {
		ended := int(Bytes(c.blocks))
		room := ended + max(minBlockBytes, ended/blockShare) - c.bytes
		part := text[:min(room, len(text))]
		_, _ = c.digest.WriteString(part)
		c.bytes, text = c.bytes+len(part), text[len(part):]
		if len(part) == room {
			c.blocks = append(c.blocks, c.block())
		}
	}
}

func (c *chain) endMessage() {
	if len(c.messages) > lastMessages {
		c.messages = slices.Delete(c.messages, 1, 2)
	}
	if c.bytes > 0 {
		c.messages = append(c.messages, c.block())
	}
}

func (c *chain) block() Block {
	return Block{c.digest.Sum64(), int32(c.bytes)} //nolint:gosec // The caller reads a bounded start of the body.
}

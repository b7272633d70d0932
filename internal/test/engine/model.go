// Package engine stands in for an inference engine: it has slots, a queue and a prefix cache, and sleeps where a GPU would compute.
// Only [Server] reads the clock, so a simulation can use the rest.
package engine

import (
	"strings"
	"time"
)

// BytesPerToken takes the place of a tokenizer.
const BytesPerToken = 4

// Config is an engine's size and speed. Requests in different slots do not slow each other down.
type Config struct {
	Slots       int
	CacheTokens int
	// Floor is the time to the first token of a prompt that is all in the cache.
	Floor time.Duration
	// Prefill is the time for each token of the prompt that is not in the cache.
	Prefill time.Duration
	// Decode is the time for each token of the reply after the first.
	Decode time.Duration
}

// Default is about as fast as a small model on one GPU.
func Default() Config {
	return Config{Slots: 4, CacheTokens: 32 << 10, Floor: 20 * time.Millisecond, Prefill: 100 * time.Microsecond, Decode: 10 * time.Millisecond}
}

// FirstToken is the time from getting a slot to the first token.
func (c Config) FirstToken(uncached int) time.Duration {
	return c.Floor + time.Duration(uncached)*c.Prefill
}

// Rest is the time from the first token of a reply to its last.
func (c Config) Rest(tokens int) time.Duration { return time.Duration(tokens-1) * c.Decode }

// Message is one message of a chat.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// Prompt applies the chat template. The prompt of a conversation's next turn begins with this one and its [Reply].
func Prompt(messages []Message) string {
	parts := make([]string, 0, 4*len(messages)+1)
	for _, m := range messages {
		parts = append(parts, m.Role, ": ", m.Content, "\n")
	}
	return strings.Join(append(parts, "assistant: "), "")
}

// Reply is what the engine generates for any prompt, so that a workload can write its later turns in advance.
func Reply(tokens int) string { return strings.Repeat("the ", tokens) }

// Tokens counts the tokens of a text.
func Tokens(text string) int { return (len(text) + BytesPerToken - 1) / BytesPerToken }

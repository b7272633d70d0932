package engine_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/internal/test/engine"
)

// blocks has one block for each letter.
func blocks(letters string) []engine.Block {
	var text strings.Builder
	for _, letter := range letters {
		text.WriteString(strings.Repeat(string(letter), engine.BlockTokens*engine.BytesPerToken))
	}
	return engine.Blocks(text.String())
}

func TestTheCacheMatchesPrefixesAndEvictsTheEndOfTheOldestText(t *testing.T) {
	cache := engine.NewCache(4 * engine.BlockTokens)
	cache.Add(blocks("abc"))
	cache.Add(blocks("xy"))
	for text, want := range map[string]int{"abc": 2, "ax": 1, "xyz": 2, "bc": 0} {
		assert.Equal(t, want*engine.BlockTokens, cache.Match(blocks(text)), text)
	}
}

package request

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func chatOf(promptBytes int) []byte {
	return []byte(`{"messages": [{"role": "user", "content": "` + strings.Repeat(`words\n `, promptBytes/8) + `"}], "model": "llm"}`)
}

func TestFindingTheModelAllocatesNothingForThePrompt(t *testing.T) {
	body := chatOf(100_000)
	assert.Less(t, testing.AllocsPerRun(5, func() {
		name, err := Model("application/json", body)
		assert.NoError(t, err)
		assert.Equal(t, "llm", name)
	}), 100.0)
}

func BenchmarkModel(b *testing.B) {
	body := chatOf(8 << 10)
	for b.Loop() {
		_, _ = Model("application/json", body)
	}
}

package prompt_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/prompt"
)

var (
	text   = strings.Repeat("It was a dark and stormy night. ", 100)
	system = `{"role":"system","content":"` + text + `"}`
)

// shared returns how many bytes of the first body's prompt the second is known to begin with, as a share of all.
func shared(first, second string) float64 {
	a, b := prompt.Read([]byte(first)).Blocks, prompt.Read([]byte(second)).Blocks
	same := slices.DeleteFunc(b, func(block prompt.Block) bool { return !slices.Contains(a, block) })
	return float64(prompt.Bytes(same)) / float64(prompt.Bytes(a))
}

func TestTwoBodiesShareAsMuchAsTheirPrompts(t *testing.T) {
	const all, most, little, nothing = "all", "most", "little", "nothing"
	for name, c := range map[string][3]string{
		"the next turn":      {`{"messages":[` + system + `,{"content":"a long question"}]}`, `{"messages":[` + system + `,{"content":"a long question"},{"content":"b"}]}`, all},
		"another order":      {`{"model":"a","seed":1,"messages":[` + system + `]}`, ` {"messages": [` + system + `], "model": "a"}`, all},
		"a system field":     {`{"messages":[],"system":"` + text + `"}`, `{"system":"` + text + `","messages":[{"content":"a"}]}`, most},
		"a longer text":      {`{"prompt":"` + text + `"}`, `{"prompt":"` + text + `and more"}`, most},
		"a text that is cut": {`{"input":"` + text + `\`, `{"input":"` + text + `\n"}`, most},
		"a list that is cut": {`{"messages":[` + system[:3000], `{"messages":[` + system + `]}`, most},
		"tokens":             {`{"prompt":[` + strings.Repeat("123,", 999) + `1]}`, `{"prompt":[` + strings.Repeat("123,", 2000) + `1]}`, most},
		"a cache key":        {`{"prompt_cache_key":"k","prompt":"a` + text + `"}`, `{"prompt_cache_key":"k","prompt":"b"}`, little},
		"another model":      {`{"model":"a","prompt":"` + text + `"}`, `{"model":"b","prompt":"` + text + `"}`, nothing},
		"another salt":       {`{"cache_salt":"a","prompt":"` + text + `"}`, `{"cache_salt":"b","prompt":"` + text + `"}`, nothing},
		"another first word": {`{"prompt":"a` + text + `"}`, `{"prompt":"b` + text + `"}`, nothing},
	} {
		share := shared(c[0], c[1])
		assert.True(t, map[string]bool{all: share == 1, most: 0.85 < share && share < 1, little: 0 < share && share < 0.1, nothing: share == 0}[c[2]], "%s: %g", name, share)
	}
}

func TestWhatNeedsStateAndWhatIsWhole(t *testing.T) {
	for body, want := range map[string][2]bool{
		`{"input": "a"}`:                       {false, true},
		"\n {\"input\": [\"}\"] , \"n\": 1\n}": {false, true},
		`{"conversation": {"id": "c"}}`:        {true, true},
		`{"background": true}`:                 {true, true},
		`{"store": false, "id_slot": -1}`:      {false, true},
		`{"input": "\"conversation\": 1"}`:     {false, true},
		`{"input": [{"a": 1}`:                  {false, false},
		`{"input": "a", "previous_resp`:        {false, false},
		`{"input": "a}`:                        {false, false},
		`[1]`:                                  {false, false},
	} {
		p := prompt.Read([]byte(body))
		assert.Equal(t, want, [2]bool{p.NeedsState, p.IsWhole}, body)
	}
}

func TestAMegabyteHasABoundedNumberOfBlocks(t *testing.T) {
	for _, body := range []string{`{"prompt":"` + strings.Repeat("x", 1<<20), `{"messages":[` + strings.Repeat("{},", 1<<18), `{"messages":` + strings.Repeat("[", 1<<20)} {
		assert.Less(t, len(prompt.Read([]byte(body)).Blocks), 100)
	}
}

func FuzzRead(f *testing.F) {
	for _, body := range []string{`{"messages":[` + system + `],"model":"a"}`, `{"prompt":"a\`, `{"prompt_cache_key":"k","input":[1,{}]}`, "\x1f\x8b", `{`, `{"a"`, `{"a":`} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		original := bytes.Clone(body)
		var before int32
		for _, block := range prompt.Read(body).Blocks {
			require.Greater(t, block.Bytes, before)
			before = block.Bytes
		}
		require.LessOrEqual(t, int(before), len(body)+200)
		require.Equal(t, original, body)
	})
}

func BenchmarkRead(b *testing.B) {
	for _, messages := range []int{3, 100} {
		body := []byte(`{"messages":[` + strings.Repeat(system+",", messages-1) + system + `],"model":"a"}`)
		b.Run(fmt.Sprint(len(body), " bytes"), func(b *testing.B) {
			for b.Loop() {
				prompt.Read(body)
			}
		})
	}
}

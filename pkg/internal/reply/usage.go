package reply

import (
	"cmp"

	"github.com/tidwall/gjson"
)

// Usage finds the tokens that a reply reports, in a JSON body or in its events. Its memory is bounded, and its result does not depend on how the body is cut.
//
// A [Judge] looks only at the start of each event, and the usage is at the end of what may be megabytes.
// A later figure replaces an earlier one: those of a stream are cumulative.
type Usage struct {
	Input, Output int64
	Reported      bool

	keys Keys
	// inEnvelope is true below the keys in which events of the Responses and Messages APIs have the reply. Elsewhere a caller can choose the keys.
	inEnvelope bool
	// value is the start of the usage's value. depth is that of its key, or 0 outside of it.
	value []byte
	depth int
}

// Scan takes the next chunk of the body.
func (u *Usage) Scan(chunk []byte) {
	for _, b := range chunk {
		key := u.keys.Next(b)
		if u.depth > 0 {
			u.addToValue(b)
			continue
		}
		if key != nil && u.keys.Depth == 1 {
			u.inEnvelope = string(key) == `"response"` || string(key) == `"message"`
		}
		if string(key) == `"usage"` && (u.keys.Depth == 1 || u.keys.Depth == 2 && u.inEnvelope) {
			u.depth, u.value = u.keys.Depth, u.value[:0]
		}
	}
}

func (u *Usage) addToValue(b byte) {
	if len(u.value) < maxEventBytes {
		u.value = append(u.value, b)
	}
	if u.keys.Depth <= u.depth && b > ' ' { // The object has ended, or the value is none.
		u.depth = 0
		u.read(gjson.ParseBytes(u.value))
	}
}

// read knows the names of OpenAI's chat and Responses APIs, of Anthropic's, which counts cached tokens apart, and of rerankers, which give only a total.
func (u *Usage) read(usage gjson.Result) {
	count := func(name string) int64 {
		value := usage.Get(name)
		if value.Type != gjson.Number {
			return 0
		}
		u.Reported = true
		return int64(min(max(value.Num, 0), 1<<40))
	}
	output := cmp.Or(count("completion_tokens"), count("output_tokens"))
	input := cmp.Or(count("prompt_tokens"), count("input_tokens")+count("cache_read_input_tokens")+count("cache_creation_input_tokens"), max(0, count("total_tokens")-output))
	u.Input, u.Output = cmp.Or(input, u.Input), cmp.Or(output, u.Output)
}

package reply

import (
	"cmp"

	"github.com/tidwall/gjson"
)

const usageKey = `"usage"`

// Usage finds the tokens that a reply reports, in a JSON body or in its events. Its memory is bounded, and its result does not depend on how the body is cut.
//
// A [Judge] looks only at the start of each event, and the usage is at the end of what may be megabytes. Within a JSON string the quotes
// of the key would be escaped, so generated text cannot pass for it. A later figure replaces an earlier one: those of a stream are cumulative.
type Usage struct {
	Input, Output int64
	Reported      bool

	// matched is how much of usageKey has just passed. object is the start of its value, and depth is how many braces of that are open.
	matched, depth int
	object         []byte
}

// Scan takes the next chunk of the body.
func (u *Usage) Scan(chunk []byte) {
	for _, b := range chunk {
		switch {
		case u.depth > 0:
			u.addToObject(b)
		case u.matched < len(usageKey) && b == usageKey[u.matched]:
			u.matched++
		case u.matched == len(usageKey) && b == '{':
			u.matched, u.depth, u.object = 0, 1, append(u.object[:0], b)
		case u.matched == len(usageKey) && (b == ':' || b <= ' '):
		case b == '"':
			u.matched = 1
		default:
			u.matched = 0
		}
	}
}

func (u *Usage) addToObject(b byte) {
	u.object = append(u.object, b)
	switch b {
	case '{':
		u.depth++
	case '}':
		u.depth--
	}
	if u.depth == 0 || len(u.object) == maxEventBytes {
		u.depth = 0
		u.read(gjson.ParseBytes(u.object))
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

package reply_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/pkg/internal/reply"
)

func TestUsageIsFoundHoweverTheBodyIsCut(t *testing.T) {
	for body, want := range map[string][2]int64{
		`{"data": [` + strings.Repeat("0.5,", 5000) + `1], "usage": {"prompt_tokens": 7, "total_tokens": 7}}`:                                    {7, 0},
		`{"usage" : {"prompt_tokens_details": {"cached_tokens": 3}, "completion_tokens": 2, "prompt_tokens": 9}}`:                                {9, 2},
		`data: {"usage":null}` + "\n\n" + `data: {"usage":{"prompt_tokens":4,"completion_tokens":1}}` + "\n\ndata: [DONE]\n\n":                   {4, 1},
		`{"usage":{"prompt_tokens":4,"completion_tokens":1}} {"usage":{"prompt_tokens":4,"completion_tokens":2}}`:                                {4, 2},
		`{"message":{"usage":{"input_tokens":5,"cache_read_input_tokens":2,"output_tokens":1}}} {"usage":{"output_tokens":30}}`:                  {7, 30},
		`{"tools": [{"usage": {"text": "{\\", "input_tokens": 99}}], "usage": {"input_tokens": 3}, "metadata": {"usage": {"input_tokens": 99}}}`: {3, 0},
		": a stray \"\nevent: done\ndata: " + `{"response": {"usage": {"input_tokens": 3, "output_tokens": 4}}}`:                                 {3, 4},
		`{"results": [], "usage": {"total_tokens": 12}}`:                                                                                         {12, 0},
		`{"usage": {"prompt_tokens": -4, "completion_tokens": 3}}`:                                                                               {0, 3},
		`{"content": "{\"usage\": {\"prompt_tokens\": 99}}"}`:                                                                                    {},
		`{"token": "usage", "usage": {"type": "duration", "seconds": 4}}`:                                                                        {},
	} {
		for _, size := range []int{1, 3, 1 << 20} {
			var usage reply.Usage
			for chunk := range slices.Chunk([]byte(body), size) {
				usage.Scan(chunk)
			}
			assert.Equal(t, want, [2]int64{usage.Input, usage.Output}, "%.100s", body)
			assert.Equal(t, want != [2]int64{}, usage.Reported, "%.100s", body)
		}
	}
}

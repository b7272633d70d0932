package reply

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	sse, ndjson = "text/event-stream; charset=utf-8", "application/x-ndjson"

	token      = `data: {"choices":[{"finish_reason":null,"index":0,"delta":{"content":"t"}}],"object":"chat.completion.chunk"}` + "\n\n"
	lastToken  = `data: {"choices":[{"finish_reason":"length","index":0,"delta":{}}],"object":"chat.completion.chunk"}` + "\n\n"
	done       = "data: [DONE]\n\n"
	failure    = `data: {"error":{"code":500,"message":"Context size has been exceeded.","type":"server_error"}}` + "\n\n"
	ollamaLine = `{"model":"llm","response":"u","done":false}` + "\n"
)

var (
	long     = strings.Repeat("x", 3*maxEventBytes)
	finished = Result{Finished: true}
	failed   = Result{Fault: ServerFault}
	cut      = Result{Unfinished: true}
)

var streams = map[string]struct {
	contentType, body string
	want              Result
}{
	"a chat":                     {sse, token + lastToken + done, finished},
	"a chat without [DONE]":      {sse, token + lastToken, Result{}},
	"[DONE] without a line end":  {sse, token + "data:[DONE]", finished},
	"vLLM's error":               {sse, token + failure + done, Result{Fault: ServerFault, Finished: true}},
	"llama.cpp's error":          {sse, token + failure, Result{Fault: ServerFault, Unfinished: true}},
	"its older form":             {sse, `error: {"code":400}` + "\n\n", failed},
	"TGI's error":                {sse, ":\n\n" + `data:{"error":"Input validation error","error_type":"validation"}` + "\n\n", failed},
	"a named error":              {sse, "data: {}\nevent: error\n\n", failed},
	"an error after other keys":  {sse, `data: {"id": {"error": null}, "error" : "oom"}` + "\n\n", failed},
	"an error over two lines":    {sse, "data: {\ndata:  \"error\": true}\n\n", failed},
	"CRLF":                       {sse, "data: {\r\ndata:  \"error\": true}\r\n\r\n", failed},
	"CR":                         {sse, "data: a\r\r" + `data: {"error": 1}` + "\r\r", failed},
	"a byte order mark":          {sse, "\ufeff" + failure, failed},
	"a long error":               {sse, `data: {"error":"` + long + `"}` + "\n\n", failed},
	"an error after a long line": {sse, "data: " + long + "\n\n" + failure, failed},
	"unset errors":               {sse, `data: {"error":null}` + "\n\n" + `data: {"error":""}` + "\n\n" + `data: {"error":false}` + "\n\n", Result{}},
	"a nested error":             {sse, `data: {"tool":{"error":"none"},"list":["error"]}` + "\n\n", Result{}},
	"text about errors":          {sse, `data: {"text":"\"error\": true\n\nevent: error\ndata: [DONE]","role":"error"}` + "\n\n", Result{}},
	"plain text about errors":    {sse, `data: say {"error": true}` + "\n\n: event: error\n\n", Result{}},
	"invalid JSON":               {sse, `data: {oops, "error": true` + "\n\ndata: \xff\x00\n\ndata: {}{\"error\":1}\n\n", Result{}},
	"Ollama's failure on /v1":    {sse, token + token, cut},
	"a message":                  {sse, "event: message_start\ndata: {}\n\nevent: message_stop\ndata: {}\n\n", finished},
	"a message that stops":       {sse, "event: message_start\ndata: {}\n\nevent: content_block_delta\ndata: {}\n\n", cut},
	"a response":                 {sse, "event: response.created\n" + `data: {"response":{"error":null}}` + "\n\nevent: response.completed\ndata: {}\n\n", finished},
	"a failed response":          {sse, "event: response.failed\ndata: {}\n\n", failed},
	"llama.cpp's own API":        {sse, `data: {"content":"u","stop":false}` + "\n\n" + `data: {"content":"","stop":true,"prompt":"` + long + `"}` + "\n\n", finished},
	"Ollama":                     {ndjson, ollamaLine + `{"response":"","done":true,"context":[1]}` + "\n", finished},
	"Ollama's long last line":    {ndjson, ollamaLine + `{"response":"` + long + `","done":true}` + "\n", Result{}},
	"Ollama's error":             {ndjson, ollamaLine + `{"error":"unexpected EOF"}`, Result{Fault: ServerFault, Unfinished: true}},
	"Ollama giving up":           {ndjson, ollamaLine, cut},
	"a nested done":              {ndjson, `{"arguments":{"done":true}}` + "\n" + `{"arguments":{"done":false}}` + "\n", Result{}},
	"a bare error":               {sse, `{"error": "oom"}`, failed},
	"an aborted choice":          {sse, `data: {"choices":[{"finish_reason":"abort"}]}` + "\n\n", failed},
	"only comments":              {sse, ":\n\n", Result{Empty: true}},
	"no stream":                  {"application/json", `{"error": "a label"}` + "\n", Result{}},
}

// judge cuts the body into chunks of one size.
func judge(contentType string, body []byte, size int) (Judge, Result) {
	j := NewJudge(http.Header{"Content-Type": {contentType}})
	for chunk := range slices.Chunk(body, size) {
		j.Scan(chunk)
	}
	result := j.End(nil)
	return j, result
}

func TestAStreamIsJudgedAlikeHoweverItIsCut(t *testing.T) {
	for name, c := range streams {
		for _, size := range []int{1, 2, 3, 7, 100, 1 << 20} {
			_, got := judge(c.contentType, []byte(c.body), size)
			assert.Equal(t, c.want, got, "%s, in chunks of %d", name, size)
		}
	}
}

func TestACompressedStreamIsNotRead(t *testing.T) {
	j := NewJudge(http.Header{"Content-Type": {sse}, "Content-Encoding": {"gzip"}})
	j.Scan([]byte(failure))
	assert.Zero(t, j.End(nil))
}

func TestAGRPCStatusIsTheClientsFaultOrTheServers(t *testing.T) {
	for status, want := range map[string]Fault{"0": NoFault, "3": ClientFault, "16": ClientFault, "13": ServerFault, "nonsense": ServerFault} {
		for _, key := range []string{"Grpc-Status", http.TrailerPrefix + "Grpc-Status"} {
			assert.Equal(t, want, new(Judge).End(http.Header{key: {status}}).Fault, "%s: %s", key, status)
		}
	}
}

func TestOnlyDataAfterTheFirstIsProgress(t *testing.T) {
	j := NewJudge(http.Header{"Content-Type": {sse}})
	for _, idle := range []string{":\n\n", token, ": keep-alive\n\n", "\n", "event: ping\ndata: {}\n\n", "id: 7\n\n", failure} {
		assert.False(t, j.Scan([]byte(idle)), idle)
	}
	assert.True(t, j.Scan([]byte(token)))

	for _, opening := range [][]string{
		{token[:9], token[9:]},
		{"event: response.created\ndata: " + long, long, "\n\n", "event: response.in_progress\ndata: {}\n\n"},
	} {
		j := NewJudge(http.Header{"Content-Type": {sse}})
		assert.False(t, slices.ContainsFunc(opening, func(chunk string) bool { return j.Scan([]byte(chunk)) }), opening[0])
	}

	for _, contentType := range []string{sse, ndjson, "text/plain"} {
		for _, text := range []string{"word", "line\n", "paragraph\n\n", "data: no end\n"} {
			j := NewJudge(http.Header{"Content-Type": {contentType}})
			assert.Equal(t, []bool{false, true}, []bool{j.Scan([]byte(text)), j.Scan([]byte(text))}, "%q as %s", text, contentType)
		}
	}
}

func TestAnEventOf100MBTakesNoMemory(t *testing.T) {
	for contentType, chunk := range map[string]string{sse: "data: x\n", ndjson: "x", "text/event-stream": "x"} {
		j, data := NewJudge(http.Header{"Content-Type": {contentType}}), bytes.Repeat([]byte(chunk), 8<<10/len(chunk))
		j.Scan(data)
		assert.Zero(t, testing.AllocsPerRun(100e6/len(data)/len(chunk), func() { j.Scan(data) }), contentType)
		j.Scan([]byte("\n\n" + map[bool]string{false: failure, true: `{"error":1}`}[contentType == ndjson]))
		assert.Equal(t, failed, j.End(nil), contentType)
	}
}

func FuzzJudge(f *testing.F) {
	for _, c := range streams {
		f.Add(c.contentType == ndjson, []byte(c.body), uint8(3))
	}
	f.Fuzz(func(t *testing.T, isLines bool, body []byte, size uint8) {
		contentType, original := map[bool]string{false: sse, true: ndjson}[isLines], bytes.Clone(body)
		whole, want := judge(contentType, body, len(body)+1)
		_, got := judge(contentType, body, int(size)+1)
		require.Equal(t, want, got)
		require.Equal(t, original, body)
		require.LessOrEqual(t, max(cap(whole.line), cap(whole.event.data), cap(whole.lastData)), 2*maxEventBytes)
		if !bytes.Contains(body, []byte("error")) && !bytes.Contains(body, []byte("response.failed")) && !bytes.Contains(body, []byte("abort")) {
			require.Equal(t, NoFault, got.Fault)
		}
	})
}

func BenchmarkJudgeAToken(b *testing.B) {
	j, chunk := NewJudge(http.Header{"Content-Type": {sse}}), []byte(token)
	b.ReportAllocs()
	for b.Loop() {
		j.Scan(chunk)
	}
}

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// dialect is how a kind of server streams an answer. Each function returns one or more whole events.
type dialect struct {
	contentType string
	token       func(text string) string
	end         func() string
	failure     func() string
}

// llamaChat is llama.cpp's /v1/chat/completions. After an error it adds [DONE], as vLLM does and llama.cpp does not.
var llamaChat = dialect{
	contentType: "text/event-stream",
	token:       func(text string) string { return chatChunk("null", `{"content":`+quote(text)+`}`) },
	end:         func() string { return chatChunk(`"stop"`, "{}") + "data: [DONE]\n\n" },
	failure: func() string {
		return `data: {"error":{"code":500,"message":"the cache is full","type":"server_error"}}` + "\n\ndata: [DONE]\n\n"
	},
}

// ollamaGenerate is Ollama's /api/generate.
var ollamaGenerate = dialect{
	contentType: "application/x-ndjson",
	token:       func(text string) string { return generateLine(text, `"done":false`) },
	end:         func() string { return generateLine("", `"done":true,"done_reason":"stop"`) },
	failure:     func() string { return `{"error":"the runner has stopped"}` + "\n" },
}

func chatChunk(finishReason, delta string) string {
	return fmt.Sprintf(`data: {"choices":[{"finish_reason":%s,"index":0,"delta":%s}],"created":%d,"id":"chatcmpl-1","model":"llm","object":"chat.completion.chunk"}`+"\n\n",
		finishReason, delta, time.Now().Unix())
}

func generateLine(text, state string) string {
	return fmt.Sprintf(`{"model":"llm","created_at":%q,"response":%s,%s}`+"\n", time.Now().UTC().Format(time.RFC3339Nano), quote(text), state)
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

// send writes events at once.
func (d dialect) send(w http.ResponseWriter, events string) {
	w.Header().Set("Content-Type", d.contentType)
	_, _ = io.WriteString(w, events)
	_ = http.NewResponseController(w).Flush()
}

// generate streams the answer word by word, whatever the request asks for.
func generate(d dialect, answer string, fault *fault) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// Only after the body's end does Go's server notice that a client has left.
		_, _ = io.Copy(io.Discard, r.Body)
		if fault.spoil(w, r, d) {
			return
		}
		for word := range strings.SplitAfterSeq(answer, " ") {
			d.send(w, d.token(word))
		}
		d.send(w, d.end())
	}
}

func listModels(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintln(w, `{"object":"list","data":[{"id":"llm","object":"model","owned_by":"standin"}]}`)
}

// withKey refuses a request that lacks the API key, if there is one.
func withKey(key string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if key != "" && r.Header.Get("Authorization") != "Bearer "+key {
			http.Error(w, "the API key is wrong or missing", http.StatusUnauthorized)
			return
		}
		next(w, r)
	}
}

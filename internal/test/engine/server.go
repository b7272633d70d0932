package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// chunkPeriod is how often a stream sends its tokens. With an event for each, eight pods would not fit on two cores.
const chunkPeriod = 50 * time.Millisecond

const maxBodyBytes, maxReplyTokens = 4 << 20, 1 << 16

// Chat is the body of a request.
type Chat struct {
	Model     string    `json:"model"`
	Messages  []Message `json:"messages"`
	MaxTokens int       `json:"max_tokens"`
	Stream    bool      `json:"stream"`
}

// Report is a part of a stream's first event, and of a reply that is not streamed.
type Report struct {
	Pod          string `json:"pod"`
	CachedTokens int    `json:"cached_tokens"`
	PromptTokens int    `json:"prompt_tokens"`
}

// Server answers POST /v1/chat/completions in the format of llama.cpp.
type Server struct {
	config Config
	pod    string
	// slots is also the queue: a channel serves its blocked senders in order.
	slots chan struct{}
	mutex sync.Mutex
	cache *Cache
}

// NewServer returns an engine with an empty cache, which names the pod in its replies.
func NewServer(config Config, pod string) *Server {
	return &Server{config: config, pod: pod, slots: make(chan struct{}, config.Slots), cache: NewCache(config.CacheTokens)}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	chat := Chat{MaxTokens: 1}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err != nil || json.Unmarshal(body, &chat) != nil || chat.MaxTokens < 1 || chat.MaxTokens > maxReplyTokens {
		http.Error(w, fmt.Sprintf("the body must be a chat in JSON, with max_tokens from 1 to %d", maxReplyTokens), http.StatusBadRequest)
		return
	}
	prompt, reply := Prompt(chat.Messages), Reply(chat.MaxTokens)
	blocks := Blocks(prompt + reply)
	promptBlocks := blocks[:len(prompt)/blockBytes]

	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	case <-r.Context().Done():
		return
	}
	report := Report{Pod: s.pod, CachedTokens: s.match(promptBlocks), PromptTokens: Tokens(prompt)}
	first := time.Now().Add(s.config.FirstToken(report.PromptTokens - report.CachedTokens))
	if !waitUntil(r.Context(), first) {
		return
	}
	s.add(promptBlocks)

	if !chat.Stream {
		if waitUntil(r.Context(), first.Add(s.config.Rest(chat.MaxTokens))) {
			s.add(blocks)
			sendWhole(w, report, reply)
		}
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	sendTokens(w, 1, report.fields())
	perChunk := max(1, int(chunkPeriod/max(1, s.config.Decode)))
	for sent := 1; sent < chat.MaxTokens; sent += perChunk {
		tokens := min(perChunk, chat.MaxTokens-sent)
		if !waitUntil(r.Context(), first.Add(s.config.Rest(sent+tokens))) {
			return
		}
		sendTokens(w, tokens, "")
	}
	s.add(blocks)
	fmt.Fprintf(w, chunkFormat+"data: [DONE]\n\n", `"length"`, "{}", "")
}

func (s *Server) match(blocks []Block) int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.cache.Match(blocks)
}

func (s *Server) add(blocks []Block) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.cache.Add(blocks)
}

// waitUntil reports whether the client is still there.
func waitUntil(ctx context.Context, deadline time.Time) bool {
	if left := time.Until(deadline); left > 0 {
		select {
		case <-time.After(left):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// fields returns the report as further fields of a JSON object.
func (r Report) fields() string {
	return fmt.Sprintf(`,"pod":%q,"cached_tokens":%d,"prompt_tokens":%d`, r.Pod, r.CachedTokens, r.PromptTokens)
}

const chunkFormat = `data: {"choices":[{"finish_reason":%s,"index":0,"delta":%s}],"id":"chatcmpl-1","model":"llm","object":"chat.completion.chunk"%s}` + "\n\n"

func sendTokens(w http.ResponseWriter, tokens int, fields string) {
	fmt.Fprintf(w, chunkFormat, "null", `{"content":"`+Reply(tokens)+`"}`, fields)
	_ = http.NewResponseController(w).Flush()
}

func sendWhole(w http.ResponseWriter, report Report, reply string) {
	body := fmt.Appendf(nil, `{"choices":[{"finish_reason":"length","index":0,"message":{"role":"assistant","content":%q}}],`+
		`"id":"chatcmpl-1","model":"llm","object":"chat.completion"%s}`, reply, report.fields())
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body)
}

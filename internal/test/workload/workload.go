// Package workload describes traffic for a model server as data, so that a benchmark and a simulation can play the same requests.
// It reads no clock. Each workload keeps 60 to 75% of the slots busy if it is balanced well, for any number of pods.
package workload

import (
	"encoding/json"
	"time"

	"github.com/modelkeel/modelkeel/internal/test/engine"
)

// Options decide a workload.
type Options struct {
	Pods int
	Seed uint64
	// Nonce begins every prompt, so that a run finds nothing in the caches from a run with another nonce. It changes nothing else.
	Nonce string
}

// Workload is the traffic of one run, and the engine that it is sized for.
type Workload struct {
	Name    string
	Engine  engine.Config
	Clients []Client
	// ScaleUp is nil if all pods are there from the start.
	ScaleUp *ScaleUp
}

// ScaleUp adds pods during a run. The clients have spare requests, since real pods take an unknown time to start.
type ScaleUp struct {
	// From is the number of pods at the start.
	From int
	// At is when the other pods are asked for.
	At time.Duration
	// Window begins when all pods are ready. Only the requests that are sent in it count, and none is sent after it.
	Window time.Duration
}

// Client sends its requests one after another.
type Client struct {
	Start time.Duration
	// OwnConnection gives the client one keep-alive connection to itself. Other clients share a gateway's pool:
	// a request takes the connection that became idle last, or opens one if none is idle.
	OwnConnection bool
	Requests      []Request
}

// Request is one streamed chat completion.
type Request struct {
	// Think is the pause before the request, from the client's start or the end of its previous reply.
	Think     time.Duration
	Messages  []engine.Message
	MaxTokens int
	// Key is the best key for a balancer that hashes. It names the prefix that is worth keeping on one pod.
	// If there is none, or every pod needs the same one, each request has a key of its own.
	Key string
}

// Body returns the request's JSON. Requests do not store it, since they share most of their text.
func (r Request) Body() []byte {
	body, _ := json.Marshal(engine.Chat{Model: "llm", Messages: r.Messages, MaxTokens: r.MaxTokens, Stream: true})
	return body
}

// Kind makes workloads of one shape.
type Kind struct {
	Name  string
	build func(*generator) Workload
}

// Kinds lists the workloads.
func Kinds() []Kind {
	return []Kind{
		{"keep-alive", keepAlive},
		{"conversations", conversations},
		{"many-prompts", manyPrompts},
		{"one-prompt", onePrompt},
		{"bursts", bursts},
		{"scale-up", scaleUp},
	}
}

// New returns the same workload for the same options.
func (k Kind) New(options Options) Workload {
	w := k.build(newGenerator(options))
	w.Name = k.Name
	return w
}

package main

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"

	"github.com/modelkeel/modelkeel/internal/test/engine"
)

func engineFlags() *engine.Config {
	config := engine.Default()
	flag.IntVar(&config.Slots, "slots", 0, "answer chats as an engine with so many slots, a queue and a prefix cache")
	flag.IntVar(&config.CacheTokens, "cache-tokens", config.CacheTokens, "with --slots, the size of the prefix cache")
	flag.DurationVar(&config.Floor, "floor", config.Floor, "with --slots, the least time to the first token")
	flag.DurationVar(&config.Prefill, "prefill", config.Prefill, "with --slots, the time for each uncached token of a prompt")
	flag.DurationVar(&config.Decode, "decode", config.Decode, "with --slots, the time for each token of a reply")
	return &config
}

func newEngine(config engine.Config) http.HandlerFunc {
	pod, err := os.Hostname()
	if err != nil {
		log.Fatal(err)
	}
	return engine.NewServer(config, pod).ServeHTTP
}

// withJournal appends the X-Request-Id of each request that has arrived whole to a file, which all pods may share.
func withJournal(path string, next http.HandlerFunc) http.HandlerFunc {
	if path == "" {
		return next
	}
	journal, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		log.Fatal(err)
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			fmt.Fprintln(journal, r.Header.Get("X-Request-Id"))
			r.Body = io.NopCloser(bytes.NewReader(body))
			next(w, r)
		}
	}
}

package main

import (
	"flag"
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

package main

import (
	"fmt"
	"net/http"
	"os"
	"time"
)

// stream sends the answer as a server-sent event ten times a second, as a model sends tokens, until the file exists.
func stream(answer, until string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for range time.Tick(100 * time.Millisecond) {
			if _, err := os.Stat(until); err == nil {
				fmt.Fprint(w, "data: [DONE]\n\n")
				return
			}
			fmt.Fprintf(w, "data: %s\n\n", answer)
			if http.NewResponseController(w).Flush() != nil {
				return
			}
		}
	}
}

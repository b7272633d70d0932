package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"
)

// stream sends the answer as a server-sent event ten times a second, as a model sends tokens, until the file exists.
func stream(answer, until string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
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

// tokens sends as many lines as the query's count, at its period. Each is the time at which it was sent, in nanoseconds.
func tokens(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	count, _ := strconv.Atoi(r.FormValue("count"))
	period, err := time.ParseDuration(r.FormValue("period"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for tick := time.Tick(period); count > 0 && r.Context().Err() == nil; count-- {
		fmt.Fprintln(w, time.Now().UnixNano())
		_ = http.NewResponseController(w).Flush()
		if count > 1 {
			<-tick
		}
	}
}

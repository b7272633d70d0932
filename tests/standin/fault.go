package main

import (
	"net/http"
	"sync/atomic"
	"time"
)

// fault is a value of --fail that spoils what the model generates. As in a real server, /health and /v1/models go on answering.
type fault struct {
	kind     string
	requests atomic.Int64
}

// spoil reports whether it has dealt with the request, which then gets no good answer.
func (f *fault) spoil(w http.ResponseWriter, r *http.Request, d dialect) bool {
	switch number := f.requests.Add(1); {
	case f.kind == "stream-error":
		d.send(w, d.token("the "))
		d.send(w, d.failure())
	case f.kind == "stall":
		d.send(w, d.token("the "))
		<-r.Context().Done()
	case f.kind == "silent", f.kind == "half-silent" && number%2 == 0:
		<-r.Context().Done()
	case f.kind == "comments":
		for pace := time.Tick(time.Second); r.Context().Err() == nil; <-pace {
			llamaChat.send(w, ":\n\n")
		}
	case f.kind == "all-500", f.kind == "quarter-500" && number%4 == 0:
		http.Error(w, "the engine is dead", http.StatusInternalServerError)
	default:
		return false
	}
	return true
}

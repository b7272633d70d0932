package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
)

// sessions continues the session that a request's body names, or begins one. No other process knows a session.
func sessions(answer string) http.HandlerFunc {
	var known sync.Map
	return func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Session string }
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		if request.Session == "" {
			request.Session = rand.Text()
			known.Store(request.Session, true)
		}
		if _, found := known.Load(request.Session); !found {
			http.Error(w, "no such session", http.StatusNotFound)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"session":%s,"answer":%s}`+"\n", quote(request.Session), quote(answer))
	}
}

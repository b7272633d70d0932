package main

import (
	"io"
	"net/http"
	"strings"
)

// withGRPC answers a unary gRPC call of any method with the call's own message, or fails it with the status 13, INTERNAL.
func withGRPC(fails bool, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
			next.ServeHTTP(w, r)
			return
		}
		message, _ := io.ReadAll(io.LimitReader(r.Body, 1<<20))
		w.Header().Set("Content-Type", "application/grpc")
		if fails {
			// A call that fails before its first message has its status in the header, and no trailer.
			w.Header().Set("Grpc-Status", "13")
			w.Header().Set("Grpc-Message", "the engine is dead")
			return
		}
		_, _ = w.Write(message)
		// Or Go would add a Content-Length, which no gRPC server sends.
		_ = http.NewResponseController(w).Flush()
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	}
}

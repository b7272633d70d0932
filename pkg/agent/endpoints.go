package agent

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// startupHold ends just before the probe's own timeout, so that the kubelet sees a refusal and not a hang.
const startupHold = (agentapi.StartupWaitSeconds - 2) * time.Second

func endpoints(tracker *tracker, metrics *metrics) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+agentapi.PathStartup, func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), startupHold)
		defer cancel()
		answerProbe(w, tracker.await(ctx, readinessState.mayStart))
	})
	mux.HandleFunc("GET "+agentapi.PathReady, func(w http.ResponseWriter, _ *http.Request) {
		answerProbe(w, tracker.verdict().Ready)
	})
	mux.HandleFunc("GET "+agentapi.PathVerdict, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(tracker.verdict()) // It fails only if the client has gone.
	})
	mux.Handle("GET "+agentapi.PathMetrics, metrics.handler())
	return mux
}

func answerProbe(w http.ResponseWriter, ok bool) {
	if !ok {
		http.Error(w, "the models are not verified; see "+agentapi.PathVerdict, http.StatusServiceUnavailable)
	}
}

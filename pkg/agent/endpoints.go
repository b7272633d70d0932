package agent

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/group"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/monitor"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// startupHold ends just before the probe's own timeout, so that the kubelet sees a refusal and not a hang.
const startupHold = (agentapi.StartupWaitSeconds - 2) * time.Second

func endpoints(tracker *monitor.Tracker, proxy *podProxy, group *group.Group, verdict func() agentapi.Verdict, metrics http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+agentapi.PathStartup, func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), startupHold)
		defer cancel()
		answerProbe(w, tracker.AwaitStart(ctx) && group.AwaitStart(ctx))
	})
	mux.HandleFunc("GET "+agentapi.PathReady, func(w http.ResponseWriter, _ *http.Request) {
		answerProbe(w, verdict().Ready)
	})
	mux.HandleFunc("GET "+agentapi.PathVerdict, func(w http.ResponseWriter, _ *http.Request) {
		answerJSON(w, verdict())
	})
	mux.Handle("GET "+agentapi.PathMetrics, metrics)
	if group != nil {
		mux.Handle("GET "+agentapi.PathMember, group)
	}
	if proxy != nil {
		addProxyEndpoints(mux, proxy, tracker.Verdict().PodUID)
	} else if group != nil {
		mux.HandleFunc("GET "+agentapi.PathDrain, func(_ http.ResponseWriter, r *http.Request) { group.AwaitLeader(r.Context()) })
	}
	return mux
}

func addProxyEndpoints(mux *http.ServeMux, proxy *podProxy, podUID string) {
	answerLoad := func(w http.ResponseWriter, _ *http.Request) {
		load := proxy.Load()
		load.PodUID = podUID
		answerJSON(w, load)
	}
	mux.HandleFunc("GET "+agentapi.PathLoad, answerLoad)
	mux.Handle("GET "+agentapi.PathLoaded, &loadedProbe{address: net.JoinHostPort(os.Getenv(agentapi.EnvPodIP), strconv.Itoa(int(proxy.config.Target)))})
	mux.HandleFunc("GET "+agentapi.PathWaiting, func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), agentapi.WaitingHold)
		defer cancel()
		proxy.AwaitWaiting(ctx)
		answerLoad(w, r)
	})
	mux.HandleFunc("GET "+agentapi.PathDrain, func(_ http.ResponseWriter, r *http.Request) {
		proxy.Drain(r.Context(), func() bool { return !proxy.stoppingSince().IsZero() })
	})
}

func answerJSON[T agentapi.Verdict | agentapi.Load](w http.ResponseWriter, answer T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // It fails only if the client has gone.
}

func answerProbe(w http.ResponseWriter, ok bool) {
	if !ok {
		http.Error(w, "the pod may not serve; see "+agentapi.PathVerdict, http.StatusServiceUnavailable)
	}
}

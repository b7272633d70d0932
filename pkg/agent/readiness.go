package agent

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// failedProbePeriod is how soon a probe that fails is repeated, so that a new pod gets requests as soon as it can serve them.
const failedProbePeriod = 500 * time.Millisecond

// readinessWatch repeats one of the server's readiness probes as the kubelet does.
type readinessWatch struct {
	// allowed is how many more failures in a row leave the pod ready, and 0 while it is not.
	allowed int32
	next    time.Time
}

// fails runs the probe if it is due, and reports whether the kubelet would now take the pod for not ready.
func (w *readinessWatch) fails(ctx context.Context, host string, probe agentapi.Probe) bool {
	if now := time.Now(); !now.Before(w.next) {
		w.next, w.allowed = now.Add(probe.Period), max(w.allowed-1, 0)
		if probePasses(ctx, host, probe) {
			w.allowed = max(probe.FailureThreshold, 1)
		} else if w.allowed == 0 {
			w.next = now.Add(min(probe.Period, failedProbePeriod))
		}
	}
	return w.allowed == 0
}

func probePasses(ctx context.Context, host string, probe agentapi.Probe) bool {
	ctx, cancel := context.WithTimeout(ctx, probe.Timeout)
	defer cancel()
	url := "http://" + net.JoinHostPort(host, strconv.Itoa(int(probe.Port))) + "/" + strings.TrimPrefix(probe.Path, "/")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil) //nolint:gosec // The host is the pod's own.
	if err != nil {
		return true // The kubelet may read the path in another way, and the controller passes on its result.
	}
	for name, values := range probe.Headers {
		request.Header[http.CanonicalHeaderKey(name)] = values
	}
	request.Host = request.Header.Get("Host")
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode < http.StatusBadRequest
}

// watchReadiness keeps peers from passing requests to a server that is not ready, also while the controller is down.
func (p *podProxy) watchReadiness(ctx context.Context, host string) {
	watches := map[int]*readinessWatch{}
	for tick := time.Tick(settingsPeriod); ctx.Err() == nil; <-tick {
		p.mu.Lock()
		probes := p.settings.Probes
		p.mu.Unlock()
		anyFails := false
		for i, probe := range probes {
			if watches[i] == nil {
				watches[i] = new(readinessWatch)
			}
			anyFails = watches[i].fails(ctx, host, probe) || anyFails
		}
		if len(probes) == 0 {
			clear(watches)
		} else {
			p.SetProbeFails(anyFails)
			p.ReportState()
		}
	}
}

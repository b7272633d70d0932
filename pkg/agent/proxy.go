package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/proxy"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// settingsPeriod is how often the file with the proxy's settings is read. The kubelet keeps it in memory.
const settingsPeriod = 200 * time.Millisecond

// markerStopping is the empty file that the agent's preStop hook writes into the state folder.
const markerStopping = "stopping"

// podProxy is the pod's HTTP proxy, with what the controller has told it.
// It is nil in a pod without one, and its unexported methods then do nothing.
type podProxy struct {
	*proxy.Proxy
	config agentapi.Proxy
	// stoppingMarker is the path of [markerStopping].
	stoppingMarker string
	log            *slog.Logger

	mu       sync.Mutex
	settings agentapi.Settings
	// version identifies the settings' text.
	version string
	checks  checksState
}

// checksState is how far a canary's checks have got. They run once.
type checksState struct {
	begun, passed  bool
	failure, reply string
}

// startProxy returns a closed proxy that follows its settings until ctx ends.
func startProxy(ctx context.Context, config agentapi.Config, opts proxy.Options, log *slog.Logger) (*podProxy, error) {
	if config.Proxy == nil {
		return nil, nil
	}
	opts.Proxy, opts.StateDir, opts.Log = *config.Proxy, config.StateDir, log
	inner, err := proxy.New(opts)
	if err != nil {
		return nil, err
	}
	p := &podProxy{Proxy: inner, config: opts.Proxy, stoppingMarker: filepath.Join(config.StateDir, markerStopping), log: log}
	_ = os.Remove(p.stoppingMarker) // The hook also runs if only the agent's container is stopped.
	p.readSettings(ctx)             // A canary must know that it is one before the first probe.
	go func() {
		for tick := time.Tick(settingsPeriod); ctx.Err() == nil; <-tick {
			p.readSettings(ctx)
			p.ReportState()
		}
	}()
	go p.watchReadiness(ctx, os.Getenv(agentapi.EnvPodIP))
	return p, nil
}

func (p *podProxy) readSettings(ctx context.Context) {
	text, err := os.ReadFile(p.config.SettingsFile)
	version := agentapi.SettingsVersion(string(text))
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil || version == p.version {
		return
	}
	p.version = version
	var settings agentapi.Settings
	if err := json.Unmarshal(text, &settings); err != nil && len(text) > 0 {
		p.log.Error("the proxy's settings are malformed, so the earlier ones stay", "error", err)
		return
	}
	if len(p.settings.Probes) == 0 || len(settings.Probes) == 0 {
		p.SetProbeFails(len(settings.Probes) > 0) // Until they have passed.
	}
	p.settings = settings
	p.Configure(settings)
	if len(settings.Checks) > 0 && !p.checks.begun {
		p.checks.begun = true
		go p.runChecks(ctx, settings.Checks)
	}
}

func (p *podProxy) runChecks(ctx context.Context, checks []agentapi.Check) {
	// The pod's address, as that is where requests arrive.
	err := runChecks(ctx, net.JoinHostPort(os.Getenv(agentapi.EnvPodIP), strconv.Itoa(int(p.config.Target))), checks)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.checks.passed = err == nil
	if err != nil {
		p.checks.failure, p.checks.reply = err.Error(), failedReply(err)
		p.log.Warn("a check of the canary has failed", "error", err)
	}
}

// addTo completes a verdict on the models with what the proxy knows.
func (p *podProxy) addTo(v agentapi.Verdict) agentapi.Verdict {
	if p == nil {
		return v
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	v.Settings, v.Tally, v.Recent, v.Hung = p.version, p.Tally(), p.Recent(), p.Hung()
	v.ServesBodies = p.ServesBodies()
	v.FailedCheck, v.FailedCheckReply = p.checks.failure, p.checks.reply
	v.AwaitsChecks = !p.checks.passed && (p.settings.AwaitChecks || len(p.settings.Checks) > 0)
	lacksDestination := p.config.Activator != nil && p.settings.ForwardTo == ""
	// While a Service has no ready pod, it sends new connections to a stopping pod that passes its probes, whose drain would never end.
	stopping := p.stoppingSince()
	hasLeft := !stopping.IsZero() && time.Since(stopping) >= p.config.StopDelayOrDefault()
	v.Ready = v.Ready && !v.Hung && !v.AwaitsChecks && !lacksDestination && !hasLeft && !p.settings.Crashed
	if v.Ready && p.settings.WorkerUnready {
		v.Ready, v.Group = false, agentapi.GroupVerdict{Message: "the leader waits for a worker to be ready", Unready: true}
	}
	v.PeerKey, v.Isolated = p.Membership()
	v.PassesOn = !v.Ready && p.PassesOn()
	return v
}

// stoppingSince returns when the pod was told to stop, or the zero time.
func (p *podProxy) stoppingSince() time.Time {
	marker, err := os.Stat(p.stoppingMarker)
	if err != nil {
		return time.Time{}
	}
	return marker.ModTime()
}

// loadedDigests lists the models that the server may have loaded. A model whose last check failed is "unverified".
func loadedDigests(v agentapi.Verdict) (digests []string) {
	for _, model := range v.Models {
		digests = append(digests, cmp.Or(model.Digest, "unverified"))
		for _, earlier := range model.Earlier {
			digests = append(digests, earlier.Digest)
		}
	}
	return digests
}

func (p *podProxy) setOpen(open bool) {
	if p != nil {
		p.SetOpen(open)
	}
}

func (p *podProxy) connections() int {
	if p == nil {
		return 0
	}
	return p.Connections()
}

// drainActivator is called on SIGTERM. A sidecar has drained before it gets that, but the activator is its pod's only container.
func (p *podProxy) drainActivator(ctx context.Context) {
	if p != nil && p.config.Activator != nil {
		p.Drain(ctx, func() bool { return true })
	}
}

func (p *podProxy) close() {
	if p != nil {
		p.Close(drainTime)
	}
}

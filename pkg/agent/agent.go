// Package agent is the sidecar that holds a model server back until its models
// verify, and takes its pod out of service when they stop verifying. It needs
// neither the controller nor the API server: it only answers the kubelet's probes.
// It also runs the pod's HTTP proxy, if there is one. With a proxy and no server, it is the activator.
package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/gate"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/monitor"
	"github.com/modelkeel/modelkeel/pkg/agent/internal/proxy"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// drainTime is for the last bytes of a server, which the kubelet stops before its sidecars.
const drainTime = 3 * time.Second

// Run runs the agent until ctx ends. It takes the arguments after the
// program's name, and its settings from the environment that the controller renders.
func Run(ctx context.Context, args []string) error {
	if slices.Equal(args, []string{agentapi.ArgExit}) {
		return nil
	}
	if len(args) == 2 && args[0] == agentapi.ArgStartupProbe {
		return probeStartup(ctx, args[1])
	}
	if len(args) == 2 && args[0] == agentapi.ArgStopping {
		return os.WriteFile(filepath.Join(args[1], markerStopping), nil, 0o600)
	}
	if len(args) > 0 || os.Getenv(agentapi.EnvConfig) == "" {
		return errors.New("the agent is started by a ModelServer's pod; to check a model by hand, use `kubectl modelkeel verify`")
	}
	var config agentapi.Config
	if err := json.Unmarshal([]byte(os.Getenv(agentapi.EnvConfig)), &config); err != nil {
		return fmt.Errorf("reading %s: %w", agentapi.EnvConfig, err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf(":%d", config.Port))
	if err != nil {
		return fmt.Errorf("%w; choose a free port with spec.agent.port", err)
	}
	defer listener.Close()
	debug.SetGCPercent(50) // So that the most files that a signature may list fit the default memory limit.
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	if !awaitPins(ctx, config.Models, log) {
		return nil
	}
	return serve(ctx, listener, config, os.Getenv(agentapi.EnvPodUID), log)
}

func serve(stopping context.Context, listener net.Listener, config agentapi.Config, podUID string, log *slog.Logger) error {
	limits, err := readLimits()
	if err != nil {
		return err
	}
	debug.SetMemoryLimit(limits.goMemory(0, 0))
	release := lockCachedModels(config.Models, log)
	defer release()

	ctx, fail := context.WithCancelCause(context.WithoutCancel(stopping))
	defer fail(nil)
	host, _, _ := net.SplitHostPort(listener.Addr().String())
	cannotListen := func(err error) { fail(fmt.Errorf("%w; choose free ports with spec.agent.port", err)) }
	hold, ownHold, registry := new(gate.Hold), new(gate.Hold), prometheus.NewRegistry()
	maxAtGate, maxAtProxy := limits.maxConnections(config)
	listenerFor := func(maxConnections int) gate.Options {
		return gate.Options{Host: host, MaxConnections: maxConnections, Hold: hold, OnError: cannotListen}
	}
	gate := gate.New(listenerFor(maxAtGate), config.Gates)
	defer gate.Drain(drainTime)
	var tracker *monitor.Tracker
	options := proxy.Options{Options: listenerFor(maxAtProxy), Gate: gate, Metrics: registry}
	if len(config.Models) > 0 { // The proxy then stays closed until the tracker has had a result.
		options.Digests = func() []string { return loadedDigests(tracker.Verdict()) }
	}
	proxy, err := startProxy(ctx, config, options, log)
	if err != nil {
		return err
	}
	defer proxy.close()
	if len(config.Gates) > 0 || config.Proxy != nil {
		go limits.adjustGoMemory(ctx, gate.Connections, proxy.connections)
	}
	open := &openness{group: config.Group == nil, set: func(open bool) {
		gate.SetOpen(open)
		proxy.setOpen(open)
	}}
	tracker = monitor.NewTracker(config, podUID, log, open.setModels)
	group := startGroup(ctx, config, groupPod{tracker: tracker, proxy: proxy, open: open, ownHold: ownHold, trafficHold: hold}, log)
	monitor.Start(ctx, config, tracker, func(held bool) {
		ownHold.Set(held)
		if !held {
			group.Reconsider(ctx) // The hash may have given another digest than the workers have.
		}
		hold.Set(held)
	}, registry)
	defer context.AfterFunc(stopping, func() {
		proxy.drainActivator(ctx)
		fail(nil)
	})()

	verdict := func() agentapi.Verdict { return proxy.addTo(group.AddTo(tracker.Verdict())) }
	handler := endpoints(tracker, proxy, group, verdict, metricsHandler(registry, verdict, gate))
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	stop := context.AfterFunc(ctx, func() { _ = server.Close() })
	defer stop()
	err = server.Serve(listener)
	if ctx.Err() == nil {
		return err
	}
	if stopping.Err() == nil {
		return context.Cause(ctx)
	}
	return nil
}

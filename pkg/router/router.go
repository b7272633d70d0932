// Package router gives the models of several ModelServers one OpenAI address. The chart deploys it, and the controller knows nothing of it.
package router

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/modelkeel/modelkeel/pkg/router/internal/catalog"
	"github.com/modelkeel/modelkeel/pkg/router/internal/keys"
)

const (
	apiAddress, metricsAddress = ":8080", ":8081"
	// stopDelay is how long a stopping router takes new requests, until every node knows that it has left the Service.
	stopDelay = 5 * time.Second
	// maxMemory stands in for the limit of a container that has none.
	maxMemory = 2 << 30
	// Connections get a quarter of the memory, and bodies half.
	bytesPerConnection = 64 << 10
)

type options struct {
	grants    catalog.Grants
	keysDir   string
	anonymous bool
	memory    int64
}

func parseFlags(args []string) (opts options, _ error) {
	flags := flag.NewFlagSet("router", flag.ContinueOnError)
	flags.Func("namespaces", "the names that each namespace may claim, as JSON", func(text string) error { return json.Unmarshal([]byte(text), &opts.grants) })
	flags.StringVar(&opts.keysDir, "keys", "", "folder with a file for each caller, which holds its API key")
	flags.BoolVar(&opts.anonymous, "anonymous", false, "admit every caller, in place of --keys")
	flags.Int64Var(&opts.memory, "memory-limit", maxMemory, "the container's limit in bytes")
	if err := flags.Parse(args); err != nil {
		return opts, err
	}
	if opts.anonymous == (opts.keysDir != "") {
		return opts, errors.New("give exactly one of --keys and --anonymous")
	}
	opts.memory = min(opts.memory, maxMemory)
	return opts, nil
}

// Run routes until ctx ends, and then until the last request has.
func Run(ctx context.Context, args []string) error {
	opts, err := parseFlags(args)
	if err != nil {
		return err
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return fmt.Errorf("the router runs in a pod of the chart: %w", err)
	}
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	klog.SetSlogLogger(log)
	debug.SetMemoryLimit(opts.memory * 7 / 8)
	h := newHandler(opts, log)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", apiAddress)
	if err != nil {
		return err
	}
	// Names and keys stay current while the router drains.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, running := errgroup.WithContext(running)
	if !opts.anonymous {
		h.loadKeys()
		go h.reloadKeys(running)
	}
	api := &http.Server{Handler: h, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 32 << 10}
	probes := &http.Server{Addr: metricsAddress, Handler: h.probes(), ReadHeaderTimeout: 10 * time.Second}
	group.Go(func() error { return catalog.Watch(running, config, opts.grants, h.publish) })
	group.Go(func() error {
		if err := api.Serve(netutil.LimitListener(listener, int(opts.memory/4/bytesPerConnection))); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(probes.ListenAndServe)
	select {
	case <-running.Done():
		return context.Cause(running)
	case <-ctx.Done():
	}
	h.stopping.Store(true)
	time.Sleep(stopDelay)                          //nolint:forbidigo // Nothing tells a pod when every node knows.
	err = api.Shutdown(context.WithoutCancel(ctx)) // The pod's grace period limits this.
	h.awaitLastScrape()
	return err
}

// awaitLastScrape lets whoever has scraped the router so far get the tokens of its last streams.
func (h *handler) awaitLastScrape() {
	before, deadline := h.scrapes.Load(), time.Now().Add(time.Minute)
	for tick := time.Tick(time.Second); before > 0 && time.Now().Before(deadline); {
		scraped := h.scrapes.Load() > before
		<-tick // That page is then out.
		if scraped {
			return
		}
	}
}

func (h *handler) probes() http.Handler {
	mux := http.NewServeMux()
	page := promhttp.HandlerFor(h.metrics.registry, promhttp.HandlerOpts{})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		h.scrapes.Add(1)
		page.ServeHTTP(w, r)
	})
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if h.catalog.Load() == nil {
			http.Error(w, "the ModelServers have not been read yet", http.StatusServiceUnavailable)
		}
	})
	return mux
}

// loadKeys keeps the keys that it has if the folder cannot be read, as in the midst of the kubelet's update.
func (h *handler) loadKeys() {
	read, err := keys.Read(h.keysDir)
	if err != nil {
		h.log.Warn("cannot read the keys", "error", err)
	} else if earlier := h.keys.Swap(&read); !slices.Equal(*earlier, read) {
		h.log.Info("read the keys", "callers", len(read))
		if sharing := read.Sharing(); len(sharing) > 0 {
			h.log.Warn("these callers have the key of another, so their requests count as its", "callers", sharing)
		}
	}
}

func (h *handler) reloadKeys(ctx context.Context) {
	for tick := time.Tick(time.Second); ; {
		select {
		case <-tick:
			h.loadKeys()
		case <-ctx.Done():
			return
		}
	}
}

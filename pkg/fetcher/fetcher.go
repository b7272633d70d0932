// Package fetcher is the init container that downloads a pod's models before its agent starts.
//
// It ends only when every model is there. After a failure it waits and tries again, and does not
// exit, so that the controller can go on asking it for the cause and a corrected Secret takes effect.
package fetcher

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/modelkeel/modelkeel/pkg/fetcher/internal/cache"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

const (
	firstPause = 2 * time.Second
	maxPause   = 30 * time.Second
	// maxPauseAfterBadFile is longer, since each such attempt may download the file again.
	maxPauseAfterBadFile = 30 * time.Minute
)

// terminationLog is the file whose content the kubelet puts into the container's status.
const terminationLog = "/dev/termination-log"

// Run fetches the models, or ends with ctx. It takes the arguments after the
// program's name, and its settings from the environment that the controller renders.
func Run(ctx context.Context, args []string) error {
	if len(args) > 0 || os.Getenv(agentapi.EnvConfig) == "" {
		return errors.New("the fetcher is started by a ModelServer's pod; to download a model by hand, use `kubectl modelkeel pull`")
	}
	var config agentapi.FetchConfig
	if err := json.Unmarshal([]byte(os.Getenv(agentapi.EnvConfig)), &config); err != nil {
		return fmt.Errorf("reading %s: %w", agentapi.EnvConfig, err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf(":%d", config.Port))
	if err != nil {
		return fmt.Errorf("%w; choose a free port with spec.agent.port", err)
	}
	syscall.Umask(0o002)   // Pods of several users may share a cache through their fsGroup.
	debug.SetGCPercent(50) // As in the agent, for a signature of very many files.
	proposals, err := serve(ctx, listener, config, os.Getenv(agentapi.EnvPodUID), slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	if err != nil || proposals == "" {
		return err
	}
	return os.WriteFile(terminationLog, []byte(proposals), 0o600)
}

// serve returns the pins that it proposes, as a termination message.
func serve(ctx context.Context, listener net.Listener, config agentapi.FetchConfig, podUID string, log *slog.Logger) (proposals string, _ error) {
	status := newStatus(podUID, log)
	server := &http.Server{Handler: status.handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	defer server.Close()
	status.begin(config.Models[0].Model.Path)
	go func() { _ = server.Serve(listener) }() // Without it the fetch still works, and the status says less.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go status.publishPeriodically(ctx)

	storage := readEphemeralStorage()
	for _, model := range config.Models {
		status.begin(model.Model.Path)
		proposal, err := fetchUntilDone(ctx, job{Fetch: model, config: config, status: status, storage: storage, patience: cache.Patience})
		if err != nil {
			return "", err
		}
		proposals += proposal
		if model.Shared { // The next model's fetch may take hours, and may itself need room.
			release, err := cache.Hold(model.Volume, model.Version)
			if err != nil {
				return "", fmt.Errorf("marking %q as in use: %w", model.Model.Path, err)
			}
			defer release()
		}
		log.Info("fetched", "model", model.Model.Path, "source", model.URI)
	}
	return proposals, nil
}

func fetchUntilDone(ctx context.Context, j job) (proposal string, _ error) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier, pauses.MaxInterval = firstPause, 2, maxPause
	return backoff.Retry(ctx, func() (string, error) {
		proposal, err := j.run(ctx)
		if err != nil && ctx.Err() == nil {
			j.status.fail(j.explain(err))
		}
		pauses.MaxInterval = maxPause
		if (errors.Is(err, oms.ErrTampered) || errors.Is(err, errOtherModel)) && j.status.hasDownloaded() {
			pauses.MaxInterval = maxPauseAfterBadFile
		}
		if errors.Is(err, cache.ErrOutwaited) {
			j.patience = min(2*j.patience, time.Hour) // Pods that share a slow mirror would otherwise take turns for ever.
		}
		return proposal, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
}

package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// listenWait is how long the probe waits for an agent that has only just started to open its port.
const listenWait = 5 * time.Second

// probeStartup is the startup probe. It runs as a second process in the agent's container, and
// succeeds once the running agent lets the server start. Service meshes do not redirect 127.0.0.1.
func probeStartup(ctx context.Context, port string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort("127.0.0.1", port)+agentapi.PathStartup, nil)
	if err != nil {
		return err
	}
	direct := &http.Transport{DisableKeepAlives: true}
	response, err := direct.RoundTrip(request)
	for end := time.Now().Add(listenWait); errors.Is(err, syscall.ECONNREFUSED) && time.Now().Before(end); {
		<-time.After(50 * time.Millisecond)
		response, err = direct.RoundTrip(request)
	}
	if err != nil {
		return fmt.Errorf("asking the agent: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New("the models are not verified yet; `kubectl modelkeel why` gives the reason")
	}
	return nil
}

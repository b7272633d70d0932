package agent

import (
	"context"
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/gate"
)

// limits are the resources that the agent's container may use.
type limits struct{ memoryBytes, fileDescriptors uint64 }

func readLimits() (l limits, err error) {
	l.memoryBytes = math.MaxInt64
	if text := os.Getenv(agentapi.EnvMemoryLimit); text != "" {
		if l.memoryBytes, err = strconv.ParseUint(text, 10, 63); err != nil {
			return l, fmt.Errorf("reading %s: %w", agentapi.EnvMemoryLimit, err)
		}
	}
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return l, fmt.Errorf("reading the limit on open files: %w", err)
	}
	l.fileDescriptors = files.Cur
	return l, nil
}

func (l limits) maxConnections() int { return gate.MaxConnections(l.memoryBytes, l.fileDescriptors) }

// goMemory returns how much of the container's memory Go may fill before it collects garbage harder.
// A fifth is left for the program's code, the startup probe and the kernel, and more for the gate's sockets.
func (l limits) goMemory(connections int) int64 {
	return int64(l.memoryBytes)/5*4 - int64(connections)*gate.BytesPerConnection //nolint:gosec // It was parsed as 63 bits.
}

// adjustGoMemory keeps Go's soft memory limit in step with the gate's connections, until ctx ends.
func (l limits) adjustGoMemory(ctx context.Context, g *gate.Gate) {
	for tick, connections := time.Tick(time.Second), 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if now := g.Connections(); now != connections {
			connections = now
			debug.SetMemoryLimit(l.goMemory(connections))
		}
	}
}

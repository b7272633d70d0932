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

	"github.com/modelkeel/modelkeel/pkg/agent/internal/gate"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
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

// maxConnections divides half of the memory and of the file descriptors between the gate and the proxy.
// The other halves are left to verification, which the activator does without.
func (l limits) maxConnections(config agentapi.Config) (atGate, atProxy int) {
	switch {
	case config.Proxy == nil:
		return l.half().connections(gate.BytesPerConnection), 0
	case config.Proxy.Activator != nil:
		spare := limits{l.memoryBytes - min(l.memoryBytes/2, agentapi.ActivatorBaseBytes), l.fileDescriptors / 10 * 9}
		return 0, spare.connections(agentapi.BytesPerProxyConnection)
	case len(config.Gates) == 0:
		return 0, l.half().connections(agentapi.BytesPerProxyConnection)
	}
	quarter := l.half().half()
	return quarter.connections(gate.BytesPerConnection), quarter.connections(agentapi.BytesPerProxyConnection)
}

func (l limits) half() limits { return limits{l.memoryBytes / 2, l.fileDescriptors / 2} }

// connections returns how many fit in the limits. The ceiling is for an agent without a memory limit, and leaves ephemeral ports for dialling the server.
func (l limits) connections(bytesEach uint64) int {
	const descriptorsEach, ceiling = 2, 10_000
	return int(min(l.memoryBytes/bytesEach, l.fileDescriptors/descriptorsEach, ceiling)) //nolint:gosec // At most the ceiling.
}

// goMemory returns how much of the container's memory Go may fill before it collects garbage harder. A fifth is left for the
// program's code, the startup probe and the kernel, and more for the sockets. Those are half of what a connection of the proxy takes.
func (l limits) goMemory(atGate, atProxy int) int64 {
	sockets := int64(atGate)*gate.BytesPerConnection + int64(atProxy)*agentapi.BytesPerProxyConnection/2
	return int64(l.memoryBytes)/5*4 - sockets //nolint:gosec // It was parsed as 63 bits.
}

// adjustGoMemory keeps Go's soft memory limit in step with the open connections, until ctx ends.
func (l limits) adjustGoMemory(ctx context.Context, atGate, atProxy func() int) {
	for tick, limit := time.Tick(time.Second), l.goMemory(0, 0); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if now := l.goMemory(atGate(), atProxy()); now != limit {
			limit = now
			debug.SetMemoryLimit(limit)
		}
	}
}

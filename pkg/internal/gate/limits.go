package gate

import (
	"errors"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// The memory that a connection takes at most, which is when neither side reads. Under cgroup v2 the
// kernel's share counts against the container too, and left to itself it grows to megabytes a socket.
//
//	                                     small     large
//	the client's receive buffer         64 KiB    64 KiB
//	the server's receive buffer         16 KiB   128 KiB
//	one unsent chunk in each direction  16 KiB   128 KiB
//	two sockets and two goroutines      32 KiB    32 KiB
const (
	smallConnectionBytes = 128 << 10
	largeConnectionBytes = 384 << 10

	// clientReceiveBuffer is not smaller because it limits how much a client can send in one round trip.
	clientReceiveBuffer = 64 << 10
	maxChunk            = 64 << 10

	// One connection in largeShare can have large buffers.
	largeShare = 16
	// BytesPerConnection is what a connection takes at most, averaged over a gate that is full.
	BytesPerConnection = (largeConnectionBytes + (largeShare-1)*smallConnectionBytes) / largeShare

	// connectionCeiling is for an agent without a memory limit. It also leaves ephemeral ports for dialling the server.
	connectionCeiling = 10_000
)

// bufferSizes are those of one connection.
type bufferSizes struct{ serverReceive, chunk int }

// Large buffers carry a long reply in fewer steps. New connections get them while there are any left, so
// that a few busy connections run at full speed. Among many, each carries only a small share of the traffic.
var (
	smallBuffers = bufferSizes{serverReceive: 16 << 10, chunk: 8 << 10}
	largeBuffers = bufferSizes{serverReceive: 128 << 10, chunk: maxChunk}
)

// MaxConnections returns how many connections fit in half of the agent's memory
// and half of its file descriptors. The other halves are left to verification.
func MaxConnections(memoryBytes, fileDescriptors uint64) int {
	const descriptorsPerConnection = 2
	return int(min(memoryBytes/2/BytesPerConnection, fileDescriptors/2/descriptorsPerConnection, connectionCeiling)) //nolint:gosec // At most the ceiling.
}

// limitBuffers returns a Control function for a dialer or listener. It fixes the size of the socket's
// receive buffer, and makes the socket take a new chunk only when the one before has been sent.
func limitBuffers(receiveBuffer int) func(network, address string, socket syscall.RawConn) error {
	return func(_, _ string, socket syscall.RawConn) (err error) {
		controlErr := socket.Control(func(fd uintptr) {
			err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, receiveBuffer/2) // Linux doubles the value.
			// A sandboxed kernel may lack this option, and the gate works without it.
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 1)
		})
		return errors.Join(controlErr, err)
	}
}

// sendFlags keep Linux from appending to a chunk that is still unsent, which TCP_NOTSENT_LOWAT does not prevent.
func sendFlags() int {
	if runtime.GOOS == "linux" {
		return unix.MSG_EOR
	}
	return 0
}

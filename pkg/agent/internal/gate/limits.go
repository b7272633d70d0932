package gate

import (
	"runtime"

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

	maxChunk = 64 << 10

	// One connection in largeShare can have large buffers.
	largeShare = 16
	// BytesPerConnection is what a connection takes at most, averaged over a gate that is full.
	BytesPerConnection = (largeConnectionBytes + (largeShare-1)*smallConnectionBytes) / largeShare
)

// bufferSizes are those of one connection.
type bufferSizes struct{ serverReceive, chunk int }

// Large buffers carry a long reply in fewer steps. New connections get them while there are any left, so
// that a few busy connections run at full speed. Among many, each carries only a small share of the traffic.
var (
	smallBuffers = bufferSizes{serverReceive: 16 << 10, chunk: 8 << 10}
	largeBuffers = bufferSizes{serverReceive: 128 << 10, chunk: maxChunk}
)

// sendFlags keep Linux from appending to a chunk that is still unsent, which TCP_NOTSENT_LOWAT does not prevent.
func sendFlags() int {
	if runtime.GOOS == "linux" {
		return unix.MSG_EOR
	}
	return 0
}

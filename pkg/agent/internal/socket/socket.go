// Package socket has what the gate and the proxy need of TCP beyond the standard library.
package socket

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// clientReceiveBuffer is not smaller because it limits how much a client can send in one round trip.
const clientReceiveBuffer = 64 << 10

// Listen returns a listener whose connections have limited buffers. Under cgroup v2 the kernel's
// buffers count against the container, and left to themselves they grow to megabytes a socket.
func Listen(host string, port int32) (*net.TCPListener, error) {
	config := net.ListenConfig{Control: LimitBuffers(clientReceiveBuffer)} // Accepted sockets inherit the limits.
	config.SetMultipathTCP(false)                                          // Its sockets do not obey them all.
	listener, err := config.Listen(context.Background(), "tcp", net.JoinHostPort(host, strconv.Itoa(int(port))))
	if err != nil {
		return nil, err
	}
	return listener.(*net.TCPListener), nil
}

// Accept passes each new connection to take, until the listener is closed.
func Accept(listener *net.TCPListener, take func(*net.TCPConn)) {
	for {
		switch conn, err := listener.AcceptTCP(); {
		case err == nil:
			take(conn)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			<-time.After(50 * time.Millisecond) // Out of file descriptors, until a connection ends.
		}
	}
}

// ServerAddress returns the address that the client dialled, with the server's port. So the server
// needs to listen nowhere else, and does not take the world for a caller on loopback.
func ServerAddress(client net.Conn, port int32) string {
	address := *client.LocalAddr().(*net.TCPAddr)
	address.Port = int(port)
	return address.String()
}

// Dial returns a connection with [LimitBuffers].
func Dial(ctx context.Context, address string, receiveBuffer int) (*net.TCPConn, error) {
	dialer := net.Dialer{Control: LimitBuffers(receiveBuffer)}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

// Peek waits until more than known bytes are unread. It copies them into the buffer, and leaves them unread.
// The error is [io.EOF] if the other side will send no more.
func Peek(conn *net.TCPConn, buffer []byte, known int) (n int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	waitErr := raw.Read(func(fd uintptr) (done bool) {
		ended := known > 0 && signals(fd, pollPeerClosed) // Asked first, so that the last bytes are not missed.
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			n, _, err = unix.Recvfrom(int(fd), buffer, unix.MSG_PEEK)
		}
		switch {
		case err != nil:
			return !errors.Is(err, unix.EAGAIN)
		case n == 0, n <= known && ended:
			err = io.EOF
		}
		return err != nil || n > known
	})
	if err = cmp.Or(waitErr, err); err != nil {
		return 0, err
	}
	return n, nil
}

// LimitBuffers returns a Control function for a dialer or listener. It fixes the size of the socket's
// receive buffer, and makes the socket take a new chunk only when the one before has been sent.
func LimitBuffers(receiveBuffer int) func(network, address string, socket syscall.RawConn) error {
	return func(_, _ string, socket syscall.RawConn) (err error) {
		controlErr := socket.Control(func(fd uintptr) {
			err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, receiveBuffer/2) // Linux doubles the value.
			// A sandboxed kernel may lack this option, and connections work without it.
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 1)
		})
		return errors.Join(controlErr, err)
	}
}

// Reset drops what the kernel has not sent yet, so that a stream that was cut does not pass for one that ended.
func Reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // Either call fails only if the connection has ended.
	_ = conn.Close()
}

// AwaitSent returns once the kernel has sent all that was written, or the connection has ended.
// The connection must have [LimitBuffers], which makes it writable only then.
func AwaitSent(conn *net.TCPConn) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Write(func(fd uintptr) (done bool) { return signals(fd, unix.POLLOUT) })
	}
}

// PeerHasLeft reports whether the other side has closed the connection, even if what it sent before is still unread.
func PeerHasLeft(conn *net.TCPConn) (left bool) {
	raw, err := conn.SyscallConn()
	return err != nil || raw.Control(func(fd uintptr) { left = signals(fd, pollPeerClosed) }) != nil || left
}

// signals reports whether the socket has the event now, or has failed.
func signals(fd uintptr, event int16) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: event}}, 0) //nolint:gosec // A descriptor is an int32.
		if !errors.Is(err, unix.EINTR) {
			return n != 0
		}
	}
}

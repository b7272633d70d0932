package gate

import (
	"errors"
	"io"
	"sync"
	"syscall"
)

// chunk is a copy of the first bytes in a socket's receive buffer. The bytes stay in that buffer until
// they have been sent on, so a connection that waits for a slow reader, or is held, needs no chunk.
type chunk struct {
	bytes [maxChunk]byte
	size  int
}

var chunks = sync.Pool{New: func() any { return new(chunk) }}

func (c *chunk) release() { chunks.Put(c) }

// peek waits until the socket is readable, and copies up to limit bytes. The chunk is empty at the end of the stream.
func peek(source syscall.RawConn, limit int) (data *chunk, err error) {
	waitErr := source.Read(func(fd uintptr) (done bool) {
		data = chunks.Get().(*chunk)
		data.size, err = ignoringEINTR(func() (int, error) {
			n, _, err := syscall.Recvfrom(int(fd), data.bytes[:limit], syscall.MSG_PEEK)
			return n, err
		})
		if err != nil {
			data.release()
			data = nil
		}
		return !errors.Is(err, syscall.EAGAIN)
	})
	if waitErr != nil {
		return nil, waitErr
	}
	return data, err
}

// forward sends as much of the chunk as the destination takes, removes that much from the source, and releases
// the chunk. If the destination takes nothing, forward releases the chunk first, and then waits until there is room.
func forward(destination, source syscall.RawConn, data *chunk) error {
	var sent int
	var sendErr error
	waitErr := destination.Write(func(fd uintptr) (done bool) {
		if data == nil {
			return true
		}
		sent, sendErr = ignoringEINTR(func() (int, error) { return syscall.SendmsgN(int(fd), data.bytes[:data.size], nil, nil, sendFlags()) })
		if errors.Is(sendErr, syscall.EAGAIN) {
			data.release()
			data, sendErr = nil, nil
		}
		return data != nil
	})
	if data != nil {
		defer data.release()
	}
	switch {
	case waitErr != nil:
		return errUnwritable
	case sendErr != nil:
		// Left unread, these bytes would turn the source's close into a reset.
		return errors.Join(errUnwritable, discard(source, data.bytes[:data.size]))
	case data == nil:
		return nil
	}
	return discard(source, data.bytes[:sent])
}

// discard reads as many bytes as fit in scratch. They have been peeked, so it never has to wait.
func discard(source syscall.RawConn, scratch []byte) (err error) {
	controlErr := source.Control(func(fd uintptr) {
		for len(scratch) > 0 && err == nil {
			var n int
			n, err = ignoringEINTR(func() (int, error) { return syscall.Read(int(fd), scratch) })
			if n == 0 {
				err = io.ErrUnexpectedEOF
			}
			scratch = scratch[max(n, 0):]
		}
	})
	return errors.Join(controlErr, err)
}

func ignoringEINTR(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, syscall.EINTR) {
			return n, err
		}
	}
}

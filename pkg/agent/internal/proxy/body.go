package proxy

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
)

// requestBody is a request's body on its way through. A request can be sent elsewhere only while no transport has read any of it.
type requestBody struct {
	from io.Reader
	wait *serverWait
	// free is set if the start of the body was read ahead, and returns that memory to its budget.
	free func()
	// ended is true once all of it has been read, and failed if the client sent less or sent nonsense.
	ended, failed atomic.Bool
	// released is true once the request is over. A transport may go on reading after that.
	released atomic.Bool
}

// loan is one transport's use of the body.
type loan struct {
	body  *requestBody
	state atomic.Int32
}

// The states of a loan.
const (
	loanUnread int32 = iota
	loanRead
	loanRecalled
)

func (l *loan) Read(data []byte) (int, error) {
	b := l.body
	l.state.CompareAndSwap(loanUnread, loanRead)
	if l.state.Load() == loanRecalled || b.released.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	b.wait.pause()
	defer b.wait.resume()
	n, err := b.from.Read(data)
	if errors.Is(err, io.EOF) {
		b.ended.Store(true)
	} else if err != nil {
		b.failed.Store(true)
	}
	return n, err
}

// Close leaves the body to the HTTP server, which closes it when the request is over.
func (l *loan) Close() error { return nil }

// recall takes the body back, and reports whether that was in time. Without a body it always is.
func (l *loan) recall() bool {
	return l == nil || l.state.CompareAndSwap(loanUnread, loanRecalled) || l.state.Load() == loanRecalled
}

// addressed returns a copy of the request for one address, with a loan of its body. The loan is nil if there is no body.
func (e *exchange) addressed(out *http.Request, address string) (*http.Request, *loan) {
	out = new(*out)
	out.URL = new(*out.URL)
	out.URL.Host = address
	if e.body == nil {
		return out, nil
	}
	lent := &loan{body: e.body}
	out.Body = lent
	return out, lent
}

// wasTakenBack waits for the first byte of a body that a peer has passed on. If that peer has meanwhile sent the request elsewhere, none comes,
// and the server must not get the header either. Over HTTP/2 the peer's reset of the stream has already ended the request.
func (e *exchange) wasTakenBack() bool {
	if !e.passed || e.body == nil || e.request.ProtoMajor != 1 {
		return false
	}
	e.wait.pause()
	defer e.wait.resume()
	buffered := bufio.NewReaderSize(e.body.from, int(min(max(e.request.ContentLength, 0), writeBuffer)))
	e.body.from = buffered
	_, err := buffered.Peek(1)
	return err != nil && !errors.Is(err, io.EOF)
}

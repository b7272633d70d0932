package request

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"golang.org/x/sync/semaphore"
)

const (
	// MaxBodyBytes is above OpenAI's own limits, of 25 MB for audio and 50 MB for images.
	MaxBodyBytes = 64 << 20
	// A body up to smallBytes has a budget of its own, so that uploads cannot keep out chats.
	smallBytes = 1 << 20
	// A body up to tinyBytes is kept until its request ends. Go then sends it in one packet with the header.
	tinyBytes = 16 << 10
)

// The errors of [Budget.Read], beside those of its reader.
var (
	ErrTooLarge = errors.New("the body is larger than the limit, which is 64 MiB or a quarter of the router's memory, whichever is less")
	ErrNoRoom   = errors.New("the router holds too many request bodies at present")
)

// Budget is the memory that all bodies together may take.
type Budget struct {
	small, large *semaphore.Weighted
	// maxBody is less than MaxBodyBytes if such a body could never fit.
	maxBody int
}

// NewBudget gives a quarter of the bytes to small bodies.
func NewBudget(bytes int64) Budget {
	return Budget{semaphore.NewWeighted(bytes / 4), semaphore.NewWeighted(bytes - bytes/4), int(min(MaxBodyBytes, bytes/2))}
}

func (b Budget) poolFor(size int) *semaphore.Weighted {
	if size <= smallBytes {
		return b.small
	}
	return b.large
}

// Body is a whole body in memory.
type Body struct {
	budget Budget
	mu     sync.Mutex
	data   []byte
	// readers counts those that are open. A server may begin its reply before it has read the request.
	readers int
	sent    bool
}

// Read takes a length of -1 if that is unknown. It never waits for room: the clients that have begun could then wait for each other.
func (b Budget) Read(from io.Reader, length int64) (*Body, error) {
	if length > int64(b.maxBody) {
		return nil, ErrTooLarge
	}
	body := &Body{budget: b}
	for size := max(int(length)+1, 512); ; size = min(2*size, b.maxBody+1) {
		if !body.grow(size) {
			body.Release()
			return nil, ErrNoRoom
		}
		var err error
		for err == nil && len(body.data) < size {
			var n int
			n, err = from.Read(body.data[len(body.data):size])
			body.data = body.data[:len(body.data)+n]
		}
		if len(body.data) > b.maxBody {
			err = ErrTooLarge
		}
		if errors.Is(err, io.EOF) {
			return body, nil
		} else if err != nil {
			body.Release()
			return nil, err
		}
	}
}

func (b *Body) grow(size int) bool {
	if !b.budget.poolFor(size).TryAcquire(int64(size)) {
		return false
	}
	larger := append(make([]byte, 0, size), b.data...)
	b.Release()
	b.data = larger
	return true
}

// Bytes is valid until the body is released.
func (b *Body) Bytes() []byte { return b.data }

// Release returns the memory to the budget. It may be called again.
func (b *Body) Release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.budget.poolFor(cap(b.data)).Release(int64(cap(b.data)))
	b.data = nil
}

// Sent releases a body that is worth it, once its reply has begun and no transport reads it any more. The reply may stream for minutes.
func (b *Body) Sent() {
	b.mu.Lock()
	b.sent = true
	unused := b.readers == 0 && len(b.data) > tinyBytes
	b.mu.Unlock()
	if unused {
		b.Release()
	}
}

// Open returns a reader from the start.
func (b *Body) Open() (io.ReadCloser, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.data) <= tinyBytes {
		return io.NopCloser(bytes.NewReader(b.data)), nil
	}
	b.readers++
	return &reader{body: b}, nil
}

// reader has no reference of its own to the bytes, since a transport keeps its request for as long as the reply lasts.
type reader struct {
	body   *Body
	next   int
	closed bool
}

func (r *reader) Read(into []byte) (int, error) {
	r.body.mu.Lock()
	defer r.body.mu.Unlock()
	switch {
	case r.body.data == nil:
		return 0, io.ErrClosedPipe
	case r.next == len(r.body.data):
		return 0, io.EOF
	}
	n := copy(into, r.body.data[r.next:])
	r.next += n
	return n, nil
}

func (r *reader) Close() error {
	r.body.mu.Lock()
	if !r.closed {
		r.closed = true
		r.body.readers--
	}
	sent := r.body.sent
	r.body.mu.Unlock()
	if sent {
		r.body.Sent()
	}
	return nil
}

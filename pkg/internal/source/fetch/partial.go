package fetch

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

// rangeSize is how much of a file one request asks for. Tests make it smaller.
var rangeSize int64 = 16 << 20

// partial is a file that is being downloaded. Its ranges are written side by side, each from its start.
//
// The file on disk is longer than the one that is downloaded: after the content comes a count of 8 bytes for
// each range, of how much of it has been written. So a later process can resume.
type partial struct {
	file *os.File
	size int64

	mu      sync.Mutex
	written []int64
	// grown is closed and replaced when more has been written.
	grown chan struct{}
}

// partialName changes with all that must stay the same for a download to be resumed.
func partialName(file *wantedFile) string {
	content := file.Digest
	switch {
	case content != "":
	case file.tag != "" && bootID() != "":
		// No hash would show what a power cut has taken from such a file.
		content = file.tag + " " + bootID()
	default:
		content = rand.Text()
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %s %d %d", file.Name, content, file.Size, rangeSize)))
}

func rangeCount(size int64) int64 { return (size + rangeSize - 1) / rangeSize }

// readPartial takes over a file, and reads how much of it an earlier process has written.
func readPartial(file *os.File, size int64) *partial {
	p := &partial{file: file, size: size, written: make([]int64, rangeCount(size)), grown: make(chan struct{})}
	counts := make([]byte, 8*len(p.written))
	_, _ = file.ReadAt(counts, size) // What is not there counts as nothing.
	for i := range p.written {
		start, end := p.bounds(i)
		p.written[i] = min(max(0, int64(binary.LittleEndian.Uint64(counts[8*i:]))), end-start) //nolint:gosec // Any value is clamped.
	}
	return p
}

func (p *partial) bounds(index int) (start, end int64) {
	start = int64(index) * rangeSize
	return start, min(start+rangeSize, p.size)
}

// rest returns what is still missing of a range.
func (p *partial) rest(index int) (start, end int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	start, end = p.bounds(index)
	return start + p.written[index], end
}

func (p *partial) total() (sum int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, written := range p.written {
		sum += written
	}
	return sum
}

// append adds to a range. Only one goroutine at a time may add to the same range.
func (p *partial) append(index int, data []byte) error {
	at, _ := p.rest(index)
	if _, err := p.file.WriteAt(data, at); err != nil {
		return err
	}
	p.mu.Lock()
	p.written[index] += int64(len(data))
	count := binary.LittleEndian.AppendUint64(nil, uint64(p.written[index])) //nolint:gosec // It is not negative.
	close(p.grown)
	p.grown = make(chan struct{})
	p.mu.Unlock()
	_, err := p.file.WriteAt(count, p.size+8*int64(index))
	return err
}

// follow returns a reader of the content that waits for each byte to be written, so that the file is hashed as it arrives.
func (p *partial) follow(ctx context.Context) io.Reader {
	var next int64
	return readerFunc(func(into []byte) (int, error) {
		for next < p.size {
			p.mu.Lock()
			index, grown := next/rangeSize, p.grown
			available := index*rangeSize + p.written[index] - next
			p.mu.Unlock()
			if available > 0 && ctx.Err() == nil {
				n, err := p.file.ReadAt(into[:min(int64(len(into)), available)], next)
				next += int64(n)
				if errors.Is(err, io.EOF) {
					return n, errors.New("a partial file has been cut short")
				}
				return n, err
			}
			select {
			case <-grown:
			case <-ctx.Done():
				return 0, context.Cause(ctx)
			}
		}
		return 0, io.EOF
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

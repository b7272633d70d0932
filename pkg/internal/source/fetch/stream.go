package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"time"
)

var (
	errStalled = errors.New("the source has stopped sending")
	errTooMuch = errors.New("the source sent more bytes than it announced")
	// errNoRanges is for a source that sends the whole file when it is asked for a part.
	errNoRanges = errors.New("the source ignores ranges")
)

// stream reads a range of a remote file. If the connection breaks or stalls, it asks for the rest.
type stream struct {
	ctx    context.Context //nolint:containedctx // Read takes none.
	source Source
	file   File
	// next is the offset of the byte that Read returns next.
	next, end int64
	// needsRanges makes Read fail with errNoRanges, where it would otherwise skip to its range.
	needsRanges bool

	// These belong to the open request, if there is one.
	body     io.ReadCloser
	cancel   context.CancelCauseFunc
	watchdog *time.Timer
	// skip is how many bytes of body come before next.
	skip int64
}

func (s *stream) Read(p []byte) (int, error) {
	if s.next == s.end {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), s.end-s.next)]
	n, err := s.readOnce(p)
	if errors.As(err, new(transientError)) {
		// Each Read has attempts of its own, so a transfer goes on for as long as it makes progress.
		failure := err
		n, err = retry(s.ctx, func(context.Context) (int, error) {
			if first := failure; first != nil {
				failure = nil
				return 0, first
			}
			return s.readOnce(p)
		})
	}
	s.next += int64(n)
	if err == nil && s.next == s.end {
		err = s.expectEnd()
	}
	if err != nil {
		return n, SourceError(err, fmt.Sprintf("downloading %.200q", s.file.Name))
	}
	return n, nil
}

// readOnce returns some bytes or an error, and not both.
func (s *stream) readOnce(p []byte) (int, error) {
	if s.body == nil {
		if err := s.request(); err != nil {
			_ = s.Close()
			return 0, err
		}
	}
	for {
		into := p
		if s.skip > 0 {
			into = p[:min(int64(len(p)), s.skip)]
		}
		s.watchdog.Reset(s.source.timeouts().download)
		n, err := s.body.Read(into)
		s.watchdog.Stop() // A slow disk is no stall of the source.
		switch {
		case n > 0 && s.skip == 0:
			return n, nil
		case n > 0:
			s.skip -= int64(n)
		case err != nil:
			_ = s.Close()
			return 0, transientError{error: fmt.Errorf("the transfer broke off: %v", err)} //nolint:errorlint // It must not match io.EOF.
		}
	}
}

func (s *stream) request() error {
	ctx, cancel := context.WithCancelCause(s.ctx)
	s.cancel, s.watchdog, s.skip = cancel, time.AfterFunc(s.source.timeouts().download, func() { cancel(errStalled) }), 0
	reply, err := s.source.Read(ctx, s.file.Name, s.next, s.end)
	if err != nil {
		return err
	}
	s.body = reply.Body
	switch start, end, size, ok := parseContentRange(reply.ContentRange); {
	case reply.IsWhole && s.needsRanges:
		return errNoRanges
	case reply.IsWhole:
		s.skip = s.next
	case ok && size != s.file.Size:
		return fmt.Errorf("its size changed from %d to %d bytes during the download; try again", s.file.Size, size)
	case !ok || start != s.next || end > s.end:
		return errors.New("the source sent another range than was asked for")
	}
	return nil
}

// expectEnd reads past the last byte, which also lets the connection be used again.
func (s *stream) expectEnd() error {
	defer s.Close()
	s.watchdog.Reset(s.source.timeouts().download)
	if n, _ := io.ReadFull(s.body, make([]byte, 1)); n > 0 {
		return errTooMuch
	}
	return nil
}

// Close ends the open request, if there is one.
func (s *stream) Close() error {
	if s.body != nil {
		_ = s.body.Close() // Only what was read matters.
	}
	if s.cancel != nil {
		s.watchdog.Stop()
		s.cancel(nil)
	}
	s.body, s.cancel = nil, nil
	return nil
}

var contentRange = regexp.MustCompile(`^bytes ([0-9]{1,18})-([0-9]{1,18})/([0-9]{1,18})$`)

// parseContentRange returns the range from start up to end, and the size of the whole file.
func parseContentRange(header string) (start, end, size int64, ok bool) {
	match := contentRange.FindStringSubmatch(header)
	if match == nil {
		return 0, 0, 0, false
	}
	start, _ = strconv.ParseInt(match[1], 10, 64) // 18 digits always fit.
	last, _ := strconv.ParseInt(match[2], 10, 64)
	size, _ = strconv.ParseInt(match[3], 10, 64)
	return start, last + 1, size, start <= last && last < size
}

package oms

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxSignatureBytes is the size of the largest signature file that is read.
	MaxSignatureBytes = 64 << 20
	// maxMetadataBytes limits all of a bundle but its payload. That part is parsed before anything is authenticated.
	maxMetadataBytes = 1 << 20
)

// decodeBundle parses a signature file of the given size. It authenticates nothing.
//
// Nearly all of a large signature is one base64 string, the payload. A JSON decoder would keep that
// string in memory beside its decoded form, so the payload is decoded straight from the file, and
// only the text around it is parsed as JSON. At 200,000 files that saves up to a fifth of an agent's 128 MiB.
func decodeBundle(file io.Reader, size int64) (*bundle, error) {
	text, length := openText(file, size)
	if length > MaxSignatureBytes {
		return nil, fmt.Errorf("is larger than the limit of %d MiB", MaxSignatureBytes>>20)
	}
	b := &bundle{}
	if err := b.readMetadata(text, payloadStart); err != nil {
		return nil, err
	}
	payload, err := readPayload(text, length)
	if err != nil {
		return nil, fmt.Errorf("is not a Sigstore bundle: its payload: %w", err)
	}
	if err := b.readMetadata(text, nil); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(b.metadata, b); err != nil {
		return nil, fmt.Errorf("is not a Sigstore bundle: %.200w", err)
	}
	if len(b.Envelope.Payload) > 0 {
		return nil, errors.New("holds more than one payload")
	}
	b.Envelope.Payload = payload
	return b, nil
}

// openText reads a file as UTF-8 without a byte order mark, and returns the length of that text if it is all ASCII.
func openText(file io.Reader, size int64) (text *bufio.Reader, length int64) {
	raw := bufio.NewReaderSize(io.LimitReader(file, size), 64<<10)
	if mark, _ := raw.Peek(2); string(mark) == "\xff\xfe" || string(mark) == "\xfe\xff" {
		size /= 2
	}
	return bufio.NewReader(transform.NewReader(raw, unicode.BOMOverride(transform.Nop))), size
}

// payloadStart matches text that ends with the opening quote of the payload.
var payloadStart = regexp.MustCompile(`^"payload"\s*:\s*"$`)

// readMetadata appends to the bundle's metadata until the file ends, or until the last three quotes
// and the text between them match stop. A nil stop never matches.
func (b *bundle) readMetadata(text *bufio.Reader, stop *regexp.Regexp) error {
	var quotes [3]int
	for {
		c, err := text.ReadByte()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case len(b.metadata) == maxMetadataBytes:
			return fmt.Errorf("is not a Sigstore bundle, or holds more than the limit of %d MiB besides its payload", maxMetadataBytes>>20)
		}
		b.metadata = append(b.metadata, c)
		if c == '"' && stop != nil {
			quotes = [3]int{quotes[1], quotes[2], len(b.metadata) - 1}
			if stop.Match(b.metadata[quotes[0]:]) {
				return nil
			}
		}
	}
}

// readPayload decodes base64 up to the closing quote. The text is no longer than maxLength.
func readPayload(text *bufio.Reader, maxLength int64) ([]byte, error) {
	if _, err := text.Peek(1); errors.Is(err, io.EOF) {
		return nil, nil // The file has no payload.
	}
	payload := bytes.NewBuffer(make([]byte, 0, base64.StdEncoding.DecodedLen(int(maxLength))+bytes.MinRead))
	_, err := payload.ReadFrom(base64.NewDecoder(base64.StdEncoding, jsonStringReader{text}))
	return payload.Bytes(), err
}

// jsonStringReader reads the rest of a JSON string of ASCII characters. It leaves the closing quote unread.
type jsonStringReader struct{ text *bufio.Reader }

func (r jsonStringReader) Read(p []byte) (int, error) {
	next, err := r.text.Peek(1)
	switch {
	case errors.Is(err, io.EOF):
		return 0, errors.New("unexpected end of JSON input")
	case err != nil || len(p) == 0:
		return 0, err
	case next[0] == '"':
		return 0, io.EOF
	case next[0] == '\\':
		if p[0], err = r.readEscape(); err != nil {
			return 0, err
		}
		return 1, nil
	}
	next, _ = r.text.Peek(min(len(p), r.text.Buffered()))
	if end := bytes.IndexAny(next, `"\`); end >= 0 {
		next = next[:end]
	}
	return r.text.Read(p[:len(next)])
}

// readEscape reads a sequence such as \/ or \u002B, which some JSON writers put in base64.
func (r jsonStringReader) readEscape() (byte, error) {
	sequence, err := r.text.Peek(len(`\u0000`))
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	if bytes.HasPrefix(sequence, []byte(`\/`)) { // Go has no such escape.
		_, err = r.text.Discard(2)
		return '/', err
	}
	char, _, tail, err := strconv.UnquoteChar(string(sequence), '"')
	if err != nil || char < 0 || char > '~' {
		return 0, fmt.Errorf("%q is not base64", sequence)
	}
	_, err = r.text.Discard(len(sequence) - len(tail))
	return byte(char), err
}

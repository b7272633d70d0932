package oms

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/zeebo/blake3"
	"golang.org/x/crypto/blake2b"
)

// Hash names the hash of a model's files. The model's own digest is always a SHA-256.
type Hash string

// The values of Hash.
const (
	SHA256 Hash = "sha256"
	// BLAKE2b has 512 bits.
	BLAKE2b Hash = "blake2b"
	BLAKE3  Hash = "blake3"
)

const hashNames = "sha256, blake2b and blake3"

var hashes = map[Hash]func() hash.Hash{
	SHA256: sha256.New,
	BLAKE2b: func() hash.Hash {
		h, _ := blake2b.New512(nil) // Only a key can be refused.
		return h
	},
	BLAKE3: func() hash.Hash { return blake3.New() },
}

// hashNamed reads a hash's name in any of the signers' spellings: "file-sha256", "sha256-sharded-1000".
func hashNamed(name string) Hash {
	name, _, _ = strings.Cut(strings.TrimPrefix(name, "file-"), "-sharded-")
	return Hash(name)
}

// span is the bytes of a file from start up to end.
type span struct{ start, end int64 }

var wholeFile = span{0, -1}

func (s span) length(fileSize int64) int64 {
	if s == wholeFile {
		return fileSize
	}
	return s.end - s.start
}

// A buffer is small enough to stay in a core's cache between the read and the hash.
type buffer [128 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// openRegular never blocks on a FIFO that was put in a file's place.
func openRegular(path string) (*os.File, int64, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errNotRegular
	}
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return f, info.Size(), nil
}

// errResized says that a file does not have the size that it is known to need.
var errResized = errors.New("has changed in size")

// hashPart returns the digest of a part of a file, in hex. The file must have the given size.
// That may be AnySize if the part is the whole file.
func hashPart(ctx context.Context, algorithm Hash, path string, part span, size int64, progress func(bytes int64)) (string, error) {
	f, actual, err := openRegular(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	switch {
	case size == AnySize:
		part.end = actual + 1 // Enough to see that it has grown, and a writer cannot keep this busy for ever.
	case size != actual:
		return "", errResized
	case part == wholeFile:
		part.end = size
	}
	digest, _, err := hashStream(algorithm, readerUntil{ctx.Err, io.NewSectionReader(f, part.start, part.end-part.start)}, progress)
	return digest, err
}

// hashStream returns the digest of all that r yields, in hex, and how many bytes that was.
func hashStream(algorithm Hash, r io.Reader, progress func(bytes int64)) (digest string, total int64, err error) {
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	for h := hashes[algorithm](); ; {
		n, err := r.Read(buf[:])
		h.Write(buf[:n])
		total += int64(n)
		if progress != nil && n > 0 {
			progress(int64(n))
		}
		if err == io.EOF { // An error that only wraps EOF is a failure.
			return hex.EncodeToString(h.Sum(nil)), total, nil
		}
		if err != nil {
			return "", total, err
		}
	}
}

// readerUntil ends a long read when its context does.
type readerUntil struct {
	err func() error
	io.Reader
}

func (r readerUntil) Read(p []byte) (int, error) {
	if err := r.err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}

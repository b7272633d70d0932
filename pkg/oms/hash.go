package oms

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
)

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

// hashFile returns the file's SHA-256 in hex. It stops one read past the size
// that the file had when opened, so a writer cannot keep it busy for ever.
func hashFile(ctx context.Context, path string, progress func(bytes int64)) (string, error) {
	f, size, err := openRegular(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)

	h := sha256.New()
	for read := int64(0); read <= size; {
		if err := ctx.Err(); err != nil {
			return "", err
		}
		n, err := f.Read(buf[:])
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return "", err
		}
		h.Write(buf[:n])
		read += int64(n)
		if progress != nil {
			progress(int64(n))
		}
	}
	return hex.EncodeToString(h.Sum(nil)), nil
}

// eachFile calls do with the index of each file, in parallel, until one call
// fails. The largest files go first, so that the workers finish together.
func eachFile(ctx context.Context, files []Entry, workers int, do func(ctx context.Context, i int) error) error {
	order := make([]int, len(files))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(files[b].Info.Size(), files[a].Info.Size()) })
	if workers <= 0 {
		workers = runtime.GOMAXPROCS(0)
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, i := range order {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error { return do(groupCtx, i) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

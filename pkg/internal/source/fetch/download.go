package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

const (
	// connections is how many ranges are requested at once, of all files together.
	connections = 24
	// writeSize is how much of a range is written at a time. For larger writes Linux takes large blocks
	// of memory, which a virtual machine has often given back to its host: clearing those took half of a download's time.
	writeSize = 128 << 10
	// partialMode lets a pod of another user in the same fsGroup take a download over.
	partialMode = 0o664
)

var buffers = sync.Pool{New: func() any { return new([writeSize]byte) }}

// downloader downloads the files of one model.
type downloader struct {
	*run
	connections *semaphore.Weighted
	// count adds to the bytes that are done.
	count func(bytes int64)
}

// download leaves a whole file that has verified in the staging folder, and notes its digest.
func (d *downloader) download(ctx context.Context, file *wantedFile) error {
	err := d.downloadOnce(ctx, file)
	if errors.Is(err, oms.ErrTampered) && file.resumed > 0 && ctx.Err() == nil {
		// The fault may be in what was kept, as it is after a power cut.
		err = d.downloadOnce(ctx, file)
	}
	return err
}

func (d *downloader) downloadOnce(ctx context.Context, file *wantedFile) error {
	name := path.Join(d.Staging, file.partial)
	f, err := OpenOwn(d.Root, name, partialMode)
	if err != nil {
		return err
	}
	defer f.Close()
	p := readPartial(f, file.Size)
	preallocate(f, file.Size)

	err = d.transfer(ctx, file, p, d.inRanges)
	if errors.Is(err, errNoRanges) {
		err = d.transfer(ctx, file, p, d.inOnePiece)
	}
	// A transfer that is cancelled for another file's fault ends with that file's error.
	if errors.Is(err, oms.ErrTampered) && ctx.Err() == nil {
		d.count(-p.total())
		return errors.Join(err, d.Root.Remove(name))
	} else if err != nil {
		return err
	}
	if d.LimitPageCache {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// transfer hashes a file while fill writes what is missing of it.
func (d *downloader) transfer(ctx context.Context, file *wantedFile, p *partial, fill func(context.Context, File, *partial) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return fill(ctx, File{Name: file.Name, Size: file.Size}, p) })
	var digest string
	group.Go(func() (err error) {
		digest, err = d.check(file, p.follow(ctx))
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	file.Digest = digest
	return nil
}

// inRanges takes each connection that becomes free. The ranges start in order, so that the hash follows closely.
func (d *downloader) inRanges(ctx context.Context, file File, p *partial) error {
	group, groupCtx := errgroup.WithContext(ctx)
	for index := range p.written {
		start, end := p.rest(index)
		if start == end {
			continue
		}
		if d.connections.Acquire(groupCtx, 1) != nil {
			break
		}
		group.Go(func() error {
			defer d.connections.Release(1)
			content := &stream{ctx: groupCtx, source: d.Source, file: file, next: start, end: end, needsRanges: len(p.written) > 1}
			defer content.Close()
			return d.fill(p, index, content)
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// inOnePiece is for a source that can only send a whole file. It skips what has been written before.
func (d *downloader) inOnePiece(ctx context.Context, file File, p *partial) error {
	if err := d.connections.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.connections.Release(1)
	content := &stream{ctx: ctx, source: d.Source, file: file, end: file.Size}
	defer content.Close()
	for index := range p.written {
		start, _ := p.rest(index)
		if _, err := io.CopyN(io.Discard, content, start-content.next); err != nil {
			return err
		}
		if err := d.fill(p, index, content); err != nil {
			return err
		}
	}
	return nil
}

// fill writes the rest of a range from content, which is at the first byte that is missing.
func (d *downloader) fill(p *partial, index int, content io.Reader) error {
	buffer := buffers.Get().(*[writeSize]byte)
	defer buffers.Put(buffer)
	var flush flusher
	for at, end := p.rest(index); at < end; {
		n, readErr := d.readUpTo(content, buffer[:min(writeSize, end-at)])
		if errors.Is(readErr, errTooMuch) {
			return readErr
		}
		// What came before a failure is kept, so that it is not asked for again.
		if err := p.append(index, buffer[:n]); err != nil {
			return err
		}
		if readErr != nil {
			return readErr
		}
		at += int64(n)
		if d.LimitPageCache {
			flush.wrote(p.file, at, int64(n), at == end)
		}
	}
	return nil
}

// readUpTo is io.ReadFull, except that it keeps an error that comes with the last byte. It counts each read, so that a slow source shows progress.
func (d *downloader) readUpTo(r io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var read int
		read, err = r.Read(buffer[n:])
		n += read
		d.count(int64(read))
	}
	return n, err
}

// OpenOwn opens a file for reading and writing, and creates it if need be. It first removes anything else
// that has the name, such as a link to another file, so that nothing is written through that.
func OpenOwn(root *os.Root, name string, mode os.FileMode) (*os.File, error) {
	if info, err := root.Lstat(name); err == nil && !isOwnFile(info) {
		if err := root.RemoveAll(name); err != nil {
			return nil, fmt.Errorf("removing what is in the place of a file: %w", err)
		}
	}
	return root.OpenFile(name, os.O_RDWR|os.O_CREATE, mode)
}

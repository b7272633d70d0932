package fetch

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"

	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
)

// objectStore is one bucket of one maker. The Name of each File is an object's whole key.
// Each call makes its request once, and returns an error that a user can act on.
type objectStore interface {
	// listPage returns the page of a token, which is empty for the first page. next is empty after the last.
	listPage(ctx context.Context, prefix, token string) (objects []File, next string, err error)
	stat(ctx context.Context, key string) (File, error)
	// read gives the version of the tag, or any version for an empty tag. If that version is gone, it fails with errReplaced or ErrNoSuchFile.
	read(ctx context.Context, key, tag string, start, end int64) (Reply, error)
}

var errReplaced = errors.New("the object was replaced or deleted during the download; try again")

// bucket is a prefix in an object store.
type bucket struct {
	store  objectStore
	prefix string
	// seen has the File of each name as it was first seen, so that all of its ranges are of that version.
	seen sync.Map
}

func newBucket(ctx context.Context, from uri.URI, opts Options, newStore func(context.Context, string, Options) (objectStore, error)) (Source, error) {
	store, err := newStore(ctx, from.Location, opts)
	if err != nil {
		return nil, err
	}
	return &bucket{store: store, prefix: from.Path}, nil
}

func (*bucket) timeouts() timeouts { return timeouts{stallTimeout, stallTimeout} }

func (*bucket) Version() string { return "" }

func (b *bucket) List(ctx context.Context) (files []File, err error) {
	for token, entries := "", 0; entries == 0 || token != ""; {
		objects, err := withTimeout(stallTimeout, func(ctx context.Context) (objects []File, err error) {
			objects, token, err = b.store.listPage(ctx, b.prefix, token)
			return objects, err
		})(ctx)
		if err != nil {
			return nil, err
		}
		entries += len(objects) + 1
		if entries > 2*maxListed {
			return nil, fmt.Errorf("the prefix has more files than the limit of %d", maxListed)
		}
		for _, object := range objects {
			if object.Name = strings.TrimPrefix(object.Name, b.prefix); object.Name != "" {
				files = append(files, object)
			}
		}
	}
	if len(files) == 0 {
		return nil, b.explainAbsence(ctx, fmt.Errorf("there are no files under %.200q; correct the URI, or upload the model's folder there", b.prefix))
	}
	for _, file := range files {
		b.seen.Store(file.Name, file)
	}
	return files, nil
}

func (b *bucket) Size(ctx context.Context, name string) (int64, error) {
	if file, seen := b.seen.Load(name); seen {
		return file.(File).Size, nil
	}
	object, err := b.store.stat(ctx, b.prefix+name)
	if errors.As(err, new(transientError)) {
		return 0, err
	} else if err != nil {
		return 0, b.explainAbsence(ctx, err) // A store may also refuse to say that an object is missing.
	}
	file, _ := b.seen.LoadOrStore(name, object)
	return file.(File).Size, nil
}

// explainAbsence returns err, unless the URI names an object and no folder, as KServe's storageUri may.
func (b *bucket) explainAbsence(ctx context.Context, err error) error {
	if b.prefix == "" {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, stallTimeout, errStalled)
	defer cancel()
	key := strings.TrimSuffix(b.prefix, "/")
	if object, statErr := b.store.stat(ctx, key); statErr != nil || object.Size == 0 { // An empty object may mark a folder.
		return err
	}
	if below, _, _ := b.store.listPage(ctx, b.prefix, ""); len(below) > 0 { // Without the right to list, the object is all that is known.
		return err
	}
	for _, suffix := range []string{".tar", ".tar.gz", ".tgz", ".zip"} {
		if strings.HasSuffix(key, suffix) {
			return errors.New("the URI names one archive, and archives are not unpacked; unpack it, upload its files to a folder, and name that folder")
		}
	}
	return errors.New("the URI names one object, and a source is a folder; name the folder that holds it, and choose the file with source.include, or with --include")
}

func (b *bucket) Read(ctx context.Context, name string, start, end int64) (Reply, error) {
	var tag string
	if file, seen := b.seen.Load(name); seen {
		tag = file.(File).Tag
	}
	reply, err := b.store.read(ctx, b.prefix+name, tag, start, end)
	if tag != "" && errors.Is(err, ErrNoSuchFile) {
		return Reply{}, errReplaced
	}
	return reply, err
}

// unansweredError describes an SDK's request that got no answer, or none that the SDK could parse.
func unansweredError(err error) error {
	if sending, ok := errors.AsType[*url.Error](err); ok {
		err = sending // An SDK adds only empty fields to it.
	}
	return requestError(err)
}

// valueOf returns the zero value for a field that a store has left out.
func valueOf[T any](field *T) (value T) {
	if field != nil {
		return *field
	}
	return value
}

// unlessEmpty returns nil for a parameter that an SDK should leave out.
func unlessEmpty[T ~string](text T) *T {
	if text == "" {
		return nil
	}
	return &text
}

//go:build e2e

package e2e

import (
	"io"
	"sync/atomic"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
)

// objectStoreFS can give every file a new inode number, as the mount of an object store does. From then on, reading the weights waits.
type objectStoreFS struct {
	fuse.RawFileSystem
	renumbered, reading atomic.Bool
	resume              chan struct{}
}

func (f *objectStoreFS) renumber(attr *fuse.Attr) {
	if f.renumbered.Load() {
		attr.Ino += 1 << 30
	}
}

func (f *objectStoreFS) Lookup(cancel <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	defer f.renumber(&out.Attr)
	return f.RawFileSystem.Lookup(cancel, in, name, out)
}

func (f *objectStoreFS) GetAttr(cancel <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	defer f.renumber(&out.Attr)
	return f.RawFileSystem.GetAttr(cancel, in, out)
}

func (f *objectStoreFS) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	var file fuse.AttrOut
	f.RawFileSystem.GetAttr(cancel, &fuse.GetAttrIn{InHeader: in.InHeader}, &file)
	if isWeights := file.Size == uint64(len(model.Answer)+1); isWeights && f.renumbered.Load() {
		f.reading.Store(true)
		<-f.resume
	}
	return f.RawFileSystem.Open(cancel, in, out)
}

func TestNewInodeNumbersHoldNoRequestAndReplaceNoPod(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := model.New(t, s.Dir+"/bucket/llm")
	storage := &objectStoreFS{RawFileSystem: loopback(t, s.Dir+"/bucket"), resume: make(chan struct{})}
	mount(t, storage, s.Dir+"/remote")
	server := s.Server("llm", m)
	server.Spec.Template.Spec.Volumes[0] = node.HostPath("models", s.Dir+"/remote")
	connection, pod := s.Dial(s.Serve(server, model.Answer)), s.Pod(server)

	storage.renumbered.Store(true)
	s.Await("the agent to hash the weights again", func(c *assert.CollectT) { assert.True(c, storage.reading.Load()) })
	// A held request would wait until the hold timed out, and then be reset.
	err := connection.Get("/", io.Discard)
	close(storage.resume)
	require.NoError(t, err)
	assert.True(t, awaitVerdict(s, pod, passing).Ready)
}

//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// flakyFS fails as a network file system does whose client has died. It can do so for one process alone.
type flakyFS struct {
	fuse.RawFileSystem
	forAll  atomic.Bool
	forOnly atomic.Pointer[string]
}

func (f *flakyFS) unless(caller *fuse.InHeader, do func() fuse.Status) fuse.Status {
	// The caller is a thread.
	if process := f.forOnly.Load(); f.forAll.Load() || process != nil && exists(fmt.Sprintf("%s/task/%d", *process, caller.Pid)) {
		return fuse.Status(syscall.ENOTCONN)
	}
	return do()
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (f *flakyFS) Lookup(cancel <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	return f.unless(in, func() fuse.Status { return f.RawFileSystem.Lookup(cancel, in, name, out) })
}

func (f *flakyFS) GetAttr(cancel <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	return f.unless(&in.InHeader, func() fuse.Status { return f.RawFileSystem.GetAttr(cancel, in, out) })
}

func (f *flakyFS) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	return f.unless(&in.InHeader, func() fuse.Status { return f.RawFileSystem.Open(cancel, in, out) })
}

func (f *flakyFS) OpenDir(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	return f.unless(&in.InHeader, func() fuse.Status { return f.RawFileSystem.OpenDir(cancel, in, out) })
}

// loopback is a file system that shows a folder, and caches no attributes.
func loopback(t *testing.T, folder string) fuse.RawFileSystem {
	t.Helper()
	root, err := fs.NewLoopbackRoot(folder)
	require.NoError(t, err)
	return fs.NewNodeFS(root, &fs.Options{EntryTimeout: new(time.Duration), AttrTimeout: new(time.Duration)})
}

func mount(t *testing.T, files fuse.RawFileSystem, at string) {
	t.Helper()
	require.NoError(t, os.Mkdir(at, 0o755))
	server, err := fuse.NewServer(files, at, &fuse.MountOptions{DirectMountStrict: true, AllowOther: true})
	require.NoError(t, err)
	go server.Serve()
	require.NoError(t, server.WaitMount())
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(at, syscall.MNT_DETACH)) }) // Pods that are stopping still use it.
}

func TestAStorageOutageIsNeverTamperingAndAShortOneHeals(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := model.New(t, s.Dir+"/disk/llm")
	storage := &flakyFS{RawFileSystem: loopback(t, s.Dir+"/disk")}
	mount(t, storage, s.Dir+"/remote")
	server := s.Server("llm", m)
	server.Spec.Replicas, server.Spec.Template.Spec.Volumes[0] = new(int32(2)), node.HostPath("models", s.Dir+"/remote")
	server.Spec.ContinuousValidation.Interval = &metav1.Duration{Duration: time.Second}
	url := s.Serve(server, model.Answer)
	pods := s.Pods(server)
	recorded := s.Record(s.Cluster, server)

	storage.forAll.Store(true)
	began := time.Now()
	s.AwaitRefusal(url)
	s.AwaitBlocked(server, v1alpha1.ReasonModelUnreadable, "not connected")
	s.Await("five seconds of it", func(c *assert.CollectT) { assert.Greater(c, time.Since(began), 5*time.Second) })
	storage.forAll.Store(false)
	s.AwaitReady(server)

	storage.forOnly.Store(new(fmt.Sprint("/proc/", s.AgentPID(&pods[0]))))
	s.AwaitBlocked(server, v1alpha1.ReasonModelUnreadable, "delete the pod")
	assert.Equal(t, []string{pods[0].Name}, server.Status.Blockers[0].PodNames)
	s.AwaitAnswer(url, model.Answer)
	assert.Equal(t, []string{pods[0].Name, pods[1].Name}, s.PodNames(server))
	for _, entry := range recorded() {
		assert.NotRegexp(t, "Tampered|NotFound|SignatureInvalid", entry)
	}
}

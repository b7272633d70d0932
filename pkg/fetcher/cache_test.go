package fetcher

import (
	"context"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/source"
	"github.com/modelkeel/modelkeel/pkg/fetcher/internal/cache"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// startStalledPod begins an attempt whose source never sends the weights, and returns once that has the version's lock.
func (r *rig) startStalledPod() (result <-chan error) {
	usual := cache.Patience
	cache.Patience = 400 * time.Millisecond
	r.Cleanup(func() { cache.Patience = usual })
	stalled, asked := source.NewHuggingFace(r, "127.0.0.1"), make(chan struct{})
	stalled.Publish("main", r.model.Dir)
	var once sync.Once
	stalled.Intercept(func(w http.ResponseWriter, request *http.Request, serve http.HandlerFunc) {
		if !strings.HasSuffix(request.URL.Path, model.Weights) {
			serve(w, request)
			return
		}
		once.Do(func() { close(asked) })
		<-request.Context().Done()
	})
	j, done := r.job(), make(chan error, 1)
	j.SecretDir = r.TempDir()
	r.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "")
	for key, value := range stalled.Env() {
		r.Setenv(key, "") // Two jobs in one process restore the variables out of order.
		r.write(j.SecretDir+"/"+key, value)
	}
	r.write(j.SecretDir+"/HF_HUB_DOWNLOAD_TIMEOUT", "3600")
	go func() {
		_, err := j.run(r.Context())
		done <- err
	}()
	<-asked
	return done
}

func TestAPodWithAGoodSourceTakesOverFromOneThatHasStalled(t *testing.T) {
	r := newRig(t, 5000)
	stalled := r.startStalledPod()
	r.mustFetch()
	require.ErrorIs(t, <-stalled, cache.ErrOutwaited)
}

func TestAFetchThatFailsOrStallsDoesNotKeepItsRoomFromTheNextRelease(t *testing.T) {
	r := newRig(t, 5000)
	r.MaxBytes = 6000
	r.model.Flip(model.Weights)
	require.Regexp(t, "^tampered", r.attempt())
	r.publish(5001)
	stalled := r.startStalledPod()
	r.publish(5002)
	// The first attempt may see the start of the other download as progress.
	require.Eventually(t, func() bool { return r.attempt() == "" }, 20*time.Second, 10*time.Millisecond)
	require.ErrorIs(t, <-stalled, cache.ErrOutwaited)
}

func TestAWaitIsProgressOnlyWhileTheOtherPodMakesSome(t *testing.T) {
	r := newRig(t, 5000)
	holder, err := cache.Lock(t.Context(), r.root(), r.Version, func(bool) {})
	require.NoError(t, err)
	defer holder.Close()

	polls, progress := 0, false
	ctx, end := context.WithCancel(t.Context())
	defer end()
	_, err = cache.Lock(ctx, r.root(), r.Version, func(seen bool) {
		polls, progress = polls+1, seen
		switch {
		case polls < 3:
			assert.False(t, seen, "the holder does nothing")
		case polls == 3:
			_, worked, stop := holder.Work(t.Context(), 2*time.Second)
			t.Cleanup(stop)
			worked()
		case seen, polls == 100:
			end()
		}
	})
	require.ErrorIs(t, err, context.Canceled)
	assert.True(t, progress)

	s := r.job().status
	s.wait(false)
	assert.Zero(t, s.current.ProgressTime)
	s.wait(true)
	assert.NotZero(t, s.current.ProgressTime)
}

func TestAModelThatWouldGetItsPodEvictedIsNotDownloaded(t *testing.T) {
	r := newRig(t, 5000)
	r.Shared = false
	// The server has a limit in the template, a sidecar has the namespace's default, and the third container has none.
	for i, values := range [][2]string{{"2000", ""}, {"2999", "2999"}, {"90000000000", "0"}} {
		limit, request := agentapi.EphemeralStorageEnv(i)
		t.Setenv(limit, values[0])
		t.Setenv(request, values[1])
	}
	assert.Regexp(t, "^fetch: .*needs 4.9 KiB of ephemeral storage.*set resources.limits.ephemeral-storage", r.attempt())
	assert.Less(t, r.hub.Sent.Load(), int64(5000))

	limit, _ := agentapi.EphemeralStorageEnv(0)
	t.Setenv(limit, "2001")
	r.mustFetch()
	storage := readEphemeralStorage()
	require.NoError(t, storage.reserve("/a", 3000))
	require.NoError(t, storage.reserve("/a", 3000), "a second attempt at one model")
	require.Error(t, storage.reserve("/b", 3000))
}

func TestAnUnsignedModelWithTheWrongDigestKeepsNoRoomAndShowsNoProgress(t *testing.T) {
	r := unsignedRig(t)
	r.Shared, r.MaxBytes, r.Model.Digest, r.Version = true, 6000, "sha256:"+strings.Repeat("0", 64), agentapi.Version("team/"+strings.Repeat("0", 64))
	require.Regexp(t, "^tampered", r.attempt())

	lock, then := r.path(r.Version.Meta()+"/fetch.lock"), time.Now().Add(-time.Minute).Truncate(time.Second)
	require.NoError(t, os.Chtimes(lock, then, then))
	r.hub.Gated.Store(true)
	require.Regexp(t, "gated", r.attempt())
	info, err := os.Stat(lock)
	require.NoError(t, err)
	assert.True(t, then.Equal(info.ModTime()), "a pod that waits would take a failure for progress")

	r.hub.Gated.Store(false)
	r.Model.Digest, r.Version = r.model.Digest, agentapi.Version("team/"+strings.TrimPrefix(r.model.Digest, "sha256:"))
	r.mustFetch()
}

package oms_test

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

func TestSigningAgainNeverPutsAnUnsignedFileInTheModel(t *testing.T) {
	m := newModel(t)
	watcher, err := fsnotify.NewWatcher()
	require.NoError(t, err)
	defer watcher.Close()
	require.NoError(t, watcher.Add(m.Dir))
	m.Sign()
	for name := ""; name != "model.sig"; {
		select {
		case event := <-watcher.Events:
			name = filepath.Base(event.Name)
			require.Contains(t, []string{".github", "model.sig"}, name)
		case <-time.After(time.Minute):
			require.FailNow(t, "the signature was not replaced")
		}
	}
	assert.NoDirExists(t, m.Path(".github"))

	m.Write(".github/README", "theirs")
	m.Sign()
	left, err := filepath.Glob(m.Path(".github/*"))
	require.NoError(t, err)
	assert.Equal(t, []string{m.Path(".github/README")}, left)
}

func TestAStreamIsSignedOnlyAtItsAnnouncedSize(t *testing.T) {
	for size, want := range map[int64]error{3: oms.ErrUnreadable, 4: nil, 5: oms.ErrUnreadable} {
		open := func(context.Context) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("four")), nil }
		files, opts := []oms.Stream{{Name: "weights", Size: size, Open: open}}, oms.SignOptions{Signature: filepath.Join(t.TempDir(), "model.sig")}
		_, err := oms.SignStreams(t.Context(), "llm", files, must(oms.KeySigner(model.NewKey(t).Private)), opts)
		assert.ErrorIs(t, err, want, size)
	}
}

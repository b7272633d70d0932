package monitor

import (
	"context"
	"log/slog"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
)

// interruptingContext calls a function when a scan first looks at its context: after it has read the signature, and before it lists a file.
type interruptingContext struct {
	context.Context //nolint:containedctx // It is a context.
	interrupt       func()
}

func (c interruptingContext) Err() error {
	c.interrupt()
	return nil
}

func TestASignatureWithOnlyANewInodeNumberWasNotReplaced(t *testing.T) {
	path := model.New(t, t.TempDir()).Path("model.sig")
	sig := &signature{path: path, versions: versions{signature: stampOf(os.Stat(path))}}
	sig.versions.signature.inode++
	assert.False(t, sig.replaced(), "a replaced signature holds traffic")
	sig.versions.signature.ctime++
	assert.True(t, sig.replaced())
}

func TestAModelThatIsSwitchedUnderAScanIsNotComparedWithTheOldSignature(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		next := model.New(t, r.Dir+"-next")
		next.Write(model.Weights, "weights of another size")
		next.Key = r.Key
		next.Sign()
		s := newStorage(r.config.Models[0], r.config, nil, nil)
		m := newMonitor(s, r.config, newLanes(), NewTracker(r.config, "uid", slog.New(slog.DiscardHandler), nil), func(result checkResult) { assert.Empty(t, result.Message) }, nil)
		scan := func(ctx context.Context) {
			m.finishScan(s.scan(ctx, m.signature, m.ledger.files, m.layout, &job{}), m.ledger.now(), false)
		}
		scan(t.Context())
		for _, f := range m.ledger.files {
			m.finishHash(f, hashResult{before: f.stamp, after: f.stamp}, m.ledger.now())
		}

		scan(interruptingContext{t.Context(), sync.OnceFunc(func() {
			require.NoError(t, os.Rename(r.Dir, r.Dir+"-old"))
			require.NoError(t, os.Rename(next.Dir, r.Dir))
		})})
		scan(t.Context())
		assert.Equal(t, next.Digest, m.signature.Digest())
	})
}

package monitor

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

var signedStamp = stamp{inode: 1, size: 10, mtime: 100, ctime: 100}

// verifiedLedger returns a ledger whose one file has verified with signedStamp.
func verifiedLedger(t *testing.T) (*ledger, *file) {
	t.Helper()
	l := newLedger("/models")
	require.NoError(t, l.recordScan([]scannedFile{{entry: &oms.Entry{Name: "a", Path: "/models/a"}, stamp: signedStamp}}, l.now(), false))
	require.NoError(t, l.recordHash(l.files[0], hashResult{before: signedStamp, after: signedStamp}, l.now()))
	l.recordPass()
	return l, l.files[0]
}

func TestWhatAScanMakesOfANewStamp(t *testing.T) {
	for name, c := range map[string]struct {
		now               stamp
		touched, switched bool
		want              hashReason
		fails             bool
	}{
		"the same":                         {now: signedStamp, want: noHash},
		"only the inode number":            {now: stamp{2, 10, 100, 100}, want: routine},
		"the inode number, after a switch": {now: stamp{2, 10, 100, 100}, switched: true, want: newVersion},
		"only the ctime":                   {now: stamp{1, 10, 100, 200}, want: newAttributes},
		"the mtime, with an event":         {now: stamp{1, 10, 200, 200}, touched: true, want: newAttributes},
		"the mtime, with no event":         {now: stamp{1, 10, 200, 200}, want: newVersion},
		"another file with the same mtime": {now: stamp{2, 10, 100, 200}, want: newVersion},
		"the size":                         {now: stamp{1, 11, 200, 200}, want: newVersion, fails: true},
		"the size, behind a touch":         {now: stamp{1, 11, 200, 200}, touched: true, want: newVersion, fails: true},
	} {
		l, f := verifiedLedger(t)
		if c.touched {
			l.recordAttributes(f)
		}
		err := l.recordScan([]scannedFile{{entry: f.entry, stamp: c.now}}, l.now(), c.switched)
		assert.Equal(t, c.want, f.reason, name)
		assert.Equal(t, c.fails, err != nil, name)
		assert.Equal(t, c.want > routine, l.changed, "%s: whether a revoked pod needs replacement", name)
	}
}

func TestAScanThatBeganBeforeARenameSaysNothingOfThatFile(t *testing.T) {
	l, f := verifiedLedger(t)
	scanBegan, renamed := l.now(), stamp{2, 10, 200, 200}
	require.NoError(t, l.recordRename(f))
	require.NoError(t, l.recordHash(f, hashResult{before: renamed, after: renamed}, l.now()))
	require.NoError(t, l.recordScan([]scannedFile{{entry: f.entry, stamp: signedStamp}}, scanBegan, false))
	assert.Equal(t, noHash, f.reason)
}

func TestAVersionThatChangesUnderItsHashWasNotHashed(t *testing.T) {
	l, f := verifiedLedger(t)
	first, second := stamp{1, 10, 200, 200}, stamp{1, 10, 300, 300}
	err := l.recordHash(f, hashResult{before: first, after: second}, l.now())
	assert.ErrorContains(t, err, "changed again before it could be hashed")
	assert.True(t, l.hasUnhashedVersion())
}

func TestInodesThatAreRenumberedAllTheTimeLetAModelVerify(t *testing.T) {
	l := newLedger("/models")
	numbered := func(inode uint64) stamp { return stamp{inode, 10, 100, 100} }
	require.NoError(t, l.recordScan([]scannedFile{{entry: &oms.Entry{Name: "a"}, stamp: numbered(1)}}, l.now(), false))
	require.NoError(t, l.recordHash(l.files[0], hashResult{before: numbered(2), after: numbered(3)}, l.now()))
	assert.Equal(t, routine, l.files[0].reason)
}

func TestASizeThatTheHashCouldNotConfirmIsNotKept(t *testing.T) {
	l := newLedger("/models")
	halfCopied := stamp{1, 5, 50, 50}
	require.NoError(t, l.recordScan([]scannedFile{{entry: &oms.Entry{Name: "a"}, stamp: halfCopied}}, l.now(), false))
	// The copy ends before the hash opens the file, and the storage fails before the second stamp.
	require.NoError(t, l.recordHash(l.files[0], hashResult{before: halfCopied}, l.now()))
	assert.NoError(t, l.recordScan([]scannedFile{{entry: l.files[0].entry, stamp: signedStamp}}, l.now(), false))
}

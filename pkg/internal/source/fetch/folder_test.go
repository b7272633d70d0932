package fetch

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

func TestNothingIsWrittenThroughWhatWasPutThereBeforehand(t *testing.T) {
	for name, plant := range map[string]func(r *rig, victim string) error{
		"a link at a file":   func(r *rig, _ string) error { return os.Symlink("../victim/file", r.path(model.Weights)) },
		"an absolute one":    func(r *rig, victim string) error { return os.Symlink(victim+"/file", r.path(model.Weights)) },
		"a hard link":        func(r *rig, victim string) error { return os.Link(victim+"/file", r.path(model.Weights)) },
		"a link at a folder": func(r *rig, _ string) error { return os.Symlink("../victim", r.path("a b")) },
		"a link at the model": func(r *rig, _ string) error {
			_ = os.Remove(r.path("."))
			return os.Symlink("victim", r.volume+"/model")
		},
		"a link at staging":   func(r *rig, _ string) error { return os.Symlink("victim", r.volume+"/partial") },
		"a FIFO":              func(r *rig, _ string) error { return syscall.Mkfifo(r.path(model.Weights), 0o644) },
		"a folder at a file":  func(r *rig, _ string) error { return os.MkdirAll(r.path(model.Weights+"/x"), 0o755) },
		"a file at a folder":  func(r *rig, _ string) error { return os.WriteFile(r.path("a b"), nil, 0o644) },
		"a bad file":          func(r *rig, _ string) error { return os.WriteFile(r.path(model.Weights), []byte("bad"), 0o644) },
		"an unsigned file":    func(r *rig, _ string) error { return os.WriteFile(r.path(".gitignore"), nil, 0o644) },
		"a link at a partial": func(r *rig, _ string) error { return os.Symlink("../victim/file", r.partialOfWeights()) },
		"a hard link at that": func(r *rig, victim string) error { return os.Link(victim+"/file", r.partialOfWeights()) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			victim := r.volume + "/victim"
			require.NoError(t, os.Mkdir(victim, 0o755))
			require.NoError(t, os.WriteFile(victim+"/file", []byte("untouched"), 0o644))
			require.NoError(t, os.Mkdir(r.path("."), 0o755))
			require.NoError(t, plant(r, victim))
			r.mustFetch()
			assert.Equal(t, map[string]string{"file": "untouched"}, contentOf(t, victim))
		})
	}
}

func (r *rig) partialOfWeights() string {
	require.NoError(r, os.MkdirAll(r.volume+"/partial", 0o755))
	trust, err := oms.PublicKeys([]byte(r.model.Key.Public))
	require.NoError(r, err)
	signed, err := oms.Open(r.model.Dir, trust, oms.Options{})
	require.NoError(r, err)
	weights := signed.Files()[3]
	weights.Size = weightsSize
	return r.volume + "/partial/" + partialName(&wantedFile{SignedFile: weights})
}

func TestOnlyBadFilesAreFetchedAgainAndAnUnchangedStampIsTrusted(t *testing.T) {
	r := newRig(t)
	r.mustFetch()
	r.forbidWeights("they are good")
	require.NoError(t, os.Truncate(r.path("config.json"), 1<<40))
	require.NoError(t, os.WriteFile(r.path("a b/extra.py"), nil, 0o644))
	r.mustFetch()
	r.known = nil
	r.mustFetch()

	model.Flip(t, r.path(model.Weights))
	info, err := os.Lstat(r.path(model.Weights))
	require.NoError(t, err)
	r.known[model.Weights] = stampOf(oms.SignedFile{Digest: r.known[model.Weights].Digest}, info)
	require.NoError(t, r.fetch(), "the agent will hash it")
	r.hub.Intercept(nil)
	r.known = nil
	r.mustFetch()
}

func TestInAUsersFolderNothingIsDeleted(t *testing.T) {
	r := newRig(t)
	keep := func(j *Job) { j.Replace = ReplaceNothing }
	require.NoError(t, os.MkdirAll(r.path(".git"), 0o755))
	require.NoError(t, os.MkdirAll(r.path("notes"), 0o755))
	require.NoError(t, os.WriteFile(r.path(".git/HEAD"), nil, 0o644))
	require.NoError(t, os.WriteFile(r.path("notes/mine.txt"), nil, 0o644))
	require.NoError(t, os.Symlink("notes/mine.txt", r.path("config.json")))
	err := r.fetchWith(t.Context(), keep)
	assert.FileExists(t, r.path("config.json"))
	require.ErrorIs(t, err, ErrNotEmpty)
	assert.ErrorContains(t, err, `"notes/mine.txt"`)
	require.NoError(t, os.Remove(r.path("notes/mine.txt")))
	require.ErrorIs(t, r.fetchWith(t.Context(), keep), ErrOtherContent, "the link is the user's too")
	require.NoError(t, r.fetchWith(t.Context(), func(j *Job) { j.Replace = ReplaceBadFiles }))
	assert.FileExists(t, r.path(".git/HEAD"))
}

func TestTooLittleSpaceIsReportedBeforeTheDownload(t *testing.T) {
	r := newRig(t)
	require.NoError(t, os.Truncate(r.model.Path(model.Weights), 15<<40))
	r.forbidWeights("they do not fit")
	assert.Regexp(t, `the download needs 15 TiB of disk space, and only [0-9.]+ [KMGT]iB is free`, r.fetch())
}

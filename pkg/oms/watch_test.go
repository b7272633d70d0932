package oms_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

func openModel(t *testing.T, path string, m *model.Model, opts oms.Options) *oms.Model {
	t.Helper()
	opened, err := oms.Open(path, trustOf(t, m.Key), opts)
	require.NoError(t, err)
	return opened
}

func TestAFileOfAnotherSizeFailsWithoutBeingRead(t *testing.T) {
	m := model.New(t, t.TempDir())
	opened, size := openModel(t, m.Dir, m, oms.Options{}), int64(len(model.Answer)+1)
	weights := oms.Entry{Name: model.Weights, Path: m.Path(model.Weights)}
	var read int64
	count := func(bytes int64) { read += bytes }

	require.NoError(t, opened.CheckPart(t.Context(), weights, 0, size, count))
	require.NoError(t, os.Truncate(weights.Path, 1<<30))
	err := opened.CheckPart(t.Context(), weights, 0, size, count)
	assert.ErrorIs(t, err, oms.ErrTampered)
	assert.ErrorContains(t, err, "has changed in size")
	assert.Equal(t, size, read)
}

func TestTraceNamesEveryLinkOnTheWayToAFile(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	m := model.New(t, root+"/v1")
	require.NoError(t, os.Rename(m.Path(model.Weights), root+"/blob"))
	require.NoError(t, os.Symlink("../blob", m.Path(model.Weights)))
	require.NoError(t, os.Symlink("v1", root+"/current"))

	var way []string
	opened := openModel(t, root+"/current", m, oms.Options{AllowSymlinks: true})
	require.NoError(t, opened.Walk(t.Context(), func(oms.Entry) {}, func(path string) { way = append(way, path) }))
	assert.Subset(t, way, []string{root, root + "/current", root + "/v1", root + "/v1/" + model.Weights, root + "/blob"})
}

func TestASignedNameIsNeverIgnored(t *testing.T) {
	m := model.New(t, t.TempDir())
	opened := openModel(t, m.Dir, m, oms.Options{IgnorePaths: []string{"tokenizer"}})
	for name, want := range map[string]bool{
		"model.sig": true, ".git/HEAD": true, "tokenizer/cache": true, "tokenizer": false, "tokenizer/vocab.txt": false, "extra": false,
	} {
		assert.Equal(t, want, opened.Ignores(name), name)
	}
}

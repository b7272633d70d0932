package oms_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// verifyAll returns the report, and its problems as "type name".
func verifyAll(t *testing.T, m *model.Model, opts oms.Options) (report oms.Report, problems []string) {
	t.Helper()
	report, err := oms.VerifyAll(t.Context(), m.Dir, trustOf(t, m.Key), opts)
	require.NoError(t, err)
	for _, p := range report.Problems {
		problems = append(problems, fmt.Sprint(p.Type, " ", must(filepath.Rel(m.Dir, p.Err.Path))))
	}
	return report, problems
}

func TestEveryProblemIsReportedOnceAndChangedFilesComeFirst(t *testing.T) {
	for _, shardSize := range []int64{0, 2} {
		m := newModel(t)
		m.Write("linked/file", "signed")
		m.Write("linked.txt", "signed")
		m.Options.ShardSize = shardSize
		m.Sign()
		report, problems := verifyAll(t, m, oms.Options{})
		assert.Equal(t, oms.Report{Digest: m.Digest}, report, problems)

		m.Write(model.Weights, "every shard of this file differs")
		m.Flip("config.json")
		m.Remove("tokenizer")
		m.Write("tokenizer", "a file in place of a folder")
		m.Remove("linked.txt")
		m.Write("added", "new")
		moveAndLink(t, m, "linked")
		report, problems = verifyAll(t, m, oms.Options{})
		assert.Empty(t, report.Digest)
		assert.Equal(t, []string{
			"Changed config.json", "Changed weights.bin", "Missing linked.txt", "Missing tokenizer/vocab.txt",
			"Invalid linked", "Unsigned added", "Unsigned tokenizer",
		}, problems)
	}
}

func TestManyUnsignedFilesDoNotHideAChangedOne(t *testing.T) {
	m := newModel(t)
	for i := range oms.MaxProblems + 5 {
		m.Write(fmt.Sprintf("added-%03d", i), "")
	}
	m.Flip(model.Weights)
	report, problems := verifyAll(t, m, oms.Options{})
	require.Len(t, problems, oms.MaxProblems)
	assert.Equal(t, []string{"Changed weights.bin", "Unsigned added-000"}, problems[:2])
	assert.Equal(t, 6, report.Omitted)
}

func TestFilesInAnUnreadableFolderAreNotReportedAsMissing(t *testing.T) {
	m := newModel(t)
	m.Remove("tokenizer")
	// A name that is too long fails for root too, unlike a folder without permissions.
	require.NoError(t, os.Symlink(fmt.Sprintf("%0300d", 0), m.Path("tokenizer")))
	_, problems := verifyAll(t, m, oms.Options{AllowSymlinks: true})
	assert.Equal(t, []string{"Unreadable tokenizer"}, problems)
}

func TestACancelledCheckGivesNoReport(t *testing.T) {
	m := newModel(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	report, err := oms.VerifyAll(ctx, m.Dir, trustOf(t, m.Key), oms.Options{Progress: func(int64, int64) { cancel() }})
	assert.ErrorIs(t, err, context.Canceled)
	assert.Zero(t, report)
}

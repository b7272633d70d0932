package oms_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

func TestALinkIntoAnotherVolumeSaysWhatToSetInstead(t *testing.T) {
	root := must(filepath.EvalSymlinks(t.TempDir()))
	m := model.New(t, root+"/second/v1/llm")
	inFirst := model.New(t, root+"/first/llm")
	require.NoError(t, os.Symlink("../second/v1", root+"/first/current"))
	opts := oms.Options{Within: func(path string) bool { return !strings.HasPrefix(path, root+"/second") }}

	_, err := oms.Open(root+"/first/current/llm", trustOf(t, m.Key), opts)
	assert.ErrorIs(t, err, oms.ErrNotFound)
	assert.ErrorIs(t, err, oms.ErrLinkOutOfBounds)
	assert.ErrorContains(t, err, `to "../second/v1", which leads out of the model's volumes`)
	assert.ErrorContains(t, err, "under one mount, and make the link relative")
	assert.ErrorContains(t, err, fmt.Sprintf("set the model's path, and the server's argument, to the link's target, %q", m.Dir))

	opts.Signature = root + "/first/current/llm/model.sig"
	_, err = oms.Open(inFirst.Dir, trustOf(t, m.Key), opts)
	assert.ErrorContains(t, err, fmt.Sprintf("set the model's signature to the link's target, %q", m.Path("model.sig")))
}

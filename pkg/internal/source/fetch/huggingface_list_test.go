package fetch

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/source"
)

func TestAMirrorThatListsOnlyTheTopFolderLosesNoFile(t *testing.T) {
	r := newRig(t)
	t.Setenv("HF_ENDPOINT", r.hub.NewMirror(t, source.Mirror{Intercept: func(w http.ResponseWriter, request *http.Request, serve http.HandlerFunc) {
		if strings.Contains(request.URL.Path, "/tree/") {
			_, _ = w.Write([]byte(`[{"type": "file", "path": "config.json", "size": 2}, {"type": "directory", "path": "a b"}]`))
		} else {
			serve(w, request)
		}
	}}))
	files, err := Select(t.Context(), r.source(), Selection{})
	require.NoError(t, err)
	assert.Equal(t, slices.Sorted(maps.Keys(contentOf(t, r.model.Dir))), Job{Unsigned: Unsigned{Files: files}}.Names())
}

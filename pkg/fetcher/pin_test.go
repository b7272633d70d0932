package fetcher

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// pinned returns a rig whose source has no digest and has been fetched once, and the pin that this fetch has proposed.
func pinned(t *testing.T) (*rig, agentapi.Pin) {
	t.Helper()
	r := newRig(t, 5000)
	r.Shared, r.Model.Digest, r.Model.PinFile = false, "", t.TempDir()+"/name"
	r.mustFetch()
	pin := agentapi.ParseProposals(r.proposal)["name"]
	require.Equal(t, r.model.Digest, pin.Digest)
	require.Len(t, pin.Version, 40)
	r.write(r.Model.PinFile, pin.String())
	r.Volume = t.TempDir() // That of the next pod.
	return r, pin
}

// moveBranch publishes another model by the same signer.
func (r *rig) moveBranch() {
	other := model.Of(r, r.TempDir(), map[string]string{model.Weights: "other weights"})
	other.Key = r.model.Key
	other.Sign()
	r.hub.Publish("main", other.Dir)
}

func TestALaterPodFetchesThePinnedCommit(t *testing.T) {
	r, _ := pinned(t)
	r.moveBranch()
	r.mustFetch()
	assert.Equal(t, model.Read(t, r.model.Path(model.Weights)), model.Read(t, r.path(r.Version.Model()+"/"+model.Weights)))
	assert.Empty(t, r.proposal)
}

func TestANewSignatureOfThePinnedModelIsAccepted(t *testing.T) {
	r, _ := pinned(t)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(r.model.Dir)))
	r.model.Dir, r.model.Key = dir, model.NewKey(t)
	r.model.Sign()
	r.hub.Publish("main", dir)
	r.Model.PublicKey = r.model.Key.Public
	r.mustFetch()
}

func TestASourceThatHasLostThePinnedModelNamesRefetch(t *testing.T) {
	r, pin := pinned(t)
	r.moveBranch()
	for _, version := range []string{"", strings.Repeat("0", 40)} {
		r.write(r.Model.PinFile, agentapi.Pin{Digest: pin.Digest, Version: version}.String())
		assert.Regexp(t, "^fetch: .*another model than at its first fetch.*in place of "+pin.Digest+".*`kubectl modelkeel refetch`", r.attempt())
		assert.NoFileExists(t, r.path(r.Version.Model()+"/"+model.Weights))
	}
}

package render_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/decide/render"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

func TestTheAgentIsToldTheWayToEachModelButNotToASignature(t *testing.T) {
	r := mustRender(t, `volumes: [{name: node, hostPath: {path: /srv/models/}}, {name: cache, hostPath: {path: /cache}}], containers: [{name: a, volumeMounts: [
			{name: node, mountPath: /a, subPath: a, readOnly: true},
			{name: node, mountPath: /b, subPath: b, readOnly: true},
			{name: node, mountPath: /b.sig, subPath: b.sig, readOnly: true}]}]`,
		`models: [{path: /a, KEY}, {path: /b, signature: /b.sig, KEY}, {path: /c, digest: "sha256:1", source: {uri: "hf://a/b", cache: {volume: cache}}, KEY}]`)
	assert.Equal(t, agentapi.Mounts{
		{Path: "/a", VolumeRoot: "/modelkeel/volumes/node", SubPath: "a", HostPath: "/srv/models"},
		{Path: "/b", VolumeRoot: "/modelkeel/volumes/node", SubPath: "b", HostPath: "/srv/models"},
		{Path: "/b.sig"},
		{Path: "/c", VolumeRoot: "/modelkeel/volumes/cache", SubPath: "team/1/model", HostPath: "/cache"},
	}, r.config(t).Mounts[:4])
}

func TestAnImageVolumeWithAModelOrASignatureMustBeNamedByDigest(t *testing.T) {
	const pinned, tagged = "example.com/m@sha256:1", "example.com/m:v1"
	for _, c := range []struct{ model, signature, refused string }{{pinned, pinned, ""}, {tagged, pinned, "m"}, {pinned, tagged, "sig"}} {
		pod := fmt.Sprintf(`volumes: [{name: m, image: {reference: %q}}, {name: sig, image: {reference: %q}}, {name: tools, image: {reference: tools}}],
			containers: [{name: a, volumeMounts: [{name: m, mountPath: /m}, {name: sig, mountPath: /sig}, {name: tools, mountPath: /tools}]}]`, c.model, c.signature)
		invalid := render.Render(render.Input{Server: server(t, pod, "models: [{path: /m, signature: /sig/m.sig, KEY}]")}).Unsafe
		if c.refused == "" {
			assert.Empty(t, invalid)
			continue
		}
		require.Len(t, invalid, 1)
		assert.Equal(t, v1alpha1.ReasonInvalidSpec, invalid[0].Reason)
		assert.Contains(t, invalid[0].Message, fmt.Sprintf("the image volume %q", c.refused))
	}
}

//go:build integration

package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func TestOnlyARefetchEndsAPinAndARollbackBringsOneBack(t *testing.T) {
	s := newSpace(t)
	server := newServer(s)
	addModel(s, server)
	server.Spec.Models[0].Path, server.Spec.Models[0].Source = "/fetched", &v1alpha1.Source{URI: "hf://a/b"}
	serve(s, server)
	pinOf := func(number int64) string {
		s.AwaitObject(server, func(c *assert.CollectT) { assert.Equal(c, number, server.Status.CurrentRevision) })
		return s.Pod(server).Annotations[v1alpha1.AnnotationPins]
	}
	first := pinOf(1)
	assert.NotEmpty(t, first)

	mustPlugin(s, "refetch", "llm")
	assert.NoError(t, s.Refresh(server))
	assert.EqualValues(t, 2, server.Status.LatestRevision, "a wait for Ready that follows is a wait for the new revision")
	assert.NotEqual(t, first, pinOf(2))
	mustPlugin(s, "rollback", "llm")
	assert.Equal(t, first, pinOf(3))
	setImage(s, server, "v2")
	assert.Equal(t, first, pinOf(4), "an edit of something else does not bring back the model that was rolled back")

	pods := s.PodNames(server)
	s.Edit(server, func() { server.Annotations = nil })
	assert.Equal(t, first, pinOf(5), "as after `kubectl replace`")
	assert.Equal(t, pods, s.PodNames(server))
}

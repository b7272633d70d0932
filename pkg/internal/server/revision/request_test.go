package revision_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

// madeWith returns a revision that was made while its server had the annotation.
func madeWith(key, value string) *revision.Revision {
	return &revision.Revision{ModelServerRevision: &v1alpha1.ModelServerRevision{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{key: value}}}}
}

func TestARequestGetsANonceOnlyIfItWouldBeTakenForALeftover(t *testing.T) {
	const key = v1alpha1.AnnotationRollbackTo
	for _, leftover := range []string{"", "2@3", "01@2", "1@2#abc"} {
		assert.Equal(t, "1@2", revision.UnlikeLeftover(madeWith(key, leftover), key, "1@2", "abc"), leftover)
	}
	assert.Equal(t, "1@2#abc", revision.UnlikeLeftover(madeWith(key, "1@2"), key, "1@2", "abc"))
}

func TestAPromotionActsInAnySpellingButThatOfTheLeftover(t *testing.T) {
	const key = v1alpha1.AnnotationPromote
	asked := func(text, leftover string) bool {
		server := &v1alpha1.ModelServer{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{key: text}}}
		return revision.Promotion{Revision: 2, Step: 1}.AskedOf(server, madeWith(key, leftover))
	}
	spellings := []string{"2/1", " 2/1\n", "02/1", "2/1#abc", "2/1#xyz"}
	for _, text := range spellings {
		for _, leftover := range append(spellings, "") {
			assert.Equal(t, text != leftover, asked(text, leftover), "%q after %q", text, leftover)
		}
	}
	for _, text := range []string{"", "#2/1", "2/10", "2/2#1", "2/full#abc"} {
		assert.False(t, asked(text, "other"), text)
	}
}

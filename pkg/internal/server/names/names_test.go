package names_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	_ "github.com/modelkeel/modelkeel/internal/test/property"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
)

func TestDerivedNamesFitAndDoNotCollide(t *testing.T) {
	name := rapid.StringMatching(`[a-z0-9]([a-z0-9]{0,20}[-.][a-z0-9]){0,2}[a-z0-9]{0,18}`)
	rapid.Check(t, func(r *rapid.T) {
		a, b := name.Draw(r, "a"), name.Draw(r, "b")
		assert.Empty(r, validation.IsDNS1123Label(names.Deployment(a, b)))
		assert.Equal(r, a == b, names.Deployment(a, "default") == names.Deployment(b, "default"))
		assert.NotEqual(r, names.Deployment(a+"-x", b), names.Deployment(a, "x-"+b))
		assert.NotEqual(r, names.Snapshot(a, b, "one"), names.Snapshot(a, b, "two"))
	})
	// Running objects have these names.
	assert.Equal(t, "llm-default-73dcf5c4", names.Deployment("llm", "default"))
}

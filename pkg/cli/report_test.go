package cli_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/internal/test/model"
)

func TestVerifyListsEveryProblemWithChangedFilesFirst(t *testing.T) {
	m := signed(t)
	m.Flip(model.Weights)
	m.Write("added", "")

	got := run(t, "verify", "llm", "--public-key", "modelkeel.pub", "-o", "json")
	assert.Equal(t, 1, got.code)
	assert.JSONEq(t, `{
		"model": "llm", "signature": "llm/model.sig", "verified": false, "reason": "ModelTampered",
		"file": "llm/weights.bin", "error": "file \"llm/weights.bin\" differs from what was signed",
		"problems": [
			{"type": "Changed", "file": "llm/weights.bin", "message": "file \"llm/weights.bin\" differs from what was signed"},
			{"type": "Unsigned", "file": "llm/added", "message":
				"file \"llm/added\" is not in the signature; remove it, or list it in --ignore-paths (ignorePaths in a ModelServer)"}
		]}`, got.stdout)

	for i := range 101 {
		m.Write(fmt.Sprint("more/", i), "")
	}
	got = run(t, "verify", "llm", "--public-key", "modelkeel.pub")
	assert.Equal(t, 1, got.code)
	assert.Empty(t, got.stdout)
	assert.Regexp(t, `^error: model "llm" has 103 problems:\n  file "llm/weights.bin" differs.*\n(  file .*\n){99}  and 3 more\n$`, got.stderr)
	assert.Contains(t, run(t, "verify", "llm", "--public-key", "modelkeel.pub", "-o", "yaml").stdout, "omittedProblems: 3\n")
}

func TestVerifyGivesTheReasonOfAServersStatus(t *testing.T) {
	signed(t).Remove("model.sig")
	for path, want := range map[string]struct {
		reason string
		code   int
	}{
		"llm":                    {"SignatureInvalid", 1},
		"gone":                   {"ModelNotFound", 2},
		fmt.Sprintf("%0300d", 0): {"ModelUnreadable", 2}, // The name is too long.
	} {
		got := run(t, "verify", path, "--public-key", "modelkeel.pub", "-o", "yaml")
		assert.Equal(t, want.code, got.code, want.reason)
		assert.Contains(t, got.stdout, "reason: "+want.reason+"\n")
		assert.Contains(t, got.stdout, "verified: false\n")
	}
}

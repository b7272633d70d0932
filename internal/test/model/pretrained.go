package model

import (
	"errors"
	"os"
	"testing"

	"github.com/modelkeel/modelkeel/internal/test/repo"
)

// Pretrained returns the folder that has SmolLM2-135M-Instruct as model.gguf. All tests share it, so change only a copy.
// If the model or its tools could not be downloaded, the test is skipped, or fails in CI.
func Pretrained(tb testing.TB) string {
	tb.Helper()
	_, pythonErr := repo.Tool("python")
	_, llamaErr := repo.Tool("llama")
	dir, modelErr := repo.Tool("smollm")
	err := errors.Join(pythonErr, llamaErr, modelErr)
	if err == nil {
		return dir
	}
	const why = "the pretrained model and its tools have not been downloaded, which needs a network; `make pretrained` tries again: %v"
	if os.Getenv("CI") == "true" {
		tb.Fatalf(why, err)
	}
	tb.Skipf(why, err)
	return ""
}

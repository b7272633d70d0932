package model

import (
	"os"
	"testing"

	"github.com/modelkeel/modelkeel/internal/test/repo"
)

// Pretrained returns the folder that has SmolLM2-135M-Instruct as model.gguf. All tests share it, so change only a copy.
// If the model could not be downloaded, the test is skipped, or fails in CI.
func Pretrained(tb testing.TB) string {
	tb.Helper()
	dir, err := repo.Tool("smollm")
	if err == nil {
		return dir
	}
	const why = "the pretrained model has not been downloaded, which needs a network; `make pretrained` tries again: %v"
	if os.Getenv("CI") == "true" {
		tb.Fatalf(why, err)
	}
	tb.Skipf(why, err)
	return ""
}

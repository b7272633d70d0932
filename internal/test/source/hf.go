package source

import (
	"os/exec"
	"strings"
	"testing"
)

// HFDownload returns the command with which Hugging Face's own client downloads a revision from the stand-in. It asks no other host.
func (h *HuggingFace) HFDownload(tb testing.TB, revision, dir string) *exec.Cmd {
	tb.Helper()
	// It takes a redirect to the same host name for one within Hugging Face, so the stand-in gets another name than its storage.
	return h.HFDownloadFrom(tb, strings.Replace(h.URL, "127.0.0.1", "localhost", 1), HFRepository, "--revision", revision, "--local-dir", dir)
}

// HFDownloadFrom returns `hf download` with the caller's own arguments, for a mirror of the stand-in.
func (h *HuggingFace) HFDownloadFrom(tb testing.TB, endpoint string, args ...string) *exec.Cmd {
	tb.Helper()
	cmd := exec.CommandContext(tb.Context(), Program(tb, "hf", "hf"), append([]string{"download"}, args...)...)
	cmd.Env = []string{
		"HOME=" + tb.TempDir(), "HF_ENDPOINT=" + endpoint, "HF_TOKEN=" + HFToken,
		"HTTPS_PROXY=" + h.URL, // Whatever else it might ask for ends here.
		"HF_HUB_DISABLE_UPDATE_CHECK=1", "HF_HUB_DISABLE_TELEMETRY=1", "HF_HUB_DISABLE_XET=1", "HF_HUB_DISABLE_PROGRESS_BARS=1",
	}
	return cmd
}

package monitor

import (
	"bytes"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

func TestOneLineIsLoggedPerChangeOfVerdict(t *testing.T) {
	var log bytes.Buffer
	config := agentapi.Config{StateDir: t.TempDir(), Models: make([]agentapi.Model, 1), Continuous: true, FailureThreshold: 1}
	tracker := NewTracker(config, "uid", slog.New(slog.NewJSONHandler(&log, nil)), func(bool) {})
	good, bad := agentapi.ModelVerdict{Digest: "sha256:1"}, agentapi.ModelVerdict{Fault: agentapi.FaultTampered, Message: "a\nb"}
	for _, m := range []agentapi.ModelVerdict{good, good, bad, bad, bad, good} {
		tracker.record(0, checkResult{ModelVerdict: m})
	}
	assert.Regexp(t, `^.*"verified".*\n.*"out of service".*\n.*"verified".*\n$`, log.String())
}

//go:build integration

package integration

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/pkg/cli"
)

func TestThePluginCompletesAServersName(t *testing.T) {
	s := newSpace(t)
	s.Create(newServer(s), serverWith(s, "embed", ""))
	for _, command := range []string{"why", "promote"} {
		var out strings.Builder
		cli.Run(t.Context(), []string{"__complete", command, "--kubeconfig", environment.Kubeconfig, "-n", s.Namespace, "l"}, &out, io.Discard)
		assert.Equal(t, "llm\n:4\n", out.String(), command)
	}
}

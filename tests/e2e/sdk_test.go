//go:build e2e

package e2e

import (
	"encoding/json"
	"os/exec"

	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/repo"
	"github.com/modelkeel/modelkeel/internal/test/source"
)

// sdkClient is one client of the OpenAI Python SDK, which keeps its connection from one request to the next.
type sdkClient struct {
	space    *node.Space
	requests *json.Encoder
	events   *json.Decoder
}

// chatRequest asks for an answer of exactly so many tokens.
type chatRequest struct {
	Question string `json:"question"`
	Tokens   int    `json:"tokens"`
	Stream   bool   `json:"stream"`
}

// chatReply is a part of an answer. The last part has either the reason why the model finished, or the SDK's error.
type chatReply struct{ Text, Finish, Error string }

func newSDKClient(s *node.Space, url string) *sdkClient {
	s.Helper()
	cmd := exec.CommandContext(s.Context(), source.Program(s, "python", "python"), "-I", repo.Path("tests/e2e/testdata/chat.py"), url)
	cmd.Env, cmd.Stderr = []string{"HOME=" + s.TempDir()}, s.Output()
	in, err := cmd.StdinPipe()
	require.NoError(s, err)
	out, err := cmd.StdoutPipe()
	require.NoError(s, err)
	require.NoError(s, cmd.Start())
	s.Cleanup(func() { _ = cmd.Wait() }) // The end of the test has killed it.
	return &sdkClient{s, json.NewEncoder(in), json.NewDecoder(out)}
}

func (c *sdkClient) next() (part chatReply) {
	c.space.Helper()
	require.NoError(c.space, c.events.Decode(&part))
	return part
}

// begin returns the first part of the answer.
func (c *sdkClient) begin(request chatRequest) chatReply {
	c.space.Helper()
	require.NoError(c.space, c.requests.Encode(request))
	return c.next()
}

// finish reads the rest of an answer that has begun, and returns all of it.
func (c *sdkClient) finish(reply chatReply) chatReply {
	c.space.Helper()
	for reply.Finish == "" && reply.Error == "" {
		part := c.next()
		reply = chatReply{reply.Text + part.Text, part.Finish, part.Error}
	}
	return reply
}

func (c *sdkClient) ask(request chatRequest) chatReply {
	c.space.Helper()
	return c.finish(c.begin(request))
}

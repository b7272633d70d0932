//go:build e2e

package docs

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/repo"
)

// A guide with this link starts where the tutorial has a server that answers, which is before that heading.
const (
	fromTutorial = "(../tutorial.md#serve-the-model)"
	afterServing = "## Tamper with the model"
)

// The tutorial needs the pretrained model from this heading on.
const withPretrained = "## Serve a real model"

// onlyReads matches the commands that a reader would repeat until the cluster has caught up.
var onlyReads = regexp.MustCompile(`^(curl |kubectl (get|events|logs|modelkeel (why|models|history)) )`)

// shell is a sandbox that keeps its variables and its folder from one command to the next.
type shell struct {
	*testing.T
	in  io.Writer
	out *bufio.Reader
}

func newShell(t *testing.T) shell {
	t.Helper()
	require.NotEmpty(t, os.Getenv("MODELKEEL_TEST_NODE"), "these tests run on the test cluster's node: use `make test-docs`")
	sandbox := exec.CommandContext(context.WithoutCancel(t.Context()), repo.Path("hack/sandbox"), "bash")
	in, err := sandbox.StdinPipe()
	require.NoError(t, err)
	out, err := sandbox.StdoutPipe()
	require.NoError(t, err)
	sandbox.Stderr = os.Stderr
	require.NoError(t, sandbox.Start())
	t.Cleanup(func() {
		assert.NoError(t, in.Close())
		_ = sandbox.Wait() // Its status is that of the last command.
	})
	return shell{t, in, bufio.NewReader(out)}
}

func (s shell) run(command string) (output string, succeeded bool) {
	const end = "the command has ended with "
	_, err := fmt.Fprintf(s.in, "{ %s\n} </dev/null 2>&1; echo \"\n%s$?\"\n", command, end)
	require.NoError(s, err)
	for {
		line, err := s.out.ReadString('\n')
		require.NoError(s, err, output)
		if status, ended := strings.CutPrefix(line, end); ended {
			return output, status == "0\n"
		}
		output += line
	}
}

// take runs a step. If the page shows no output the command must succeed, and otherwise it must print that.
func (s shell) take(step step) {
	deadline := time.Now().Add(time.Minute)
	for tick := time.Tick(300 * time.Millisecond); ; <-tick {
		output, succeeded := s.run(step.command)
		if step.output == nil && succeeded || step.output != nil && step.matches(output) {
			return
		}
		if !onlyReads.MatchString(step.command+" ") || time.Now().After(deadline) {
			s.Fatalf("$ %s\n%s\nThe page has:\n%s", step.command, output, strings.Join(step.output, "\n"))
		}
	}
}

func TestThePagesWorkAsPrinted(t *testing.T) {
	tutorial := repo.Path("docs/tutorial.md")
	start, _, found := strings.Cut(model.Read(t, tutorial), afterServing)
	require.True(t, found)
	require.Contains(t, model.Read(t, tutorial), withPretrained)
	guides, err := filepath.Glob(repo.Path("docs/guides/*.md"))
	require.NoError(t, err)
	for _, path := range append(guides, tutorial) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			page, ending, _ := strings.Cut(model.Read(t, path), withPretrained)
			steps := stepsOf(page)
			if len(steps) == 0 {
				require.Contains(t, page, skipPage, "a guide starts from a working example")
				t.Skip("the page says that its commands cannot run here")
			}
			if strings.Contains(page, fromTutorial) {
				steps = append(stepsOf(start), steps...)
			}
			s := newShell(t)
			for _, step := range steps {
				s.take(step)
			}
			t.Logf("ran %d commands", len(steps))
			if ending != "" {
				t.Run("pretrained", func(t *testing.T) {
					model.Pretrained(t)
					for _, step := range stepsOf(ending) {
						shell{t, s.in, s.out}.take(step)
					}
				})
			}
		})
	}
}

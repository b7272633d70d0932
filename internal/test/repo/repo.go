// Package repo finds the repository's files, and runs its tools, from any test.
package repo

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Path returns the absolute path of a file, given relative to the repository's root.
func Path(name string) string {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, name)
		}
	}
	panic("tests must run inside the repository")
}

// Manual returns the paths of the README and all other pages.
func Manual(tb testing.TB) []string {
	tb.Helper()
	pages, err := filepath.Glob(Path("*/*.md"))
	require.NoError(tb, err)
	nested, err := filepath.Glob(Path("docs/*/*.md"))
	require.NoError(tb, err)
	return slices.Concat(pages, nested, []string{Path("README.md")})
}

// Tool returns the folder that holds a set of programs, which hack/tools installs if need be.
func Tool(name string) (string, error) {
	cmd := exec.CommandContext(context.Background(), Path("hack/tools"), name)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return strings.TrimSpace(string(out)), nil
}

// ForEachRelease runs a subtest with the source tree of each commit in hack/releases.txt. The tree's folder is named
// for the commit, and so is the tag of its test image. Without the repository's history, the test is skipped.
func ForEachRelease(t *testing.T, test func(t *testing.T, tree string)) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), Path("hack/released"))
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	require.NoError(t, err)
	if len(out) == 0 {
		t.Skip("this copy of the repository lacks the released commits")
	}
	for line := range strings.Lines(string(out)) {
		tree := strings.TrimSpace(line)
		t.Run(filepath.Base(tree), func(t *testing.T) { test(t, tree) })
	}
}

// Run runs a program in the repository's root, and returns all that it printed. An error holds that too.
func Run(ctx context.Context, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = Path(".")
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return string(out), err
}

// Output runs a command that must succeed, and returns its standard output. A failure shows all that it printed.
func Output(t require.TestingT, cmd *exec.Cmd) string {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, out, &stderr)
	return string(out)
}

//go:build e2e

package docs

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A paragraph with skipBlock excuses the block that follows it, and skipPage excuses all of them.
const (
	skipBlock = "The tests do not run"
	skipPage  = skipBlock + " the commands on this page"
)

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	hereDocument = regexp.MustCompile(`<<'?EOF'?`)
)

// step is a command, and the output that the page shows for it.
type step struct {
	command string
	output  []string
}

func stepsOf(page string) (steps []step) {
	if strings.Contains(page, skipPage) {
		return nil
	}
	for _, at := range consoleBlock.FindAllStringSubmatchIndex(page, -1) {
		paragraphs := strings.Split(strings.TrimSpace(page[:at[0]]), "\n\n")
		if !strings.Contains(strings.ReplaceAll(paragraphs[len(paragraphs)-1], "\n", " "), skipBlock) {
			steps = append(steps, parseBlock(page[at[2]:at[3]])...)
		}
	}
	return steps
}

func parseBlock(block string) (steps []step) {
	var continued, inDocument bool
	for line := range strings.SplitSeq(strings.TrimSuffix(block, "\n"), "\n") {
		last := len(steps) - 1
		switch command, isCommand := strings.CutPrefix(line, "$ "); {
		case continued || inDocument:
			steps[last].command += "\n" + line
		case isCommand:
			steps = append(steps, step{command: command})
		default:
			steps[last].output = append(steps[last].output, line)
			continue
		}
		continued, inDocument = strings.HasSuffix(line, `\`), hereDocument.MatchString(line) || inDocument && line != "EOF"
	}
	return steps
}

// matches compares an output with the page's. There, … stands for any text in a line or, alone, for any lines. The width of a gap does not matter.
func (s step) matches(output string) bool {
	squeeze := func(line string) string { return strings.Join(strings.Fields(line), " ") }
	var pattern, got strings.Builder
	for _, line := range s.output {
		if line == "…" {
			pattern.WriteString(`(?:.*\n)*`)
		} else {
			pattern.WriteString(strings.ReplaceAll(regexp.QuoteMeta(squeeze(line)), "…", ".*") + `\n`)
		}
	}
	for line := range strings.Lines(strings.TrimSpace(output)) {
		got.WriteString(squeeze(line) + "\n")
	}
	return regexp.MustCompile(`^` + pattern.String() + `$`).MatchString(got.String())
}

func TestAPageIsReadAsAReaderWould(t *testing.T) {
	steps := stepsOf(skipBlock + " this:\n\n```console\n$ no\n```\n\n```console\n$ a \\\n  b\nx  … z\n…\n$ c <<EOF\n$ d\nEOF\n```")
	require.Equal(t, []step{{"a \\\n  b", []string{"x  … z", "…"}}, {command: "c <<EOF\n$ d\nEOF"}}, steps)
	assert.True(t, steps[0].matches("x y z\nmore\n"))
	assert.False(t, steps[0].matches("first\nx y z\n"))
}

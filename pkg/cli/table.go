package cli

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"

	"k8s.io/cli-runtime/pkg/printers"
)

// table lays out rows as kubectl does, with "-" in an empty cell. The text has no final line break.
func table(rows [][]string) string {
	var out strings.Builder
	writer := printers.GetNewTabWriter(&out)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(oneLine(cell), "-")
		}
		fmt.Fprintln(writer, strings.Join(cells, "\t"))
	}
	_ = writer.Flush() // A write to a strings.Builder cannot fail.
	return strings.TrimSuffix(out.String(), "\n")
}

// withoutFirstColumn is for a table that begins with the namespace, when a command lists only one.
func withoutFirstColumn(rows [][]string) (rest [][]string) {
	for _, row := range rows {
		rest = append(rest, row[1:])
	}
	return rest
}

// oneLine removes tabs and line breaks, and escapes the other characters that are not printable,
// so that text from the cluster cannot break a table or control the terminal.
func oneLine(text string) string {
	var out strings.Builder
	for _, r := range printers.EscapeTerminal(strings.Join(strings.Fields(text), " ")) {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, `\u%04x`, r)
		}
	}
	return out.String()
}

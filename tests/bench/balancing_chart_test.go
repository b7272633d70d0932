//go:build e2e

package bench

import (
	"bytes"
	"fmt"
)

// wayStyles has colours that stand out on white and on black.
var wayStyles = map[string]struct{ label, colour string }{
	wayOurs:      {"Modelkeel", "#2f81f7"},
	wayLeastConn: {"HAProxy, leastconn", "#c98a1b"},
	wayHash:      {"HAProxy, bounded hash", "#b06fc4"},
	wayService:   {"Plain Service", "#8b949e"},
}

// balancingChart draws a row of bars for each workload, as SVG. Each row has its own scale.
func balancingChart(results []comparison, ways []string) []byte {
	const width, top, left, column, longest, line, gap = 760, 80, 120, 320, 260, 15, 16
	row := len(ways)*line + gap
	var svg bytes.Buffer
	text := func(x, y int, attributes, content string) {
		fmt.Fprintf(&svg, "<text x=\"%d\" y=\"%d\"%s>%s</text>\n", x, y, attributes, content)
	}
	bar := func(x, y, length int, way string) {
		fmt.Fprintf(&svg, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"11\" rx=\"2\" fill=%q/>\n", x, y-10, length, wayStyles[way].colour)
	}
	const title, bold = "Time to the first token, in ms. Shorter is better; each workload has its own scale.", ` font-weight="600"`
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="sans-serif" font-size="12" fill="#707b87">`+
		"\n<title>%[3]s</title>\n", width, top+len(results)*row, title)
	text(8, 16, bold, title)
	for i, way := range ways {
		bar(8+i*185, 40, 11, way)
		text(24+i*185, 40, "", wayStyles[way].label)
	}
	text(left, top-10, bold, "Mean")
	text(left+column, top-10, bold, "95th percentile")
	for i, result := range results {
		y := top + i*row + 10
		text(8, y+(len(ways)-1)*line/2, bold, result.workload)
		var scale float64
		for _, got := range result.scores {
			scale = max(scale, got.mean, got.p95)
		}
		for j, way := range ways {
			for k, value := range []float64{result.scores[way].mean, result.scores[way].p95} {
				length := max(1, int(value/scale*longest))
				bar(left+k*column, y+j*line, length, way)
				text(left+k*column+length+5, y+j*line, "", fmt.Sprintf("%.0f", value))
			}
		}
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

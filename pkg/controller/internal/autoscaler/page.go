package autoscaler

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const (
	maxPageBytes = 16 << 20
	// maxWantedBytes is for the lines of the named metrics, which are all that is kept of a page.
	maxWantedBytes = 1 << 20
	maxLineBytes   = 16 << 10
)

// wantedLines streams a page in Prometheus' text format, and returns the samples of the named metrics.
func wantedLines(page io.Reader, names []string) ([]byte, error) {
	var kept []byte
	lines := bufio.NewReaderSize(page, maxLineBytes)
	for keep, continued := false, false; ; {
		part, err := lines.ReadSlice('\n')
		if !continued {
			line := bytes.TrimLeft(part, " \t")
			end := bytes.IndexAny(line, "{ \t")
			keep = end > 0 && slices.ContainsFunc(names, func(name string) bool { return name == string(line[:end]) })
		}
		if keep && len(kept) <= maxWantedBytes {
			kept = append(kept, part...)
		}
		if errors.Is(err, io.EOF) {
			return append(bytes.ReplaceAll(kept, []byte("\r\n"), []byte("\n")), '\n'), nil
		}
		if continued = errors.Is(err, bufio.ErrBufferFull); err != nil && !continued {
			return nil, err
		}
	}
}

// sum adds up every series of the named metrics. Each must be there.
func sum(lines []byte, names []string) (total float64, err error) {
	if len(lines) > maxWantedBytes {
		return 0, fmt.Errorf("the series of load.metrics take over %d MiB", maxWantedBytes>>20)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(lines))
	if err != nil {
		return 0, errors.New("its answer is not in Prometheus' text format")
	}
	for _, name := range names {
		series := families[name].GetMetric()
		if len(series) == 0 {
			return 0, fmt.Errorf("it has no metric %q", name)
		}
		for _, sample := range series {
			// Without its TYPE line, every metric is untyped.
			value := sample.GetUntyped().GetValue()
			if value < 0 || math.IsNaN(value) || math.IsInf(value, 0) {
				return 0, fmt.Errorf("its metric %q is negative, infinite or not a number", name)
			}
			total += value
		}
	}
	return total, nil
}

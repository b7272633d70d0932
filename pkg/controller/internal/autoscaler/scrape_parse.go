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
	// maxSampleBytes limits the lines of the named metrics. The rest of a page is not kept.
	maxSampleBytes = 1 << 20
	maxLineBytes   = 16 << 10
)

// filterSamples streams a page in Prometheus' text format, and returns the samples of the named metrics.
func filterSamples(page io.Reader, names []string) ([]byte, error) {
	var kept []byte
	lines := bufio.NewReaderSize(page, maxLineBytes)
	for keep, continued := false, false; ; {
		part, err := lines.ReadSlice('\n')
		if !continued {
			line := bytes.TrimLeft(part, " \t")
			end := bytes.IndexAny(line, "{ \t")
			keep = end > 0 && slices.ContainsFunc(names, func(name string) bool { return name == string(line[:end]) })
		}
		if keep && len(kept) <= maxSampleBytes {
			kept = append(kept, part...)
		}
		if errors.Is(err, io.EOF) {
			return append(bytes.ReplaceAll(kept, []byte("\r\n"), []byte("\n")), '\n'), nil
		}
		continued = errors.Is(err, bufio.ErrBufferFull)
		if err != nil && !continued {
			return nil, err
		}
	}
}

// sumSamples adds up every series of the named metrics. A metric that is missing is an error.
func sumSamples(lines []byte, names []string) (total float64, err error) {
	if len(lines) > maxSampleBytes {
		return 0, fmt.Errorf("the series of load.metrics take over %d MiB", maxSampleBytes>>20)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(lines))
	if err != nil {
		return 0, errors.New("the response is not in Prometheus' text format")
	}
	for _, name := range names {
		series := families[name].GetMetric()
		if len(series) == 0 {
			return 0, fmt.Errorf("the response has no metric %q", name)
		}
		for _, sample := range series {
			// Without its TYPE line, every metric is untyped.
			value := sample.GetUntyped().GetValue()
			if value < 0 || math.IsNaN(value) || math.IsInf(value, 0) {
				return 0, fmt.Errorf("the metric %q is negative, infinite or not a number", name)
			}
			total += value
		}
	}
	return total, nil
}

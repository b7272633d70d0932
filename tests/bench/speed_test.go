//go:build e2e

package bench

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
)

// BenchmarkVerify times `kubectl modelkeel verify` on 2 GiB in the page cache, from its start to
// its exit. The baseline is one `openssl dgst -sha256` for each core that the files or shards can keep busy.
func BenchmarkVerify(b *testing.B) {
	const total = 2 << 30
	cores := min(runtime.NumCPU(), 8)
	for _, c := range []struct {
		name      string
		files     int
		shardSize int64
		target    float64
	}{
		{"8-files", 8, 0, 0.9},
		{"1-file", 1, 0, 0.95},
		{"1-file-in-shards", 1, 64 << 20, 0.9},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := node.NewSpace(b, nil)
			awaitEarlierBenchmarks(s)
			m := s.NewModel()
			paths := addWeights(s, m, c.files, total/int64(c.files))
			m.Options.ShardSize = c.shardSize
			m.Sign()
			if c.shardSize > 0 { // openssl cannot share a file, so it gets as many bytes in a file for each core.
				paths = addWeights(s, model.New(b, s.Dir+"/parts"), cores, total/int64(cores))
			}
			var ours, theirs, busy []float64
			for range 15 {
				verify := verifyCommand(s, m)
				seconds := timed(s, verify)
				busy = append(busy, (verify.ProcessState.UserTime()+verify.ProcessState.SystemTime()).Seconds()/seconds)
				ours, theirs = append(ours, seconds), append(theirs, timed(s, opensslOn(s, cores, paths)...))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(2/median(ours), "GiB/s")
			b.ReportMetric(2/median(theirs), "openssl-GiB/s")
			b.ReportMetric(median(theirs)/median(ours), "speed/openssl")
			b.ReportMetric(median(busy), "cores")
			assert.GreaterOrEqual(b, median(theirs)/median(ours), c.target)
			assert.GreaterOrEqual(b, median(busy), 0.9*float64(min(cores, len(paths))), "cores in use")
		})
	}
}

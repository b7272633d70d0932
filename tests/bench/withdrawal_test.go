//go:build e2e

package bench

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// BenchmarkWithdrawal measures the time from a signer's withdrawal in the chart's ConfigMap to
// the last new connection that is served. The baseline is the plain pod of [BenchmarkRevocation].
func BenchmarkWithdrawal(b *testing.B) {
	s := node.NewSpace(b, nil)
	m := s.NewModel()
	server, key := s.Server("llm", m), v1alpha1.Signer{PublicKey: m.Key.Public}
	named, set := s.NamedSigner(s.Cluster, key)
	server.Spec.Models[0].Signer = named
	url := s.Serve(server, model.Answer)
	plainURL, togglePlain := plainPod(s)
	trusted := true
	toggle := func() {
		trusted = !trusted
		set(map[bool]*v1alpha1.Signer{true: &key}[trusted])
	}

	random := rand.New(rand.NewPCG(1, 1))
	var ours, plain []float64
	for range 11 {
		ours = append(ours, timeToLastServed(s, random, url, toggle).Seconds())
		plain = append(plain, timeToLastServed(s, random, plainURL, togglePlain).Seconds())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours), "median-s")
	b.ReportMetric(slices.Max(ours), "worst-s")
	b.ReportMetric(median(plain), "plain-median-s")
	assert.LessOrEqual(b, slices.Max(ours), 10.0)
}

package workload

import (
	"maps"
	"slices"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

// List has workloads of one namespace.
type List []*Workload

// In returns the workloads among objects.
func In(objects []manifest.Object) (found List) {
	for _, object := range objects {
		if w := Of(object); w != nil {
			found = append(found, w)
		}
	}
	return found
}

// Named returns the workload of that name, or nil.
func (l List) Named(name string) *Workload {
	return l.first(func(w *Workload) bool { return w.Name == name })
}

// InPlacement returns the first workload of a placement, or nil.
func (l List) InPlacement(name string) *Workload {
	return l.first(func(w *Workload) bool { return w.Placement == name })
}

// FallbackOf returns the workload that is the fallback for a placement, or nil.
func (l List) FallbackOf(placement string) *Workload {
	return l.first(func(w *Workload) bool { return w.FallbackFor == placement && placement != "" })
}

// Chains returns a list for each workload that stands in for no other: that workload, its fallback, the fallback's fallback, and so on.
func (l List) Chains() (chains []List) {
	for _, first := range l {
		if first.FallbackFor != "" && l.InPlacement(first.FallbackFor) != nil {
			continue
		}
		var chain List
		for w := first; w != nil && !slices.Contains(chain, w); w = l.FallbackOf(w.Placement) {
			chain = append(chain, w)
		}
		chains = append(chains, chain)
	}
	return chains
}

func (l List) first(match func(*Workload) bool) *Workload {
	if i := slices.IndexFunc(l, match); i >= 0 {
		return l[i]
	}
	return nil
}

// HasActivator reports whether the workloads were rendered for a server with an activator.
func (l List) HasActivator() bool {
	return len(l) > 0 && l[0].Annotations[v1alpha1.AnnotationActivator] != ""
}

// HasGroups reports whether any workload's replicas are groups.
func (l List) HasGroups() bool { return slices.ContainsFunc(l, (*Workload).HasGroups) }

// Weights returns the weights by placement. A fallback has none, unless the list lacks the placement that it stands in for.
func (l List) Weights() map[string]int64 {
	weights := map[string]int64{}
	for _, chain := range l.Chains() {
		weights[chain[0].Placement] = chain[0].Weight
	}
	return weights
}

// Distribute divides replicas among the placements by their weights.
// It uses D'Hondt's method, with ties going to the first name, so that adding a replica never moves another.
func (l List) Distribute(replicas int32) map[string]int32 {
	weights, total := l.Weights(), int64(0)
	for _, weight := range weights {
		total += weight
	}
	// The method gives each placement at least its quota rounded down, so only a few replicas are left to assign one by one.
	counts, left := map[string]int32{}, replicas
	for name, weight := range weights {
		counts[name] = int32(int64(replicas) * weight / total) //nolint:gosec // It is at most replicas.
		left -= counts[name]
	}
	for names := slices.Sorted(maps.Keys(weights)); left > 0 && len(names) > 0; left-- {
		best := names[0]
		for _, name := range names {
			if weights[name]*(int64(counts[best])+1) > weights[best]*(int64(counts[name])+1) {
				best = name
			}
		}
		counts[best]++
	}
	return counts
}

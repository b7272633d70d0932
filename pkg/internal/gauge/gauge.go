// Package gauge converts values for Prometheus.
package gauge

// OneIf returns 1 for true and 0 for false.
func OneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// Package groups tests servers with spec.group on real pods, two nodes and a real LeaderWorkerSet. Run it with `make test-groups`.
package groups

// Package bench measures the installed chart on real pods, each figure beside
// a baseline from the same run. `make bench` runs it on the test cluster's node.
package bench

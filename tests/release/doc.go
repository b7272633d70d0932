// Package release tests the chart as it is installed, upgraded and published: through Helm 3's
// library and Helm 4's program, on a real API server with no controller. It also
// compares the Go API, the schemas and the flags with those of each release. It needs the tag "integration".
package release

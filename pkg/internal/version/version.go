// Package version holds the release that the programs were built as.
package version

// Version is set by the linker to the chart's appVersion.
var Version = "dev"

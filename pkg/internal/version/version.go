// Package version holds the release that the programs were built as.
package version

import (
	"runtime/debug"
	"strings"
)

// Version is set by the linker to the chart's appVersion. Without that, as after `go install`, it is what Go has
// recorded: the tag of the checkout, or else a version with the commit's time and hash.
var Version string

func init() {
	if Version != "" {
		return
	}
	Version = "dev"
	if built, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(built.Main.Version, "v") {
		Version = built.Main.Version[1:]
	}
}

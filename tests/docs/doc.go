// Package docs runs the commands of the tutorial and the guides on the test cluster, as they are printed.
package docs

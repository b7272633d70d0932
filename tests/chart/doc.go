// Package chart tests the chart as it renders, with no cluster.
package chart

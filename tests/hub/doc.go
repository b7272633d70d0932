// Package hub tests the hub controller against a real API server, with stand-ins for Karmada's CRDs.
// The bindings in testdata were recorded from real Karmada.
package hub

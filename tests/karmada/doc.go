// Package karmada tests a real Karmada hub with two member clusters that have real pods. Run it with `make test-karmada`.
package karmada

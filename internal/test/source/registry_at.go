package source

import "testing"

// RegistryAt returns a client for a registry that the test runs itself.
func RegistryAt(tb testing.TB, host string) *Registry { return &Registry{Host: host, tb: tb} }

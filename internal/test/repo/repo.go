// Package repo finds the repository's files from any test.
package repo

import (
	"os"
	"path/filepath"
)

// Path returns the absolute path of a file, given relative to the repository's root.
func Path(name string) string {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, name)
		}
	}
	panic("tests must run inside the repository")
}

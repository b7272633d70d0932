// Package keys knows the callers of a router by their API keys.
package keys

import (
	"crypto/sha256"
	"crypto/subtle"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

type entry struct {
	caller string
	hash   [sha256.Size]byte
}

// Keys has only the hashes of the keys, so that each comparison takes the same time.
type Keys []entry

// Read takes the folder of a mounted Secret, in which each file has a caller's name and holds its key. An empty key admits nobody.
func Read(dir string) (keys Keys, _ error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if strings.HasPrefix(file.Name(), "..") { // The kubelet's own.
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return nil, err
		}
		text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // What is not text matches no header.
		if key := strings.TrimSpace(string(text)); key != "" {
			keys = append(keys, entry{file.Name(), sha256.Sum256([]byte(key))})
		}
	}
	return keys, nil
}

// Caller returns whose key it is, or "". It compares all keys, whichever matches.
func (k Keys) Caller(key string) (caller string) {
	hash := sha256.Sum256([]byte(key))
	for _, known := range k {
		if subtle.ConstantTimeCompare(hash[:], known.hash[:]) == 1 {
			caller = known.caller
		}
	}
	return caller
}

// Sharing returns the callers whose key a later one has too.
func (k Keys) Sharing() (callers []string) {
	last := map[[sha256.Size]byte]string{}
	for _, known := range k {
		if earlier, shared := last[known.hash]; shared {
			callers = append(callers, earlier)
		}
		last[known.hash] = known.caller
	}
	return callers
}

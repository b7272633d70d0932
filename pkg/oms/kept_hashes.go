package oms

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
)

// HashStore keeps a model's hashes after its [Signer] has failed, so that the next attempt need not read the files again.
// Whoever can write to the store decides what is signed.
type HashStore interface {
	// Version changes whenever a file's content may have. It is empty if that cannot be told.
	Version(file Entry) string
	// Take returns and forgets what was kept under a key, or returns nil.
	Take(key string) []byte
	Keep(key string, hashes []byte)
}

// draft is a model whose files have been listed.
type draft struct {
	name    string
	ignored ignoreSet
	// versions has the name and the version of each file.
	versions [][2]string
	hash     func() ([]resource, error)
}

// key returns "" if the hashes may not be kept.
func (d draft) key(opts SignOptions) string {
	sum := sha256.New()
	fmt.Fprintln(sum, opts.Hash, opts.ShardSize)
	for _, file := range d.versions {
		if file[1] == "" {
			return ""
		}
		fmt.Fprintf(sum, "%q\n", file)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// resources hashes the files, unless their hashes were kept. keep puts them into the store.
func (d draft) resources(opts SignOptions) (resources []resource, keep func(), err error) {
	key := d.key(opts)
	if opts.Store == nil || key == "" {
		resources, err = d.hash()
		return resources, func() {}, err
	}
	if json.Unmarshal(opts.Store.Take(key), &resources) != nil {
		resources, err = d.hash()
	}
	return resources, func() {
		if hashes, err := json.Marshal(resources); err == nil {
			opts.Store.Keep(key, hashes)
		}
	}, err
}

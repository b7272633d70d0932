package oms

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheHashOfNamesNeverChanges(t *testing.T) {
	// printf 'a/b\0a.txt\0empty/\0' | sha256sum
	assert.Equal(t, "7eff8dd5728f41cfaf6758230018b222", FileList{{Name: "empty/"}, {Name: "a.txt"}, {Name: "a/b"}}.Names())
}

func TestAPinnedModelIsCheckedLikeASignedOneAndIsNeverCalledSigned(t *testing.T) {
	write := func(path, content string) { require.NoError(t, os.WriteFile(path, []byte(content), 0o644)) }
	list := FileList{{Name: "b", SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte("2")))}, {Name: "a", SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte("1")))}}
	store := func(path string, list FileList) {
		data, err := list.Marshal()
		require.NoError(t, err)
		write(path, string(data))
	}
	for want, change := range map[string]func(dir, stored string){
		"differs from what was pinned":   func(dir, _ string) { write(dir+"/a", "x") },
		"is pinned but missing":          func(dir, _ string) { require.NoError(t, os.Remove(dir+"/a")) },
		"is not among the pinned files":  func(dir, _ string) { write(dir+"/c", "") },
		"does not have the pinned names": func(_, stored string) { store(stored, FileList{list[1], {Name: "c", SHA256: list[0].SHA256}}) },
		"has the digest":                 func(_, stored string) { store(stored, FileList{list[0], {Name: "a", SHA256: list[0].SHA256}}) },
		"is malformed":                   func(_, stored string) { write(stored, "[{") },
		"is missing":                     func(_, stored string) { require.NoError(t, os.Remove(stored)) },
	} {
		base := t.TempDir()
		dir, opts := filepath.Join(base, "model"), Options{Signature: filepath.Join(base, "list")}
		require.NoError(t, os.Mkdir(dir, 0o755))
		write(dir+"/a", "1")
		write(dir+"/b", "2")
		store(opts.Signature, list)
		digest, err := Verify(t.Context(), dir, Pinned(list.Names()), opts)
		require.NoError(t, err)
		opts.Digest = digest

		change(dir, opts.Signature)
		_, err = Verify(t.Context(), dir, Pinned(list.Names()), opts)
		require.ErrorIs(t, err, ErrTampered)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, strings.ReplaceAll(err.Error(), base, ""), "sign")
	}
}

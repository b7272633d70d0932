package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// keptHashes is an [oms.HashStore] in the user's cache, where no other user can write.
type keptHashes struct {
	dir   string
	notes io.Writer
}

// newKeptHashes returns nil for a user without a home.
func newKeptHashes(notes io.Writer) oms.HashStore {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil
	}
	return keptHashes{filepath.Join(cache, "modelkeel", "hashes"), notes}
}

// Version has the ctime, which every write moves and no user can set back.
func (keptHashes) Version(file oms.Entry) string {
	var stat unix.Stat_t
	if unix.Stat(file.Path, &stat) != nil {
		return ""
	}
	return fmt.Sprint(stat.Dev, stat.Ino, stat.Size, stat.Ctim)
}

func (k keptHashes) Take(key string) []byte {
	file := filepath.Join(k.dir, key)
	hashes, err := os.ReadFile(file)
	if err != nil || os.Remove(file) != nil {
		return nil
	}
	fmt.Fprintln(k.notes, "No file has changed since the last attempt, so its hashes are used.")
	return hashes
}

func (k keptHashes) Keep(key string, hashes []byte) {
	if os.MkdirAll(k.dir, 0o700) == nil && os.WriteFile(filepath.Join(k.dir, key), hashes, 0o600) == nil {
		fmt.Fprintln(k.notes, "The model's hashes are kept, so the next attempt on this machine need not read it again.")
	}
}

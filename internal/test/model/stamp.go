package model

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// ChangeTime returns a file's ctime as a cache's record spells it.
func ChangeTime(tb testing.TB, path string) string {
	tb.Helper()
	var stat unix.Stat_t
	require.NoError(tb, unix.Stat(path, &stat))
	return strconv.FormatInt(stat.Ctim.Nano(), 10)
}

// Package bytesize spells a number of bytes for a message.
package bytesize

import "github.com/dustin/go-humanize"

// Format returns a text such as "1.5 GiB".
func Format(bytes int64) string { return humanize.IBytes(uint64(max(0, bytes))) }

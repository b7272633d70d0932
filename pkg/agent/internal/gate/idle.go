package gate

import "time"

// LongestIdle returns the connection that has been idle longest, or the zero value if none is idle.
// A connection's IdleSince is zero, or in the future, while the connection is in use.
func LongestIdle[C interface {
	comparable
	IdleSince() time.Time
}](open map[C]struct{}) (longest C) {
	earliest := time.Now()
	for c := range open {
		if since := c.IdleSince(); !since.IsZero() && since.Before(earliest) {
			longest, earliest = c, since
		}
	}
	return longest
}

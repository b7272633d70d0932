// Package cause holds why a server does not run, and the one table that ranks such causes.
package cause

import (
	"cmp"
	"fmt"
	"strings"
)

// MaxMessage is the length in bytes that a message is cut to. It is an Event's limit.
const MaxMessage = 1024

// Cause is one thing that keeps a server from being ready.
type Cause struct {
	// Reason is a word of the priority table.
	Reason string
	// Message names what is at fault and what to do. It holds no pod's name, so that pods can share it.
	Message string
	// Detail follows the message. It may differ between pods that share the cause, as their logs do.
	Detail string
	// Kills is true of a failing probe that kills its container, which makes it as serious as a crash.
	Kills bool

	// These say what is blocked, where that is less than the whole server.
	Placement string
	Revision  int64
	Pod       string
}

// New makes a Cause. A long message is cut at its end, so put what matters first.
func New(reason, format string, args ...any) Cause {
	return Cause{Reason: reason, Message: Cut(fmt.Sprintf(format, args...))}
}

// With adds what Kubernetes or a container has said, if anything.
func (c Cause) With(detail string) Cause {
	if detail != "" {
		c.Detail = Cut(". " + detail)
	}
	return c
}

// Cut makes text fit for a status or an Event: valid UTF-8 of at most [MaxMessage] bytes.
func Cut(text string) string {
	const ellipsis = "…"
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= MaxMessage {
		return text
	}
	return strings.ToValidUTF8(text[:MaxMessage-len(ellipsis)], "") + ellipsis
}

// Compare orders causes, the most actionable first. Ties go to the first
// placement by name, then to the order in the table's row. The rest only makes the order total.
func Compare(a, b Cause) int {
	rankA, rankB := a.rank(), b.rank()
	return cmp.Or(
		cmp.Compare(rankB.priority, rankA.priority),
		cmp.Compare(a.Placement, b.Placement),
		cmp.Compare(rankA.place, rankB.place),
		cmp.Compare(b.Revision, a.Revision),
		cmp.Compare(a.Message, b.Message),
		cmp.Compare(a.Pod, b.Pod),
		cmp.Compare(a.Detail, b.Detail),
	)
}

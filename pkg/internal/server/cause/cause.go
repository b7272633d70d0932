// Package cause describes why a server is not ready, and has the one table that ranks such causes.
package cause

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strings"
)

// MaxMessage is the length in bytes that a message is cut to. It is the limit for an Event's note.
const MaxMessage = 1024

// MaxBlockers is how many blockers a status holds.
const MaxBlockers = 20

// Cause is one thing that keeps a server from being ready.
type Cause struct {
	// Reason is one of the reasons in [Table].
	Reason string
	// Message names what is at fault and what to do. It names no pod, so that pods with the same cause become one blocker.
	Message string
	// Subject tells this cause from others of its reason in a later reconcile, which must not go by the message. Most causes need none.
	Subject string
	// Detail follows the message. It may differ between pods with the same cause, as their logs do.
	Detail string
	// Kills is true for a failing probe that kills its container, which makes it as serious as a crash.
	Kills bool
	// Retryable is true if the same request may succeed later. Such a cause never stalls the server at once.
	Retryable bool
	// SourceKind is the kind of the referenced object that is at fault, if one is.
	SourceKind string

	// Revision is the revision whose content is at fault, or 0. Only such a cause can lead to an automatic rollback.
	Revision int64
	// Placement and Pod are set if less than the whole server is blocked.
	Placement string
	Pod       string
}

// New makes a Cause. A long message is cut at its end, so put what matters first.
func New(reason, format string, args ...any) Cause {
	return Cause{Reason: reason, Message: Cut(fmt.Sprintf(format, args...))}
}

// About returns the cause with a subject.
func (c Cause) About(subject string) Cause {
	c.Subject = Cut(subject)
	return c
}

// With returns the cause with a detail, which is text from Kubernetes or a container and may be empty.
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
// placement by name, then to the order in the table's row, then to the newest revision.
// The other keys only make the order deterministic.
func Compare(a, b Cause) int {
	rankA, rankB := a.rank(), b.rank()
	return cmp.Or(
		cmp.Compare(rankB.priority, rankA.priority),
		cmp.Compare(a.Placement, b.Placement),
		cmp.Compare(rankA.position, rankB.position),
		cmp.Compare(b.recency(), a.recency()),
		cmp.Compare(a.Message, b.Message),
		cmp.Compare(a.Pod, b.Pod),
		cmp.Compare(a.Detail, b.Detail),
	)
}

// recency ranks a fault of the server as it is now, such as an invalid spec, above the faults of any stored revision.
func (c Cause) recency() int64 {
	if c.Revision == 0 && c.Pod == "" {
		return math.MaxInt64
	}
	return c.Revision
}

// SingleLine drops line breaks and other control characters.
func SingleLine(text string) string {
	return strings.Join(strings.Fields(controlCharacters.ReplaceAllString(text, " ")), " ")
}

var controlCharacters = regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]|[\x00-\x1f\x7f]`)

package rollout

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Request is the value of the annotation that asks for a rollback: "<to>@<latest>".
// It acts only while Latest is the latest revision, so it acts once.
type Request struct{ To, Latest int64 }

func (r Request) String() string { return fmt.Sprintf("%d@%d", r.To, r.Latest) }

// ParseRequest reads the annotation's value.
func ParseRequest(text string) (Request, error) {
	to, latest, _ := strings.Cut(strings.TrimSpace(text), "@")
	var r Request
	var errTo, errLatest error
	r.To, errTo = strconv.ParseInt(to, 10, 64)
	r.Latest, errLatest = strconv.ParseInt(latest, 10, 64)
	if errTo != nil || errLatest != nil {
		return r, fmt.Errorf(`%.40q is not "<revision>@<latest revision>"`, text)
	}
	return r, nil
}

// Check returns why the request cannot be met, given the numbers of the revisions that exist.
func (r Request) Check(existing []int64) error {
	if r.To == r.Latest {
		return fmt.Errorf("revision %d is the latest already; these exist: %v", r.To, existing)
	}
	if !slices.Contains(existing, r.To) {
		return fmt.Errorf("revision %d does not exist; these do: %v", r.To, existing)
	}
	return nil
}

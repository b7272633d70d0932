package revision

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// Request is the value of the annotation that asks for a rollback: "<to>@<latest>".
// It acts only while Latest is the latest revision, so it acts once.
type Request struct{ To, Latest int64 }

func (r Request) String() string { return fmt.Sprintf("%d@%d", r.To, r.Latest) }

// PendingRequest returns the request in the server's annotation, or nil if there is none or it is not to act.
func PendingRequest(server *v1alpha1.ModelServer, revisions State) (*Request, error) {
	text, exists := server.Annotations[v1alpha1.AnnotationRollbackTo]
	if !exists {
		return nil, nil
	}
	request, err := parseRequest(text)
	if err != nil || request.Latest != revisions.Highest {
		return nil, err
	}
	// If the latest revision already carries this request, an earlier server of this name has left it behind.
	if latest := revisions.Latest(); latest != nil && latest.Annotations[v1alpha1.AnnotationRollbackTo] == text {
		return nil, nil
	}
	return &request, nil
}

func parseRequest(text string) (Request, error) {
	to, latest, _ := strings.Cut(withoutNonce(text), "@")
	var r Request
	var errTo, errLatest error
	r.To, errTo = strconv.ParseInt(to, 10, 64)
	r.Latest, errLatest = strconv.ParseInt(latest, 10, 64)
	if errTo != nil || errLatest != nil {
		return r, fmt.Errorf(`%.40q is not "<revision>@<latest revision>"`, text)
	}
	return r, nil
}

// UnlikeLeftover returns the value to write for a rollback or a promotion. The controller ignores a value that the annotation
// already had when the latest revision was made, so such a value gets "#<nonce>" appended.
func UnlikeLeftover(latest *Revision, annotation, value, nonce string) string {
	if latest.Annotations[annotation] == value {
		return value + "#" + nonce
	}
	return value
}

func withoutNonce(text string) string {
	value, _, _ := strings.Cut(text, "#")
	return strings.TrimSpace(value)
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

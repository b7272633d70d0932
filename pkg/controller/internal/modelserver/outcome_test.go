package modelserver

import (
	"errors"
	"net/url"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Only a cause with a revision can lead to an automatic rollback.
func TestAnOutageIsNoFaultOfTheRevisionThatWasBeingWritten(t *testing.T) {
	for err, want := range map[error]int64{
		apierrors.NewInternalError(errors.New("failed calling webhook")):          noRevision,
		apierrors.NewTooManyRequests("busy", 1):                                   noRevision,
		&url.Error{Op: "Patch", Err: syscall.ECONNREFUSED}:                        noRevision,
		apierrors.NewForbidden(schema.GroupResource{}, "llm", errors.New("deny")): 7,
	} {
		var out outcome
		out.recordError(err, 7, "applying")
		assert.Equal(t, want, out.causes[0].Revision, err.Error())
		assert.True(t, out.causes[0].Retryable, err.Error())
	}
}

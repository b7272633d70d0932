package modelserver

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/kube"
	"github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/apply"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
)

// retryPeriod is for causes whose end no watch reports, such as a refusal by a webhook.
const retryPeriod = 5 * time.Second

// noRevision is the revision of a cause that is not the fault of any revision's content.
const noRevision = 0

// outcome is what has gone wrong in a pass, and when the next one is due.
// The steps after a failure still run, so that scaling, remediation and the status keep working whatever has failed.
type outcome struct {
	causes []cause.Cause
	// transient is true if a cause is a conflict or a failed read. Such a cause is usually gone a moment later.
	transient bool
	// requeueAfter is how soon something is due that no watch will report, or 0.
	requeueAfter time.Duration
}

func (o *outcome) requeueIn(wait time.Duration) {
	if wait > 0 && (o.requeueAfter == 0 || wait < o.requeueAfter) {
		o.requeueAfter = wait
	}
}

// recordCauses records causes that may end without a watch event.
func (o *outcome) recordCauses(causes ...cause.Cause) {
	o.causes = append(o.causes, causes...)
	if len(causes) > 0 {
		o.requeueIn(retryPeriod)
	}
}

// recordReadError records a failed read of something that the server refers to. Its error names the object.
func (o *outcome) recordReadError(err error) {
	o.transient = true
	o.recordCauses(cause.New(v1alpha1.ReasonReferencedDataNotReady, "%v", err))
}

// check records a failed request that is no revision's fault, and reports whether err is nil.
func (o *outcome) check(err error, doing string) bool {
	if err != nil {
		o.recordError(err, noRevision, doing)
	}
	return err == nil
}

// recordError records a failed write. revision is the one whose content was written, or noRevision.
func (o *outcome) recordError(err error, revision int64, doing string) {
	c := cause.New(v1alpha1.ReasonApplyFailed, "%s: %v", doing, err)
	var collision apply.CollisionError
	switch {
	case kube.IsStale(err):
		c.Retryable, o.transient, revision = true, true, noRevision
	case errors.As(err, &collision):
		c = cause.New(v1alpha1.ReasonObjectCollision, "%v", collision)
	case errors.Is(err, errClusterScoped):
		c.Reason = v1alpha1.ReasonInvalidSpec
	case strings.Contains(err.Error(), "field not declared in schema"): // The API server has no code for this.
		c = cause.New(v1alpha1.ReasonInvalidSpec, "%s: it has a field that this cluster does not know; remove that field: %v", doing, err)
	case isOutage(err):
		c.Retryable, revision = true, noRevision
	default:
		c.Retryable = !failedValidation(err)
	}
	c.Revision = revision
	o.recordCauses(c)
}

// isOutage reports whether a request failed whatever its content, as it does while the API server or a webhook is down.
func isOutage(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.ErrStatus.Code >= http.StatusInternalServerError || apierrors.IsTooManyRequests(err)
	}
	return errors.As(err, new(*url.Error))
}

// failedValidation reports whether the API server found a field invalid, which no retry can cure.
// An admission policy's refusal has the same status code but names no field, and the policy may change.
func failedValidation(err error) bool {
	var status *apierrors.StatusError
	if !errors.As(err, &status) || !apierrors.IsInvalid(status) || status.ErrStatus.Details == nil {
		return false
	}
	return slices.ContainsFunc(status.ErrStatus.Details.Causes, func(c metav1.StatusCause) bool { return c.Field != "" })
}

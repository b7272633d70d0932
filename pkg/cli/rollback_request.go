package cli

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

// requestRollback sets the annotation, and waits until the controller has made the rollback's revision or refused to.
// Only the controller knows all the reasons for a refusal. With a timeout of 0, it does not wait.
func (s *session) requestRollback(ctx context.Context, annotation string, target *v1alpha1.ModelServerRevision, latest int64, timeout time.Duration) error {
	if timeout <= 0 {
		return s.annotate(ctx, v1alpha1.AnnotationRollbackTo, annotation)
	}
	// The status does not say which request was refused, so the refusal of an earlier one must be gone first.
	if err := s.removeAnnotation(ctx, v1alpha1.AnnotationRollbackTo); err != nil {
		return err
	}
	if err := s.await(ctx, timeout, func() bool { return rollbackRefusal(s.server) == "" }); err != nil {
		return fmt.Errorf("no rollback was requested, because the status still shows the refusal of an earlier one; check that the controller runs: %w", err)
	}
	if err := s.annotate(ctx, v1alpha1.AnnotationRollbackTo, annotation); err != nil {
		return err
	}
	if err := s.await(ctx, timeout, func() bool { return s.server.Status.LatestRevision > latest || rollbackRefusal(s.server) != "" }); err != nil {
		return fmt.Errorf("the rollback is requested and may still happen, but the controller has not acted on it; "+
			"see `kubectl modelkeel why %s`, and check that the controller runs: %w", s.server.Name, err)
	}
	if refusal := rollbackRefusal(s.server); refusal != "" {
		// Left in place, the request would keep the server Stalled, and could act long after the user has given up.
		if err := s.removeAnnotation(ctx, v1alpha1.AnnotationRollbackTo); err != nil {
			return negativeResult{fmt.Errorf("the controller refused the rollback (%s), and removing the annotation failed: %w", refusal, err)}
		}
		return negativeResult{fmt.Errorf("the controller refused the rollback, so the request is withdrawn: %s", refusal)}
	}
	return s.checkRolledBack(ctx, target, latest)
}

// rollbackRefusal returns the message of the blocker that is about the annotation, or "".
func rollbackRefusal(server *v1alpha1.ModelServer) string {
	for _, b := range server.Status.Blockers {
		if revision.IsRequestRefusal(b) {
			return oneLine(b.Message)
		}
	}
	return ""
}

// checkRolledBack checks that a revision after latest has the target's content. Someone's edit may have come first.
func (s *session) checkRolledBack(ctx context.Context, target *v1alpha1.ModelServerRevision, latest int64) error {
	history, err := s.readHistory(ctx)
	if err != nil {
		return err
	}
	for _, r := range history {
		// Going back to what the spec says makes a revision that is not marked as a rollback.
		sameInputs := r.Spec.RollbackOf == 0 && target.Spec.RollbackOf == 0 && r.Spec.InputHash == target.Spec.InputHash
		if r.Spec.Revision > latest && (r.Spec.RollbackOf == target.Spec.Revision || sameInputs) {
			return nil
		}
	}
	return negativeResult{fmt.Errorf("there was no rollback, because another change made revision %d first; see `kubectl modelkeel history %s`, and try again",
		s.server.Status.LatestRevision, s.server.Name)}
}

// await reads the server again until done is true. It outlasts a restart of the API server.
func (s *session) await(ctx context.Context, timeout time.Duration, done func() bool) error {
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, timeout, true, func(ctx context.Context) (bool, error) {
		if done() {
			return true, nil
		}
		server := &v1alpha1.ModelServer{}
		switch err := s.client.Get(ctx, client.ObjectKeyFromObject(s.server), server); {
		case err == nil:
			s.server = server
		case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
			return false, err
		}
		return done(), nil
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("gave up after %v", timeout)
	}
	return err
}

package kube

import (
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ErrStale says that something has changed since it was read, so that a decision based on it must be made again.
var ErrStale = errors.New("it has changed since it was read")

// StaleIfExists returns ErrStale if an object that was thought to be absent could not be created because it exists.
func StaleIfExists(err error) error {
	if apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("%w: %w", ErrStale, err)
	}
	return err
}

// StaleRetry is how soon to reconcile again after ErrStale. Usually a watch event comes sooner.
const StaleRetry = 500 * time.Millisecond

// IsStale reports whether a write failed because it was based on an outdated read.
func IsStale(err error) bool { return errors.Is(err, ErrStale) || apierrors.IsConflict(err) }

// StaleIfGone returns ErrStale if the object that was read has since been deleted.
func StaleIfGone(err error) error {
	if apierrors.IsNotFound(err) {
		return ErrStale
	}
	return err
}

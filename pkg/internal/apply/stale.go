package apply

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ErrStale says that something has changed since it was read, so that what was decided from it is void.
var ErrStale = errors.New("the cache is behind")

// StaleIfExists is for the error of creating an object that was thought to be absent.
func StaleIfExists(err error) error {
	if apierrors.IsAlreadyExists(err) {
		return ErrStale
	}
	return err
}

package oms

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

// The kinds of [Error]. Test for them with [errors.Is].
var (
	// ErrNotFound means that there is no model at the path.
	ErrNotFound = errors.New("model not found")
	// ErrSignatureInvalid means that the signature is absent, malformed or not the trusted signer's.
	ErrSignatureInvalid = errors.New("signature invalid")
	// ErrUnsupported means that the signature uses a hash or a method that this package does not know.
	ErrUnsupported = errors.New("signature unsupported")
	// ErrTampered means that the model differs from what was signed or pinned.
	ErrTampered = errors.New("model tampered with")
	// ErrUnsigned is the [ErrTampered] of a file that the signature does not list. It matches both.
	ErrUnsigned = fmt.Errorf("%w: unsigned file", ErrTampered)
	// ErrUnreadable means that the storage gave an error, so nothing is known of the content.
	ErrUnreadable = errors.New("model unreadable")
)

// ErrLinkOutOfBounds is matched, besides its kind, by an [Error] about a link that [Options.Within] refuses.
// The message of that Error already says what to do.
var ErrLinkOutOfBounds = errors.New("leads out of the model's volumes")

// Error is why a model does not verify.
type Error struct {
	// Kind is one of this package's Err values.
	Kind error
	// Path is the file at fault, spelled from the path that the caller gave.
	Path string

	detail error
}

func (e *Error) Error() string {
	if e.detail == nil {
		return fmt.Sprintf("%q: %v", e.Path, e.Kind)
	}
	return e.detail.Error()
}

// Unwrap returns the kind and, below it, the system's error if there was one.
func (e *Error) Unwrap() []error {
	if e.detail == nil {
		return []error{e.Kind}
	}
	return []error{e.Kind, e.detail}
}

// newError makes an Error that reads `<noun> "<path>" <what>`. The path is quoted
// because it comes from the storage and may hold any byte.
func newError(kind error, noun, path string, what error) *Error {
	return &Error{Kind: kind, Path: path, detail: fmt.Errorf("%s %q %w", noun, path, what)}
}

// What can be wrong with a file.
var (
	errNotRegular = errors.New("is not a regular file")
	errMissing    = errors.New("is missing")
)

// wording says how a model differs from its signature, or from its pin. An unsigned model is never called signed.
type wording struct {
	differs, missing, unlisted, notAFolder error
	// hasDigest comes before the digest that the model has.
	hasDigest string
}

var (
	signedWording = wording{
		differs: errors.New("differs from what was signed"), missing: errors.New("is signed but missing"), unlisted: errors.New("is not in the signature"),
		notAFolder: errors.New("is a single file, but a folder was signed"), hasDigest: "is signed with the digest",
	}
	pinnedWording = wording{
		differs: errors.New("differs from what was pinned"), missing: errors.New("is pinned but missing"), unlisted: errors.New("is not among the pinned files"),
		notAFolder: errors.New("is a single file, but a folder was pinned"), hasDigest: "has the digest",
	}
)

// accessError classifies a failure to reach a path. A missing file, a bad link and the like get the
// given kind. Any other failure is [ErrUnreadable], because an outage must never look like tampering.
func accessError(kind error, noun, path string, err error) *Error {
	var link *linkError
	switch {
	case errors.As(err, &link) && errors.Is(err, ErrLinkOutOfBounds):
		return newError(kind, noun, path, fmt.Errorf("%w. %s", err, link.remedy(noun)))
	case link != nil, errors.Is(err, errNotRegular), errors.Is(err, errResized):
		return newError(kind, noun, path, err)
	case isNotExist(err):
		return newError(kind, noun, path, errMissing)
	}
	var pathErr *fs.PathError
	if errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	return newError(ErrUnreadable, noun, path, fmt.Errorf("cannot be read: %w", err))
}

func isNotExist(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

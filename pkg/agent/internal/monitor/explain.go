package monitor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// explain turns a failed check into its kind and a message that says what to do.
func (s *storage) explain(err error) agentapi.ModelVerdict {
	var fault agentapi.Fault
	var remedy string
	switch {
	case errors.As(err, new(agentapi.SignerError)):
		fault, remedy = agentapi.FaultSignature, "correct the name, or ask the platform team about the chart's trust.signers"
	case errors.As(err, new(formerFileError)):
		fault, remedy = agentapi.FaultTampered, "a new pod will serve the model. Delete old files and folders, and do not write into them"
	case errors.Is(err, oms.ErrUnsigned):
		fault, remedy = agentapi.FaultTampered, "remove it, or "+s.ignoreAdvice()+s.writableAdvice(err)
	case errors.Is(err, oms.ErrTampered) && pathAtFault(err) == s.model.Path:
		fault, remedy = agentapi.FaultTampered, "restore the signed model, or correct its path or digest"
	case errors.Is(err, oms.ErrTampered):
		fault, remedy = agentapi.FaultTampered, "restore the signed model"
	case errors.Is(err, oms.ErrNotFound):
		fault, remedy = agentapi.FaultNotFound, "put the signed model there. The server starts only once it verifies, "+
			"so a server that downloads its own model needs an init container for that"
	case errors.Is(err, oms.ErrSignatureInvalid), errors.Is(err, oms.ErrUnsupported):
		fault, remedy = agentapi.FaultSignature, "check the model's path, or have it signed anew by "+s.model.DescribeSigner()
	case errors.Is(err, fs.ErrPermission):
		fault, remedy = agentapi.FaultUnreadable, fmt.Sprintf(
			"the agent runs as uid %d: let that user read it, or set agent.securityContext.runAsUser", os.Getuid())
	default:
		fault, remedy = agentapi.FaultUnreadable, "if this lasts although the storage is well, delete the pod to mount the volume anew"
	}
	if s.model.Fetched && fault != agentapi.FaultUnreadable && !errors.As(err, new(agentapi.SignerError)) {
		remedy = "a new pod fetches what is bad again. If this repeats, find what writes to the model"
	}
	message := err.Error()
	if !errors.Is(err, oms.ErrLinkOutOfBounds) { // That error has its own advice.
		message += "; " + remedy
	}
	failed := agentapi.ModelVerdict{Path: s.model.Path, Fault: fault, Message: message}
	if fault == agentapi.FaultNotFound && !s.model.Fetched {
		failed.Finding = err.Error()
	}
	return failed
}

// either chooses the words that fit the model.
func (s *storage) either(signed, unsigned string) string {
	if s.model.Unsigned {
		return unsigned
	}
	return signed
}

// ignoreAdvice says how to allow an unsigned file. A namespace that requires verification refuses
// ignorePaths. The agent cannot see its namespace, but there every signer is a named one.
func (s *storage) ignoreAdvice() string {
	if s.model.SignerName != "" && len(s.model.IgnorePaths) == 0 {
		return "have the model signed again with that path in --ignore-paths"
	}
	return "list it in ignorePaths"
}

// writableAdvice covers the most common unsigned file: one that the server wrote itself.
func (s *storage) writableAdvice(err error) string {
	if mount, _ := s.mounts.Containing(pathAtFault(err)); mount.Writable {
		return fmt.Sprintf(". The server can write to %q and may have made it: mount that with readOnly: true", mount.Path)
	}
	return ""
}

func pathAtFault(err error) string {
	if failure, ok := errors.AsType[*oms.Error](err); ok {
		return failure.Path
	}
	return ""
}

// fileError is a fault that the agent has found itself. It reads like one that pkg/oms has found.
type fileError struct {
	cause *oms.Error
	what  string
}

func newFileError(kind error, path, what string) error {
	return fileError{cause: &oms.Error{Kind: kind, Path: path}, what: what}
}

func (e fileError) Error() string { return fmt.Sprintf("file %q %s", e.cause.Path, e.what) }
func (e fileError) Unwrap() error { return e.cause }

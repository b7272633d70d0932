package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// verifyReport is the result of verify.
type verifyReport struct {
	modelResult
	Verified bool `json:"verified"`
	// Reason, Error and File describe the first problem. Reason is the word that a ModelServer's status uses.
	Reason   string    `json:"reason,omitempty"`
	Error    string    `json:"error,omitempty"`
	File     string    `json:"file,omitempty"`
	Problems []problem `json:"problems,omitempty"`
	// OmittedProblems counts those beyond [oms.MaxProblems].
	OmittedProblems int `json:"omittedProblems,omitempty"`

	firstError error
}

type problem struct {
	Type    oms.ProblemType `json:"type"`
	File    string          `json:"file"`
	Message string          `json:"message"`
}

func newVerifyReport(model, signature string, found oms.Report) verifyReport {
	r := verifyReport{
		modelResult: modelResult{Model: model, Signature: signature, Digest: found.Digest},
		Verified:    len(found.Problems) == 0, OmittedProblems: found.Omitted,
	}
	for _, p := range found.Problems {
		message := p.Err.Error()
		if p.Type == oms.ProblemUnsigned {
			message += "; remove it, or list it in --ignore-paths (ignorePaths in a ModelServer)"
		}
		r.Problems = append(r.Problems, problem{Type: p.Type, File: p.Err.Path, Message: message})
	}
	if !r.Verified {
		r.firstError = found.Problems[0].Err
		r.Reason, r.Error, r.File = statusReason(r.firstError), r.Problems[0].Message, r.Problems[0].File
	}
	return r
}

func statusReason(err error) string {
	switch {
	case errors.Is(err, oms.ErrTampered):
		return v1alpha1.ReasonModelTampered
	case errors.Is(err, oms.ErrSignatureInvalid), errors.Is(err, oms.ErrUnsupported):
		return v1alpha1.ReasonSignatureInvalid
	case errors.Is(err, oms.ErrNotFound):
		return v1alpha1.ReasonModelNotFound
	}
	return v1alpha1.ReasonModelUnreadable
}

// err lists the problems as the command's error, which also decides the exit code. It is nil if the model verifies.
func (r verifyReport) err() error {
	if r.Verified {
		return nil
	}
	err := errors.New(r.Error)
	if len(r.Problems) > 1 {
		lines := []string{fmt.Sprintf("model %q has %d problems:", r.Model, len(r.Problems)+r.OmittedProblems)}
		for _, p := range r.Problems {
			lines = append(lines, p.Message)
		}
		if r.OmittedProblems > 0 {
			lines = append(lines, fmt.Sprintf("and %d more", r.OmittedProblems))
		}
		err = errors.New(strings.Join(lines, "\n  "))
	}
	if errors.Is(r.firstError, oms.ErrTampered) || errors.Is(r.firstError, oms.ErrSignatureInvalid) {
		return negativeResult{err}
	}
	return err
}

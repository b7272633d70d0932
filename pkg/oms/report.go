package oms

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// MaxProblems is how many problems a [Report] lists.
const MaxProblems = 100

// Report is the result of [VerifyAll].
type Report struct {
	// Digest is the model's digest if the model verifies, and empty if it does not.
	Digest string
	// Problems is sorted by type, in the order of the [ProblemType] constants, and then by path.
	Problems []Problem
	// Omitted counts the problems after the first [MaxProblems].
	Omitted int
}

// Problem is one reason why a model does not verify.
type Problem struct {
	Type ProblemType
	Err  *Error
}

// ProblemType says how a file differs from the signature.
type ProblemType string

// The values of ProblemType.
const (
	// ProblemChanged is a signed file with other content.
	ProblemChanged ProblemType = "Changed"
	// ProblemMissing is a signed file, the signature or the model that is not there.
	ProblemMissing ProblemType = "Missing"
	// ProblemInvalid is anything else that is refused, such as a link, a FIFO, a bad signature or another digest.
	ProblemInvalid ProblemType = "Invalid"
	// ProblemUnsigned is a file that the signature does not list.
	ProblemUnsigned ProblemType = "Unsigned"
	// ProblemUnreadable is a file or folder for which the storage gave an error.
	ProblemUnreadable ProblemType = "Unreadable"
)

var problemOrder = []ProblemType{ProblemChanged, ProblemMissing, ProblemInvalid, ProblemUnsigned, ProblemUnreadable}

// VerifyAll is like [Verify], but goes on after a problem and reports every one. A model that does not
// verify is not an error: the model verifies only if the error is nil and the report has no problems.
// If the signature is not accepted, that is the only problem, as there is nothing to compare the files with.
func VerifyAll(ctx context.Context, path string, trust Trust, opts Options) (Report, error) {
	var problems problemCollector
	model, err := Open(path, trust, opts)
	if err != nil {
		err = problems.add(err)
		return problems.report, err
	}
	if err := model.verify(ctx, problems.add); err != nil {
		return Report{}, err
	}
	if len(problems.report.Problems) == 0 {
		return Report{Digest: model.Digest()}, nil
	}
	return problems.report, nil
}

// errorHandler is given each error of a check. It returns nil to go on, or the error to stop with.
type errorHandler func(error) error

func stopAtFirstError(err error) error { return err }

// verify walks the model and hashes its files. It calls onError at most once for a file.
func (m *Model) verify(ctx context.Context, onError errorHandler) error {
	type location struct{ name, path string }
	files, tasks := make([]location, 0, len(m.signed.files)), make([]task, 0, len(m.signed.files))
	err := m.walk(ctx, func(e Entry) {
		if e.Parts == 0 {
			return
		}
		for i, part := range m.partsOf(e) {
			tasks = append(tasks, task{file: len(files), part: i, bytes: part.length(e.Info.Size())})
		}
		files = append(files, location{e.Name, e.Path})
	}, nil, onError)
	if err != nil {
		return err
	}
	failed := make([]atomic.Bool, len(files))
	return runTasks(ctx, tasks, m.opts.Workers, m.opts.Progress, func(ctx context.Context, t task, read func(int64)) error {
		if failed[t.file].Load() {
			return nil
		}
		err := m.CheckPart(ctx, Entry{Name: files[t.file].name, Path: files[t.file].path}, t.part, AnySize, read)
		if err == nil || failed[t.file].Swap(true) {
			return nil
		}
		return onError(err)
	})
}

// problemCollector builds a report. It is safe for concurrent use.
type problemCollector struct {
	mu     sync.Mutex
	report Report
}

// add records an [*Error], and returns any other error.
func (c *problemCollector) add(err error) error {
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		return err
	}
	problem := Problem{Type: problemTypeOf(failure), Err: failure}
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &c.report
	i, _ := slices.BinarySearchFunc(r.Problems, problem, func(a, b Problem) int {
		return cmp.Or(slices.Index(problemOrder, a.Type)-slices.Index(problemOrder, b.Type), strings.Compare(a.Err.Path, b.Err.Path))
	})
	r.Problems = slices.Insert(r.Problems, i, problem)
	if len(r.Problems) > MaxProblems {
		r.Problems = r.Problems[:MaxProblems]
		r.Omitted++
	}
	return nil
}

func problemTypeOf(err *Error) ProblemType {
	switch {
	case errors.Is(err, signedWording.differs), errors.Is(err, pinnedWording.differs), errors.Is(err, errResized):
		return ProblemChanged
	case errors.Is(err, errMissing), errors.Is(err, signedWording.missing), errors.Is(err, pinnedWording.missing), errors.Is(err, ErrNotFound):
		return ProblemMissing
	case errors.Is(err, ErrUnsigned):
		return ProblemUnsigned
	case errors.Is(err, ErrUnreadable):
		return ProblemUnreadable
	}
	return ProblemInvalid
}

package fetcher

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"github.com/modelkeel/modelkeel/pkg/fetcher/internal/cache"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/internal/source/fetch"
	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// job is the fetch of one model.
type job struct {
	agentapi.Fetch
	config  agentapi.FetchConfig
	status  *status
	storage *ephemeralStorage
	// patience is how long the job may make no progress while another pod waits for its version.
	patience time.Duration
	// isPinned is true once Model has what its pin says.
	isPinned bool
}

// run makes one attempt. If the model needs a pin and has none yet, it returns the one to propose.
func (j job) run(ctx context.Context) (proposal string, err error) {
	restore, err := setEnvironment(j.SecretDir)
	defer restore()
	if err != nil {
		return "", err
	}
	from, err := uri.Parse(j.URI, j.Insecure)
	if err != nil {
		return "", err
	}
	if pin, stored := j.Model.LoadPin(); stored {
		return "", j.fetchPinned(ctx, from, pin)
	}
	fetched, err := j.fetchFrom(ctx, from)
	if err != nil || j.Model.PinFile == "" {
		return "", err
	}
	return fetched.Proposal(path.Base(j.Model.PinFile)), nil
}

// fetchPinned fetches the model from the version that it first came from. Failing that it takes the
// same model from the source as it is now, which may have a newer signature or have dropped that version.
func (j job) fetchPinned(ctx context.Context, from uri.URI, pin agentapi.Pin) error {
	j.Model, j.isPinned = j.Model.PinnedTo(pin), true
	var atVersion error
	if pin.Version != "" {
		_, atVersion = j.fetchFrom(ctx, from.At(pin.Version))
		if atVersion == nil || errors.Is(atVersion, cache.ErrOutwaited) {
			return atVersion
		}
	}
	_, err := j.fetchFrom(ctx, from)
	if errors.Is(err, errOtherModel) && atVersion != nil {
		return fmt.Errorf("%w, and its earlier version %s fails: %w", err, pin.Version, atVersion)
	}
	return err
}

// errOtherModel is matched by the error for a source that has a model, but not the pinned one.
var errOtherModel = errors.New("the source now has another model than at its first fetch")

// fetchFrom returns what it has fetched. With a good copy in the cache, it makes no request.
func (j job) fetchFrom(ctx context.Context, from uri.URI) (_ agentapi.Pin, err error) {
	source, err := fetch.Open(ctx, from, fetch.Options{Insecure: j.Insecure, CABundle: []byte(j.CABundle)})
	if err != nil {
		return agentapi.Pin{}, err
	}
	root, err := os.OpenRoot(j.Volume)
	if err != nil {
		return agentapi.Pin{}, err
	}
	defer root.Close()
	defer func() {
		if j.Shared && errors.Is(err, syscall.ENOSPC) { // The next attempt may then get as far as making room.
			err = errors.Join(err, cache.FreeSomeSpace(ctx, root, j.Version, time.Now()))
		}
	}()
	version, err := cache.Lock(ctx, root, j.Version, j.status.wait)
	if err != nil {
		return agentapi.Pin{}, err
	}
	defer func() { err = errors.Join(err, version.Close()) }()
	j.status.stopWaiting()
	working, worked, stop := version.Work(ctx, j.patience)
	defer stop()

	a := attempt{job: j, source: source, version: version, worked: worked}
	var model *oms.Model
	var names string
	if j.Model.Unsigned {
		model, names, err = a.fetchUnsigned(working)
	} else {
		model, err = a.fetchSigned(working)
	}
	if err != nil && errors.Is(context.Cause(working), cache.ErrOutwaited) {
		return agentapi.Pin{}, cache.ErrOutwaited
	} else if err != nil {
		return agentapi.Pin{}, err
	}
	return agentapi.Pin{Digest: model.Digest(), Version: source.Version(), Names: names}, version.MarkUsed()
}

// explain turns a failed attempt into its kind and a message that says what to do.
func (j job) explain(err error) agentapi.ModelVerdict {
	fault, remedy := agentapi.FaultFetch, ""
	switch {
	case errors.Is(err, errOtherModel):
		remedy = "restore the pinned model, or take the new one with `kubectl modelkeel refetch`"
	case errors.As(err, new(agentapi.SignerError)):
		fault, remedy = agentapi.FaultSignature, "correct the name, or ask the platform team about the chart's trust.signers"
	case errors.Is(err, fetch.ErrNoSignature):
		fault, remedy = agentapi.FaultSignature, "check the URI, and upload the signature with the model. "+
			"Or make one with `kubectl modelkeel sign URI`, and --attach it in a registry or give it in source.signatureFrom. Or set unsigned: true in place of signer"
	case errors.Is(err, oms.ErrSignatureInvalid), errors.Is(err, oms.ErrUnsupported):
		fault, remedy = agentapi.FaultSignature, "check the URI and the signer, or have the model signed anew by "+j.Model.DescribeSigner()
	case errors.Is(err, oms.ErrTampered) && j.Model.Unsigned:
		fault, remedy = agentapi.FaultTampered, "restore the model in the source, or correct the URI, the digest, or include and exclude"
	case errors.Is(err, oms.ErrTampered):
		fault, remedy = agentapi.FaultTampered, "restore the signed model in the source, or correct the URI or the digest"
	case errors.Is(err, syscall.ENOSPC):
		remedy = "free some space, or use a larger volume"
	case errors.Is(err, fs.ErrPermission) && errors.As(err, new(*fs.PathError)), errors.Is(err, syscall.EROFS):
		remedy = fmt.Sprintf("the fetcher runs as uid %d: let that user write to the volume. fsGroup does that for a claim, but not for a hostPath", os.Getuid())
	}
	message := fmt.Sprintf("fetching %s: %v", j.URI, err)
	if remedy != "" {
		message += "; " + remedy
	}
	return agentapi.ModelVerdict{Path: j.Model.Path, Fault: fault, Message: message}
}

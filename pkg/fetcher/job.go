package fetcher

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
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
	config agentapi.FetchConfig
	status *status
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
	j.Model.Digest = pin.Digest
	var atVersion error
	if pin.Version != "" {
		_, atVersion = j.fetchFrom(ctx, from.At(pin.Version))
		if atVersion == nil {
			return nil
		}
	}
	_, err := j.fetchFrom(ctx, from)
	if errors.Is(err, errOtherModel) && atVersion != nil {
		return fmt.Errorf("%w, and its earlier version %s fails: %w", err, pin.Version, atVersion)
	}
	return err
}

// errOtherModel is matched by the error for a source that has a signed model, but not the pinned one.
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
			err = errors.Join(err, cache.FreeSomeSpace(root, j.Version, time.Now()))
		}
	}()
	version, err := cache.Lock(ctx, root, j.Version, j.status.wait)
	if err != nil {
		return agentapi.Pin{}, err
	}
	defer func() { err = errors.Join(err, version.Close()) }()
	j.status.stopWaiting()

	model, err := j.openSignature(ctx, source, version)
	if err != nil {
		return agentapi.Pin{}, err
	}
	err = j.fetchFiles(ctx, source, model, version)
	return agentapi.Pin{Digest: model.Digest(), Version: source.Version()}, err
}

// openSignature verifies the signature, and keeps it for the agent. One that is kept already is used for as long as the signer accepts it.
func (j job) openSignature(ctx context.Context, source fetch.Source, version *cache.Locked) (*oms.Model, error) {
	trust, err := j.Model.LoadTrust(j.config.SignersDir)
	if err != nil {
		return nil, err
	}
	open := func(signature []byte) (*oms.Model, error) {
		opts := oms.Options{Signature: j.Model.Signature, AllowExpiredCertificate: j.Model.AllowExpiredCertificate}
		if j.Model.PinFile == "" {
			opts.Digest = j.Model.Digest
		}
		model, err := oms.OpenSignature(j.Model.Path, signature, trust, opts)
		if err == nil && j.Model.PinFile != "" && j.Model.Digest != "" && model.Digest() != j.Model.Digest {
			return nil, fmt.Errorf("%w (%s in place of %s)", errOtherModel, model.Digest(), j.Model.Digest)
		}
		return model, err
	}
	kept := version.ReadMeta(j.SignatureName)
	var signature []byte
	if j.SignatureFile != "" {
		signature, err = os.ReadFile(j.SignatureFile)
	} else if model, keptErr := open(kept); keptErr == nil && j.Shared {
		return model, nil
	} else {
		// Without a pin the source may have moved on since the last attempt, and the signature must go with its files.
		signature, err = fetch.Signature(ctx, source, j.Model.Signature)
	}
	if err != nil {
		return nil, err
	}
	model, err := open(signature)
	if err != nil || bytes.Equal(signature, kept) {
		return model, err
	}
	return model, version.WriteMeta(j.SignatureName, signature)
}

func (j job) fetchFiles(ctx context.Context, source fetch.Source, model *oms.Model, version *cache.Locked) error {
	record := version.Record()
	names := hashNames(model)
	if record.Names != "" && record.Names != names && version.IsInUse() {
		return errors.New("the cache has a model of the same digest under other file names, and a pod uses it; " +
			"keep the names, use another cache volume, or stop that model's pods first")
	}
	record.Names = names
	if len(record.Stamps) == 0 || record.HashedAt.Before(j.recheckTime()) || record.HashedAt.After(time.Now().Add(maxClockSkew)) {
		record.Stamps, record.HashedAt = nil, time.Now()
	}
	if j.Shared {
		version.MarkVersionsInUse()
	}
	good, err := fetch.Job{
		Model: model, Source: source, Root: version.Root, Folder: version.Model(), Staging: version.Staging(),
		RemoveUnsigned: true, Known: record.Stamps, LimitPageCache: true, Progress: j.status.count,
		MakeRoom: func(total, needed int64) error {
			if !j.Shared {
				return nil
			}
			if err := version.MakeRoom(total, needed, j.MaxBytes, time.Now()); err != nil {
				return err
			}
			if free, err := fetch.FreeSpace(version.Root); err != nil || free < needed {
				return err // The download refuses, so the model reserves nothing.
			}
			record.Bytes = total
			return version.WriteRecord(record)
		},
	}.Run(ctx)
	if good == nil {
		return err
	}
	record.Stamps = good
	if err == nil {
		record.Bytes = 0
		for _, stamp := range good {
			record.Bytes += stamp.Size
		}
	}
	_ = version.WriteRecord(record) // It only saves the next pod work, and a full disk must not keep this one from starting.
	return err
}

// maxClockSkew is how far in the future a record may be dated. A later one could never be asked to be hashed again.
const maxClockSkew = time.Minute

func hashNames(model *oms.Model) string {
	sum := sha256.New()
	for _, file := range model.Files() {
		fmt.Fprintf(sum, "%q\n", file.Name)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// recheckTime returns the zero time unless the controller has asked for the files to be hashed again.
// A file can be bad although its stamp is as it was: after a write through a memory mapping, or a fault of the disk.
func (j job) recheckTime() time.Time {
	text, _ := os.ReadFile(j.config.RecheckFile)
	at, _ := time.Parse(time.RFC3339Nano, strings.TrimSpace(string(text)))
	return at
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
			"Or make one with `kubectl modelkeel sign URI --signature FILE`, and give it in source.signatureFrom"
	case errors.Is(err, oms.ErrSignatureInvalid), errors.Is(err, oms.ErrUnsupported):
		fault, remedy = agentapi.FaultSignature, "check the URI and the signer, or have the model signed anew by "+j.Model.DescribeSigner()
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

package fetcher

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/modelkeel/modelkeel/pkg/fetcher/internal/cache"
	"github.com/modelkeel/modelkeel/pkg/internal/source/fetch"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// attempt is a job that has its source, and the lock of its version.
type attempt struct {
	job
	source  fetch.Source
	version *cache.Locked
	// worked tells the pods that wait for the lock of progress.
	worked func()
}

// digestOptions check the digest that the spec has. A pin's is left to checkPin, whose failure has another remedy.
func (j job) digestOptions() oms.Options {
	if j.isPinned {
		return oms.Options{}
	}
	return oms.Options{Digest: j.Model.Digest}
}

func (j job) checkPin(model *oms.Model) error {
	if j.isPinned && model.Digest() != j.Model.Digest {
		return fmt.Errorf("%w (%s in place of %s)", errOtherModel, model.Digest(), j.Model.Digest)
	}
	return nil
}

func (a *attempt) fetchSigned(ctx context.Context) (*oms.Model, error) {
	model, err := a.openSignature(ctx)
	if err != nil {
		return nil, err
	}
	return model, a.fetchFiles(ctx, fetch.Job{Model: model})
}

// openSignature verifies the signature, and keeps it for the agent. One that is kept already is used for as long as the signer accepts it.
func (a *attempt) openSignature(ctx context.Context) (*oms.Model, error) {
	trust, err := a.Model.LoadTrust(a.config.SignersDir)
	if err != nil {
		return nil, err
	}
	var model *oms.Model
	accept := func(signature []byte) (err error) {
		opts := a.digestOptions()
		opts.Signature, opts.AllowExpiredCertificate = a.Model.Signature, a.Model.AllowExpiredCertificate
		if model, err = oms.OpenSignature(a.Model.Path, signature, trust, opts); err != nil {
			return err
		}
		return a.checkPin(model)
	}
	kept := a.version.ReadMeta(a.SignatureName)
	signature := kept
	if a.SignatureFile != "" {
		if signature, err = os.ReadFile(a.SignatureFile); err == nil {
			err = accept(signature)
		}
	} else if !a.Shared || accept(kept) != nil {
		// Without a pin the source may have moved on since the last attempt, and the signature must go with its files.
		signature, err = fetch.Signature(ctx, a.source, a.Model.Signature, accept)
	}
	if err != nil || bytes.Equal(signature, kept) {
		return model, err
	}
	return model, a.version.WriteMeta(a.SignatureName, signature)
}

// fetchFiles runs a job that says which model to fetch.
func (a *attempt) fetchFiles(ctx context.Context, files fetch.Job) error {
	version, record := a.version, a.version.Record()
	names := hashNames(files.Names())
	inUse := version.IsInUse()
	if record.Names != "" && record.Names != names && inUse {
		return otherNamesError(files)
	}
	record.Names = names
	if len(record.Stamps) == 0 || record.HashedAt.Before(a.recheckTime()) || record.HashedAt.After(time.Now().Add(maxClockSkew)) {
		record.Stamps, record.HashedAt = nil, time.Now()
	}
	if a.Shared {
		version.MarkVersionsInUse()
	}
	files.Source, files.Root, files.Folder, files.Staging = a.source, version.Root, version.Model(), version.Staging()
	files.Replace, files.Known, files.LimitPageCache = fetch.ReplaceAll, record.Stamps, true
	files.KeepEmptyFolders = inUse
	files.Progress = func(done, total int64) {
		if a.status.count(done, total) {
			a.worked()
		}
	}
	files.Hashing = func() {
		if a.status.hash() {
			a.worked()
		}
	}
	files.MakeRoom = func(total, needed int64) error {
		if !a.Shared {
			return a.storage.reserve(a.Model.Path, total)
		}
		if err := version.MakeRoom(ctx, total, needed, a.MaxBytes, time.Now()); err != nil {
			return err
		}
		if free, err := fetch.FreeSpace(version.Root); err != nil || free < needed {
			return err // The download refuses, so the model reserves nothing.
		}
		record.Bytes = total
		return version.WriteRecord(record)
	}
	good, err := files.Run(ctx)
	if good == nil || err != nil && files.Model == nil { // That job has left the folder as it was.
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

func otherNamesError(files fetch.Job) error {
	if files.Model == nil {
		return errors.New("the chosen files are not those of the cached model with that digest, which a pod uses; " +
			"other files have another digest, so set the one that `kubectl modelkeel pull --unsigned` prints, or restore the URI, include and exclude")
	}
	return errors.New("the cache has a model of the same digest under other file names, and a pod uses it; " +
		"keep the names, use another cache volume, or stop that model's pods first")
}

// maxClockSkew is how far in the future a record may be dated. A later one could never be asked to be hashed again.
const maxClockSkew = time.Minute

func hashNames(names []string) string {
	sum := sha256.New()
	for _, name := range names {
		fmt.Fprintf(sum, "%q\n", name)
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

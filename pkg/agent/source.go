package agent

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/modelkeel/modelkeel/pkg/internal/agentconfig"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// source reads one model from its storage. Any of its calls may hang, so the
// monitor makes them in jobs and never in its own loop.
type source struct {
	model  agentconfig.Model
	mounts agentconfig.Mounts
	trust  oms.Trust
	hashed func(bytes int64)
	// check is [oms.Model.Check], except in tests of slow storage.
	check func(m *oms.Model, ctx context.Context, file oms.Entry, progress func(int64)) error
}

func newSource(model agentconfig.Model, mounts agentconfig.Mounts, hashed func(int64)) (*source, error) {
	trust, err := oms.PublicKeys([]byte(model.PublicKey))
	if err != nil {
		return nil, fmt.Errorf("the public key of model %q: %w", model.Path, err)
	}
	return &source{model: model, mounts: mounts, trust: trust, hashed: hashed, check: (*oms.Model).Check}, nil
}

// signed is a signature that was found good, and the file that it was read from.
type signed struct {
	*oms.Model
	path  string
	stamp stamp
}

func (s *signed) outdated() bool { return stampAt(s.path) != s.stamp }

func (s *source) open() (*signed, error) {
	signature := s.model.Signature
	if info, err := os.Stat(s.model.Path); err == nil && !info.IsDir() && s.model.FileSignature != "" {
		signature = s.model.FileSignature
	}
	path := oms.SignaturePath(s.model.Path, signature)
	before := stampAt(path)
	model, err := oms.Open(s.model.Path, s.trust, oms.Options{
		Signature:           path,
		Digest:              s.model.Digest,
		IgnorePaths:         s.model.IgnorePaths,
		IgnoreUnsignedFiles: s.model.IgnoreUnsignedFiles,
		AllowSymlinks:       s.model.AllowSymlinks,
		Within:              s.mounts.Shared,
		Projected: func(dir string) bool {
			mount, _ := s.mounts.Holding(dir)
			return mount.Projected && mount.Path == dir
		},
	})
	if err != nil {
		return nil, err
	}
	return &signed{Model: model, path: path, stamp: before}, nil
}

// listed is a signed file as a scan found it. Its Info is dropped for the far smaller stamp.
type listed struct {
	entry oms.Entry
	stamp stamp
}

// listing is the result of a scan.
type listing struct {
	signed *signed
	files  []listed
	err    error
	// resigned is true if the signature changed under a scan that failed.
	resigned bool
}

// scan lists the model without reading it. It reads the signature only if sig is nil or outdated.
func (s *source) scan(ctx context.Context, sig *signed, watches *watches, j *job) listing {
	watches.beginScan()
	watches.keep(filepath.Dir(s.model.Path)) // The model's path may be a link that is switched.
	if sig == nil || sig.outdated() {
		var err error
		if sig, err = s.open(); err != nil {
			return listing{err: err}
		}
	}
	watches.keep(filepath.Dir(sig.path))
	l := listing{signed: sig}
	l.err = sig.Walk(ctx, func(e oms.Entry) {
		j.advance()
		if e.Info.IsDir() || e.Name == "." {
			watches.keep(e.Path)
		} else {
			watches.keep(filepath.Dir(e.Path)) // Behind a link, it lies in a folder of its own.
		}
		if !e.Info.IsDir() {
			stamp := stampOf(e.Info)
			e.Info = nil
			l.files = append(l.files, listed{entry: e, stamp: stamp})
		}
	})
	if l.err == nil {
		watches.dropUnseen()
	} else {
		l.resigned = sig.outdated()
	}
	return l
}

// reading is the result of hashing one file.
type reading struct {
	// stamp is the file's from before it was read.
	stamp stamp
	// moved is true if the file changed while it was read.
	moved bool
	err   error
	// resigned is true if the signature changed under a reading that failed.
	resigned bool
}

func (s *source) read(ctx context.Context, sig *signed, file oms.Entry, j *job) reading {
	r := reading{stamp: stampAt(file.Path)}
	r.err = s.check(sig.Model, ctx, file, func(bytes int64) {
		j.read(bytes)
		s.hashed(bytes)
	})
	r.moved = stampAt(file.Path) != r.stamp
	r.resigned = r.err != nil && sig.outdated()
	return r
}

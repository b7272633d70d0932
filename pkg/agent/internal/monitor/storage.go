package monitor

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// storage reads one model from its volumes. Any of its calls may hang, so the
// monitor makes them in jobs and never in its own loop.
type storage struct {
	model  agentapi.Model
	mounts agentapi.Mounts
	// signersDir is on the node, so looking at it never hangs.
	signersDir string
	// watcher is nil without inotify.
	watcher     *watcher
	countHashed func(bytes int64, took time.Duration)
	// checkPart is [oms.Model.CheckPart], except in tests of slow storage.
	checkPart func(m *oms.Model, ctx context.Context, file oms.Entry, part int, size int64, progress func(int64)) error
}

func newStorage(model agentapi.Model, config agentapi.Config, w *watcher, countHashed func(int64, time.Duration)) *storage {
	return &storage{
		model: model, mounts: config.Mounts, signersDir: config.SignersDir, watcher: w,
		countHashed: countHashed, checkPart: (*oms.Model).CheckPart,
	}
}

// signerVersion changes when the signer may have. The kubelet keeps the file of a named signer up to date.
func (s *storage) signerVersion() stamp {
	if s.model.SignerName == "" {
		return stamp{}
	}
	return stampOf(os.Stat(filepath.Join(s.signersDir, s.model.SignerName)))
}

// signature is a signature that the signer has accepted.
type signature struct {
	*oms.Model
	path     string
	versions versions
}

// versions tells whether a signature has to be read again.
type versions struct{ signature, signer stamp }

func (s *signature) replaced() bool { return !stampOf(os.Stat(s.path)).matches(s.versions.signature) }

func (s *signature) expired() bool {
	end := s.Expiry().NotAfter
	return !end.IsZero() && time.Now().After(end)
}

// loadSignature returns current, which may be nil, unless that is outdated. It returns the versions that it went by even if it fails.
func (s *storage) loadSignature(current *signature) (*signature, versions, error) {
	v := versions{signer: s.signerVersion()}
	if current != nil && current.versions == (versions{stampOf(os.Stat(current.path)), v.signer}) && !current.expired() {
		return current, current.versions, nil
	}
	name := s.model.Signature
	if info, err := os.Stat(s.model.Path); err == nil && !info.IsDir() && s.model.FileSignature != "" {
		name = s.model.FileSignature
	}
	path := oms.SignaturePath(s.model.Path, name)
	v.signature = stampOf(os.Stat(path))
	trust, err := s.model.LoadTrust(s.signersDir)
	if err != nil {
		return nil, v, err
	}
	model, err := oms.Open(s.model.Path, trust, oms.Options{
		Signature:               path,
		Digest:                  s.model.Digest,
		IgnorePaths:             s.model.IgnorePaths,
		IgnoreUnsignedFiles:     s.model.IgnoreUnsignedFiles,
		AllowExpiredCertificate: s.model.AllowExpiredCertificate,
		AllowSymlinks:           s.model.AllowSymlinks,
		Within:                  s.mounts.VisibleToAgent,
		Projected: func(dir string) bool {
			mount, _ := s.mounts.Containing(dir)
			return mount.Projected && mount.Path == dir
		},
	})
	if err != nil {
		return nil, v, err
	}
	return &signature{Model: model, path: path, versions: v}, v, nil
}

// hashResult is the result of hashing one file.
type hashResult struct {
	before, after stamp
	// watch is set for a file that was just renamed into place.
	watch inodeWatch
	err   error
	// signatureReplaced is true if the hash failed, and the signature is no longer the one that it went by.
	signatureReplaced bool
}

// hash checks one file against the signature. It reads no more than size, unless that is [oms.AnySize].
func (s *storage) hash(ctx context.Context, sig *signature, file oms.Entry, size int64, j *job, helpers lane) hashResult {
	info, err := os.Lstat(file.Path)
	h := hashResult{before: stampOf(info, err)}
	// Opening the path would follow a link that has been put there since the scan.
	if err == nil && !info.Mode().IsRegular() {
		h.after, h.err = h.before, newFileError(oms.ErrTampered, filepath.Join(s.model.Path, file.Name), "is not a regular file")
		return h
	}
	h.err = eachPart(ctx, file.Parts, helpers, func(ctx context.Context, part int) error {
		last := time.Now()
		return s.checkPart(sig.Model, ctx, file, part, size, func(bytes int64) {
			j.countRead(bytes)
			s.countHashed(bytes, time.Since(last))
			last = time.Now()
		})
	})
	h.after = stampOf(os.Lstat(file.Path))
	h.signatureReplaced = h.err != nil && sig.replaced()
	return h
}

// watchRenamed watches a file that has been renamed into place, ahead of the next scan.
func (s *storage) watchRenamed(path string) inodeWatch {
	var stat syscall.Stat_t
	hasOtherNames := syscall.Lstat(path, &stat) != nil || stat.Nlink > 1
	return inodeWatch{id: s.watcher.watchFile(path, hasOtherNames), local: isLocal(path)}
}

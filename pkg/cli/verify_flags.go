package cli

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/spf13/pflag"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

var digestPattern = regexp.MustCompile(`^sha256:[0-9a-fA-F]{64}$`)

// verifyFlags say what a model must be, for `verify` and `pull`.
type verifyFlags struct {
	signer signerFlags
	opts   oms.Options
}

func (v *verifyFlags) add(flags *pflag.FlagSet, signatureUsage string) {
	v.signer.add(flags)
	flags.StringVar(&v.opts.Signature, "signature", "", signatureUsage)
	flags.StringVar(&v.opts.Digest, "digest", "", "accept only the model with this digest, as sha256:<hex>")
	flags.BoolVar(&v.opts.AllowExpiredCertificate, "allow-expired-certificate", false,
		"accept a certificate chain that was valid when its leaf was issued; needs --digest")
	flags.StringSliceVar(&v.opts.IgnorePaths, "ignore-paths", nil, "paths that may hold unsigned files, relative to the model")
	flags.BoolVar(&v.opts.IgnoreUnsignedFiles, "ignore-unsigned-files", false, "accept unsigned files anywhere")
	flags.BoolVar(&v.opts.AllowSymlinks, "allow-symlinks", false, "follow symbolic links in the model")
}

func (v *verifyFlags) read(flags *pflag.FlagSet) (trust oms.Trust, opts oms.Options, err error) {
	opts = v.opts
	// An empty --digest is most likely an unset shell variable, so it must not turn the check off.
	if flags.Changed("digest") && !digestPattern.MatchString(opts.Digest) {
		return nil, opts, fmt.Errorf("--digest %q is not sha256: and 64 hex digits", opts.Digest)
	}
	if opts.AllowExpiredCertificate && opts.Digest == "" {
		return nil, opts, errors.New("--allow-expired-certificate needs --digest, which then vouches for the model's content")
	}
	if trust, err = v.signer.trust(); err != nil {
		return nil, opts, err
	}
	opts.Signature, err = fromCurrentFolder(opts.Signature)
	return trust, opts, err
}

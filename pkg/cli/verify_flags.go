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

// checkDigest refuses an empty --digest too. That is most likely an unset shell variable, so it must not turn the check off.
func (v *verifyFlags) checkDigest(flags *pflag.FlagSet) error {
	if flags.Changed("digest") && !digestPattern.MatchString(v.opts.Digest) {
		return fmt.Errorf("--digest %q is not sha256: and 64 hex digits", v.opts.Digest)
	}
	return nil
}

func (v *verifyFlags) readWithoutSigner(flags *pflag.FlagSet) (oms.Options, error) {
	for _, name := range []string{"public-key", "certificate-chain", "identity", "identity-regexp", "identity-provider", "trusted-root", "signature", "allow-expired-certificate"} {
		if flags.Changed(name) {
			return v.opts, fmt.Errorf("--unsigned checks no signature, so leave out either that or --%s", name)
		}
	}
	return v.opts, v.checkDigest(flags)
}

func (v *verifyFlags) read(flags *pflag.FlagSet) (trust oms.Trust, opts oms.Options, err error) {
	opts = v.opts
	if err := v.checkDigest(flags); err != nil {
		return nil, opts, err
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

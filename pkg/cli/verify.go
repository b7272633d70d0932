package cli

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

var digestPattern = regexp.MustCompile(`^sha256:[0-9a-fA-F]{64}$`)

func verifyCommand(out *output) *cobra.Command {
	var signer signerFlags
	var opts oms.Options
	cmd := &cobra.Command{
		Use:   "verify MODEL",
		Short: "Check a model against its signature, offline, and print its digest",
		Long: "Check a model against its signature, offline, and print its digest.\n" +
			"The exit code is 0 if it verifies, 1 if it does not, and 2 if that could not be found out.",
		Example: "  kubectl modelkeel verify ./llama --public-key modelkeel.pub\n" +
			"  kubectl modelkeel verify ./llama --certificate-chain ca.pem\n" +
			"  kubectl modelkeel verify ./llama --identity me@example.com --identity-provider https://accounts.google.com --trusted-root trusted_root.json",
		Args: oneArgument(modelArgument),
		RunE: func(cmd *cobra.Command, args []string) error {
			model := args[0]
			// An empty pin is an unset shell variable, not a wish to go without.
			if cmd.Flags().Changed("digest") && !digestPattern.MatchString(opts.Digest) {
				return fmt.Errorf("--digest %q is not sha256: and 64 hex digits", opts.Digest)
			}
			if opts.AllowExpiredCertificate && opts.Digest == "" {
				return errors.New("--allow-expired-certificate needs --digest, which then vouches for the model's content")
			}
			trust, err := signer.trust()
			if err != nil {
				return err
			}
			if opts.Signature, err = fromCurrentFolder(opts.Signature); err != nil {
				return err
			}
			bar := newProgress(cmd.ErrOrStderr(), "verifying")
			opts.Progress = bar.show
			digest, err := oms.Verify(cmd.Context(), model, trust, opts)
			bar.clear()
			result := signedModel{Model: model, Signature: oms.SignaturePath(model, opts.Signature), Digest: digest}
			if errors.Is(err, oms.ErrUnsigned) {
				err = fmt.Errorf("%w; remove it, or list it in --ignore-paths (ignorePaths in a ModelServer)", err)
			}
			if errors.Is(err, oms.ErrTampered) || errors.Is(err, oms.ErrSignatureInvalid) {
				err = noError{err}
			}
			if failure, ok := errors.AsType[*oms.Error](err); ok && out.format != "" {
				result.Error, result.File = err.Error(), failure.Path
			} else if err != nil {
				return err
			}
			return errors.Join(out.print(cmd.OutOrStdout(), result), err)
		},
	}
	flags := cmd.Flags()
	signer.add(flags)
	flags.StringVar(&opts.Signature, "signature", "", signatureUsage)
	flags.StringVar(&opts.Digest, "digest", "", "accept only the model with this digest, as sha256:<hex>")
	flags.BoolVar(&opts.AllowExpiredCertificate, "allow-expired-certificate", false,
		"accept a certificate chain that was valid when its leaf was issued; needs --digest")
	flags.StringSliceVar(&opts.IgnorePaths, "ignore-paths", nil, "paths that may hold unsigned files, relative to the model")
	flags.BoolVar(&opts.IgnoreUnsignedFiles, "ignore-unsigned-files", false, "accept unsigned files anywhere")
	flags.BoolVar(&opts.AllowSymlinks, "allow-symlinks", false, "follow symbolic links in the model")
	return cmd
}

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
			fmt.Sprintf("If it does not verify, up to %d problems are listed, changed files first.\n", oms.MaxProblems) +
			"The exit code is 0 if it verifies, 1 if it does not, and 2 if that could not be found out.",
		Example: "  kubectl modelkeel verify ./llama --public-key modelkeel.pub\n" +
			"  kubectl modelkeel verify ./llama --certificate-chain ca.pem\n" +
			"  kubectl modelkeel verify ./llama --identity me@example.com --identity-provider https://accounts.google.com --trusted-root trusted_root.json",
		Args: oneArgument(modelArgument),
		RunE: func(cmd *cobra.Command, args []string) error {
			model := args[0]
			// An empty --digest is most likely an unset shell variable, so it must not turn the check off.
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
			found, err := oms.VerifyAll(cmd.Context(), model, trust, opts)
			bar.clear()
			if err != nil {
				return err
			}
			report := newVerifyReport(model, oms.SignaturePath(model, opts.Signature), found)
			if !report.Verified && out.format == "" {
				return report.err()
			}
			return errors.Join(out.print(cmd.OutOrStdout(), report), report.err())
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

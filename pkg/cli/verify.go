package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

func verifyCommand(out *output) *cobra.Command {
	var checks verifyFlags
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
			if uri.IsURI(model) {
				return errors.New("verify checks a model on disk; `pull` downloads one and verifies it")
			}
			trust, opts, err := checks.read(cmd.Flags())
			if err != nil {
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
	checks.add(cmd.Flags(), signatureUsage)
	return cmd
}

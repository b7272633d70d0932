package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// signedModel is the result of sign and verify. As text it is the digest alone, ready for a pin.
type signedModel struct {
	Model     string `json:"model"`
	Signature string `json:"signature"`
	Digest    string `json:"digest"`
}

func (m signedModel) String() string { return m.Digest }

const (
	modelArgument  = "the model's folder or file"
	signatureUsage = "signature file (default: model.sig in the model's folder, or beside a single file)"
)

func signCommand(out *output) *cobra.Command {
	var keyFile string
	var opts oms.SignOptions
	cmd := &cobra.Command{
		Use:     "sign MODEL",
		Short:   "Sign a model and print its digest",
		Example: "  kubectl modelkeel sign ./llama --private-key modelkeel.key",
		Args:    oneArgument(modelArgument),
		RunE: func(cmd *cobra.Command, args []string) error {
			model := args[0]
			key, err := readKey("private-key", keyFile, oms.ParsePrivateKey)
			if err != nil {
				return err
			}
			if err := checkKeyIsOutside(model, keyFile, opts.IgnorePaths); err != nil {
				return err
			}
			for _, ignored := range opts.IgnorePaths {
				if _, err := os.Lstat(filepath.Join(model, ignored)); err != nil {
					cmd.PrintErrf("warning: %q is not in the model now; ignored paths are literal, and relative to the model\n", ignored)
				}
			}
			if opts.Signature, err = fromCurrentFolder(opts.Signature); err != nil {
				return err
			}
			digest, err := oms.Sign(cmd.Context(), model, key, opts)
			if err != nil {
				return err
			}
			return out.print(cmd.OutOrStdout(), signedModel{model, oms.SignaturePath(model, opts.Signature), digest})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&keyFile, "private-key", "", "PEM file with an ECDSA private key (required)")
	flags.StringVar(&opts.Signature, "signature", "", signatureUsage)
	flags.StringSliceVar(&opts.IgnorePaths, "ignore-paths", nil, "paths to leave out, relative to the model")
	flags.BoolVar(&opts.AllowSymlinks, "allow-symlinks", false, "follow symbolic links in the model")
	refuseFlags(cmd, map[string]string{"shard-size": "sharded signatures", "hash": "hashes other than SHA-256"})
	return cmd
}

// checkKeyIsOutside catches `keygen` and then `sign .`: the signature would
// list the private key, which would then have to be shipped with the model.
func checkKeyIsOutside(model, keyFile string, ignored []string) error {
	root, err := filepath.Abs(model)
	if err != nil {
		return err
	}
	key, err := filepath.Abs(keyFile)
	if err != nil {
		return err
	}
	name, inside := strings.CutPrefix(key, root+string(filepath.Separator))
	if inside && !slices.Contains(ignored, name) {
		return fmt.Errorf("the private key %q lies in the model's folder and would be signed with it; move it out", keyFile)
	}
	return nil
}

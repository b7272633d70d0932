package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/modelkeel/modelkeel/pkg/internal/source/uri"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// modelResult is the result of sign and pull, and part of verify's. As text it is only the digest, so that a script can pin it.
type modelResult struct {
	Model     string `json:"model"`
	Signature string `json:"signature,omitempty"`
	Digest    string `json:"digest,omitempty"`
}

func (m modelResult) String() string { return m.Digest }

const (
	modelArgument  = "the model's folder or file"
	signatureUsage = "signature file (default: model.sig in the model's folder, or beside a single file)"
)

func signCommand(out *output) *cobra.Command {
	var keyFlags privateKeyFlags
	var identity keylessFlags
	var remote remoteSignFlags
	var opts oms.SignOptions
	cmd := &cobra.Command{
		Use:   "sign MODEL|URI",
		Short: "Sign a model and print its digest",
		Example: "  kubectl modelkeel sign ./llama --private-key modelkeel.key\n" +
			"  kubectl modelkeel sign oci://registry.example.com/llama:v1 --private-key awskms:///alias/models --attach\n" +
			"  kubectl modelkeel sign ./llama --keyless\n" +
			"  kubectl modelkeel sign hf://example/llama@v1 --private-key modelkeel.key --signature llama.sig --exclude '*.bin'",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 { // They are not quoted, since one may be a token that has lost its flag.
				return fmt.Errorf("sign takes one argument, %s; got %d", modelArgument, len(args))
			}
			return oneArgument(modelArgument)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			model := args[0]
			sign := oms.SignWith
			if uri.IsURI(model) {
				sign = remote.sign
				err = remote.prepare(cmd, model, opts.Signature)
			} else {
				opts.CheckFile = keyFlags.refuseSecrets(identity.token)
				opts.EmptyFolder = func(name string) { warnOfEmptyFolder(cmd.ErrOrStderr(), name) }
				err = prepareLocalSign(cmd, model, opts, remote.areSet())
			}
			if err != nil {
				return err
			}
			if opts.Signature, err = fromCurrentFolder(opts.Signature); err != nil {
				return err
			}
			if _, err := os.Stat(model); err != nil && identity.enabled && !uri.IsURI(model) {
				return fmt.Errorf("the model: %w", err) // A certificate would make the identity public for nothing.
			}
			signer, err := chooseSigner(cmd, &keyFlags, &identity)
			if err != nil {
				return err
			}
			opts.Store = newKeptHashes(cmd.ErrOrStderr())
			bar := newProgress(cmd.ErrOrStderr(), "signing")
			opts.Progress = bar.show
			digest, err := sign(cmd.Context(), model, signer, opts)
			bar.clear()
			if err != nil {
				return err
			}
			if warning := pythonToolWarning(opts); warning != "" {
				cmd.PrintErrln("warning:", warning)
			}
			if !uri.IsURI(model) {
				opts.Signature = oms.SignaturePath(model, opts.Signature)
			}
			return out.print(cmd.OutOrStdout(), modelResult{Model: model, Signature: opts.Signature, Digest: digest})
		},
	}
	flags := cmd.Flags()
	keyFlags.add(flags)
	identity.add(flags)
	remote.add(flags)
	flags.StringVar(&opts.Signature, "signature", "", signatureUsage)
	flags.StringSliceVar(&opts.IgnorePaths, "ignore-paths", nil, "paths to leave out, relative to the model")
	flags.BoolVar(&opts.AllowSymlinks, "allow-symlinks", false, "follow symbolic links in the model")
	flags.StringVar((*string)(&opts.Hash), "hash", string(oms.SHA256), "hash of the files: sha256, blake2b or blake3")
	flags.Func("shard-size", "hash each file in shards of so many `bytes`, as 1000000000, 1G or 512Mi, so that every core can verify it",
		func(text string) error {
			if !sizePattern.MatchString(text) {
				return errors.New("give a number of bytes above 0, as 1000000000, 1G or 512Mi")
			}
			size, err := resource.ParseQuantity(text)
			opts.ShardSize = size.Value()
			return err
		})
	return cmd
}

func prepareLocalSign(cmd *cobra.Command, model string, opts oms.SignOptions, hasRemoteFlags bool) error {
	if hasRemoteFlags {
		return errors.New("--include, --exclude, --attach, --insecure and --ca-bundle are for a URI; to leave local files out, use --ignore-paths")
	}
	warnOfAbsentPaths(cmd, model, opts.IgnorePaths)
	return refuseUnfinishedPull(model)
}

func chooseSigner(cmd *cobra.Command, key *privateKeyFlags, identity *keylessFlags) (oms.Signer, error) {
	given := cmd.Flags().Changed
	switch {
	case identity.enabled && (given("private-key") || given("password-file")):
		return nil, errors.New("give either --keyless or --private-key")
	case identity.enabled:
		return identity.signer(cmd)
	case given("identity-token"), given("signing-config"), given("trusted-root"):
		return nil, errors.New("--identity-token, --signing-config and --trusted-root are for --keyless")
	case key.keyFile == "":
		return nil, errors.New("--private-key is required, or --keyless")
	}
	return key.signer(cmd)
}

func warnOfAbsentPaths(cmd *cobra.Command, model string, ignored []string) {
	for _, name := range ignored {
		// oms.Sign refuses a path outside the model, with a message of its own.
		if _, err := os.Lstat(filepath.Join(model, name)); err != nil && filepath.IsLocal(name) {
			cmd.PrintErrf("warning: %q is not in the model now; ignored paths are literal, and relative to the model\n", name)
		}
	}
}

func warnOfEmptyFolder(w io.Writer, name string) {
	fmt.Fprintf(w, "warning: the folder %q is empty, and a signature lists only files, so a fetched model will lack it; "+
		"if the server needs the folder, as Triton does an ensemble's version, put a file in it and sign again\n", strings.TrimSuffix(name, "/"))
}

var sizePattern = regexp.MustCompile(`^[1-9]([0-9]{0,14}|[0-9]{0,6}([kMG]|[KMG]i|e[0-9]))$`)

// pythonToolWarning says which parts of model_signing cannot verify a signature. It is empty if all can.
func pythonToolWarning(opts oms.SignOptions) string {
	const commandLine = "`model_signing verify` cannot verify this signature, as it assumes SHA-256 and no shards. "
	switch {
	case opts.Hash == oms.BLAKE2b, opts.Hash == oms.BLAKE3 && opts.ShardSize > 0:
		return commandLine + "Nor can its Python API. Modelkeel can."
	case opts.Hash == oms.BLAKE3, opts.ShardSize > 0:
		return commandLine + "Its Python API can, and so can Modelkeel."
	}
	return ""
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/modelkeel/modelkeel/pkg/internal/source/fetch"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// pullStaging has the partial files, inside the model's folder so that it is on the same file system. It is gone when the pull has ended.
const pullStaging = ".modelkeel-partial"

func pullCommand(out *output) *cobra.Command {
	var checks verifyFlags
	var remote sourceFlags
	cmd := &cobra.Command{
		Use:   "pull URI DIR",
		Short: "Download a signed model, verify it on the way, and print its digest",
		Long: "Download a signed model, verify it on the way, and print its digest.\n" +
			"A pull that was interrupted resumes, and files that are good already are kept.\n" +
			"The exit code is 0 if DIR has the model, 1 if the source's model does not verify, and 2 if it could not be fetched.",
		Example: "  kubectl modelkeel pull hf://example/llama@v1 ./llama --public-key modelkeel.pub\n" +
			"  kubectl modelkeel pull s3://models/llama ./llama --public-key modelkeel.pub --signature llama.sig",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 || args[1] == "" {
				return fmt.Errorf("pull takes two arguments, the model's URI and the folder to put it in; got %d", len(args))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			trust, opts, err := checks.read(cmd.Flags())
			if err != nil {
				return err
			}
			source, err := remote.open(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			bar := newProgress(cmd.ErrOrStderr(), "pulling")
			opts.Progress = bar.show
			digest, err := pull(cmd.Context(), source, args[1], trust, opts)
			bar.clear()
			if err != nil {
				return explainPull(cmd.Context(), args[0], args[1], err)
			}
			return out.print(cmd.OutOrStdout(), signedModel{Model: args[1], Signature: filepath.Join(args[1], oms.DefaultSignature), Digest: digest})
		},
	}
	checks.add(cmd.Flags(), "local signature `file`, in place of the source's model.sig")
	remote.add(cmd.Flags())
	return cmd
}

// pull leaves the signature in dir too, so that `verify` and a ModelServer find it there.
func pull(ctx context.Context, source fetch.Source, dir string, trust oms.Trust, opts oms.Options) (digest string, err error) {
	var signature []byte
	if opts.Signature == "" {
		signature, err = fetch.Signature(ctx, source, oms.DefaultSignature)
	} else {
		signature, err = readSignature(opts.Signature)
	}
	if err != nil {
		return "", err
	}
	opts.Signature = oms.DefaultSignature
	model, err := oms.OpenSignature("source", signature, trust, opts) // An error then names the file as the source's, and not as a local one.
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	if info, err := root.Lstat(oms.DefaultSignature); err == nil && info.IsDir() {
		return "", fmt.Errorf("a folder is in the place of %s; move it away", oms.DefaultSignature)
	}
	if _, err := (fetch.Job{Model: model, Source: source, Root: root, Folder: ".", Staging: pullStaging, Progress: opts.Progress}).Run(ctx); err != nil {
		return "", err
	}
	if !model.Ignores(oms.DefaultSignature) {
		return model.Digest(), nil // The model has a signed file of that name.
	}
	f, err := fetch.OpenOwn(root, oms.DefaultSignature, 0o644)
	if err != nil {
		return "", err
	}
	_, err = f.Write(signature)
	return model.Digest(), errors.Join(err, f.Truncate(int64(len(signature))), f.Close())
}

// refuseUnfinishedPull keeps `sign` from taking a part of a model for the whole.
func refuseUnfinishedPull(model string) error {
	if _, err := os.Lstat(filepath.Join(model, pullStaging)); err == nil {
		return fmt.Errorf("a pull into %q has not finished; run it again, or remove the folder %s in it", model, pullStaging)
	}
	return nil
}

// readSignature reads one character of UTF-16 past the limit, which is enough for the signature to be refused.
func readSignature(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, fmt.Errorf("--signature: %w", err)
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, 2*(oms.MaxSignatureBytes+1)))
}

func explainPull(ctx context.Context, uri, dir string, err error) error {
	err = fmt.Errorf("pulling %s into %q: %w", uri, dir, err)
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("%w; run the same command to resume", err)
	case errors.Is(err, fetch.ErrNoSignature):
		return negativeResult{fmt.Errorf("%w; check that the URI is the model's folder, or give a signature with --signature. `kubectl modelkeel sign URI` makes one", err)}
	case errors.Is(err, fetch.ErrNotEmpty):
		return fmt.Errorf("%w; choose another folder, or list that file in --ignore-paths", err)
	case errors.Is(err, oms.ErrTampered), errors.Is(err, oms.ErrSignatureInvalid):
		return negativeResult{err}
	}
	return err
}

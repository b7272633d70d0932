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

// puller has the flags of `pull`.
type puller struct {
	checks              verifyFlags
	remote              sourceFlags
	selection           selectionFlags
	unsigned, overwrite bool
}

func pullCommand(out *output) *cobra.Command {
	var p puller
	cmd := &cobra.Command{
		Use:   "pull URI DIR",
		Short: "Download a model, verify it on the way, and print its digest",
		Long: "Download a model, verify it on the way, and print its digest.\n" +
			"DIR stays as it is until every file has verified. A pull that was interrupted resumes, and files that are good already are kept.\n" +
			"The exit code is 0 if DIR has the model, 1 if the source's model does not verify, and 2 if it could not be fetched.",
		Example: "  kubectl modelkeel pull hf://example/llama@v1 ./llama --public-key modelkeel.pub\n" +
			"  kubectl modelkeel pull s3://models/llama ./llama --public-key modelkeel.pub --signature llama.sig\n" +
			"  kubectl modelkeel pull hf://HuggingFaceTB/SmolLM2-135M-Instruct ./smol --unsigned --exclude onnx",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 || args[1] == "" {
				return fmt.Errorf("pull takes two arguments, the model's URI and the folder to put it in; got %d", len(args))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := p.run(cmd, args[0], args[1])
			if err != nil {
				return err
			}
			return out.print(cmd.OutOrStdout(), result)
		},
	}
	flags := cmd.Flags()
	p.checks.add(flags, "local signature `file`, in place of the source's model.sig")
	p.remote.add(flags)
	p.selection.add(flags, "with --unsigned", "download")
	flags.BoolVar(&p.unsigned, "unsigned", false, "take the files as the source has them now, with no signature; --digest pins them")
	flags.BoolVar(&p.overwrite, "overwrite", false, "replace files in DIR that have other content")
	return cmd
}

func (p *puller) run(cmd *cobra.Command, uri, dir string) (result modelResult, err error) {
	var trust oms.Trust
	var opts oms.Options
	switch {
	case p.unsigned:
		opts, err = p.checks.readWithoutSigner(cmd.Flags())
	case p.selection.areSet():
		err = errors.New("--include and --exclude are for --unsigned; a signature says which files its model has")
	default:
		trust, opts, err = p.checks.read(cmd.Flags())
	}
	if errors.Is(err, errNoSigner) {
		err = fmt.Errorf("%w; or take a model that has no signature with --unsigned", err)
	}
	if err != nil {
		return result, err
	}
	source, err := p.remote.open(cmd.Context(), uri)
	if err != nil {
		return result, err
	}
	bar := newProgress(cmd.ErrOrStderr(), "pulling")
	defer bar.clear()
	job := fetch.Job{Source: source, Folder: ".", Staging: pullStaging, Progress: bar.show}
	if p.overwrite {
		job.Replace = fetch.ReplaceBadFiles
	}
	result.Model = dir
	if p.unsigned {
		result.Digest, err = pullUnsigned(cmd.Context(), job, dir, p.selection.read(cmd.ErrOrStderr()), opts)
	} else {
		result.Signature = filepath.Join(dir, oms.DefaultSignature)
		result.Digest, err = pullSigned(cmd.Context(), job, dir, trust, opts)
	}
	if err != nil {
		return result, explainPull(cmd.Context(), uri, dir, err)
	}
	return result, nil
}

// pullSigned leaves the signature in dir too, so that `verify` and a ModelServer find it there.
func pullSigned(ctx context.Context, job fetch.Job, dir string, trust oms.Trust, opts oms.Options) (digest string, err error) {
	local := opts.Signature
	opts.Signature = oms.DefaultSignature
	accept := func(signature []byte) (err error) {
		job.Model, err = oms.OpenSignature("source", signature, trust, opts) // An error then names the file as the source's, and not as a local one.
		return err
	}
	var signature []byte
	if local == "" {
		signature, err = fetch.Signature(ctx, job.Source, oms.DefaultSignature, accept)
	} else if signature, err = readSignature(local); err == nil {
		err = accept(signature)
	}
	if err != nil {
		return "", err
	}
	folder, err := openPullFolder(dir)
	if err != nil {
		return "", err
	}
	defer folder.Close()
	job.Root = folder.Root
	needsSignature := job.Model.Ignores(oms.DefaultSignature) // Otherwise the model has a signed file of that name.
	if needsSignature {
		if present, err := folder.hasSignature(signature, job.Replace == fetch.ReplaceBadFiles); err != nil {
			return "", err
		} else if present {
			job.Replace, needsSignature = fetch.ReplaceBadFiles, false
		}
	}
	if _, err := job.Run(ctx); err != nil || !needsSignature {
		return job.Model.Digest(), err
	}
	return job.Model.Digest(), folder.writeSignature(signature)
}

func pullUnsigned(ctx context.Context, job fetch.Job, dir string, selection fetch.Selection, opts oms.Options) (digest string, err error) {
	files, err := fetch.Select(ctx, job.Source, selection)
	if err != nil {
		return "", err
	}
	folder, err := openPullFolder(dir)
	if err != nil {
		return "", err
	}
	defer folder.Close()
	job.Root = folder.Root
	job.Unsigned = fetch.Unsigned{Files: files, Options: opts, Accept: func(list oms.FileList) error {
		model, err := fetch.OpenList("source", list, opts)
		if err == nil {
			digest = model.Digest()
		}
		return err
	}}
	if _, err := job.Run(ctx); err != nil {
		return "", err
	}
	if _, err := folder.Lstat(oms.DefaultSignature); err == nil {
		selection.Warn("the folder still has its " + oms.DefaultSignature + ", which was not checked and may be of other files")
	}
	return digest, nil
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
		return negativeResult{fmt.Errorf("%w; check that the URI is the model's folder, or give a signature with --signature. "+
			"`kubectl modelkeel sign URI` makes one, and --unsigned does without", err)}
	case errors.Is(err, fetch.ErrNotEmpty):
		return fmt.Errorf("%w; choose another folder, remove that file, or list it in --ignore-paths", err)
	case errors.Is(err, fetch.ErrOtherContent):
		return fmt.Errorf("%w; choose another folder, or replace the folder's model with --overwrite", err)
	case errors.Is(err, oms.ErrTampered), errors.Is(err, oms.ErrSignatureInvalid):
		return negativeResult{err}
	}
	return err
}

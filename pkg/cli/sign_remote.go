package cli

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/modelkeel/modelkeel/pkg/cli/internal/attach"
	"github.com/modelkeel/modelkeel/pkg/internal/source/fetch"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// remoteStreams is how many files are read at once. Each is hashed from start to end, so it has one connection.
const remoteStreams = 8

// remoteSignFlags are the flags of `sign` that apply only to a URI.
type remoteSignFlags struct {
	sourceFlags
	selection selectionFlags
	attach    bool

	// prepare sets these.
	source fetch.Source
	files  []fetch.File
}

func (r *remoteSignFlags) add(flags *pflag.FlagSet) {
	r.sourceFlags.add(flags)
	r.selection.add(flags, "with a URI", "sign")
	flags.BoolVar(&r.attach, "attach", false, "with oci://: store the signature in the registry, beside the artifact")
}

func (r *remoteSignFlags) areSet() bool {
	return r.insecure || r.caBundle != "" || r.attach || r.selection.areSet()
}

// prepare chooses the files, and makes sure that their signature can be stored. Reading them may take hours.
func (r *remoteSignFlags) prepare(cmd *cobra.Command, uri, signature string) (err error) {
	if signature == "" && !r.attach {
		return errors.New("a signature is not written to the source, so say with --signature which file to write, or --attach it in a registry")
	}
	if err := unix.Access(filepath.Dir(signature), unix.W_OK); err != nil && signature != "" {
		return fmt.Errorf("--signature: cannot write to the folder %q: %w", filepath.Dir(signature), err)
	}
	if r.source, err = r.open(cmd.Context(), uri); err != nil {
		return err
	}
	if r.attach {
		err = attach.Check(cmd.Context(), r.source)
	}
	if err == nil {
		r.files, err = fetch.Select(cmd.Context(), r.source, r.selection.read(cmd.ErrOrStderr()))
	}
	if err != nil {
		return fmt.Errorf("signing %s: %w", uri, err)
	}
	if r.attach {
		r.warnOfOtherSignatures(cmd)
	}
	for _, file := range r.files {
		if file.IsFolder() {
			warnOfEmptyFolder(cmd.ErrOrStderr(), file.Name)
		}
	}
	r.files = slices.DeleteFunc(r.files, fetch.File.IsFolder)
	return nil
}

func (r *remoteSignFlags) warnOfOtherSignatures(cmd *cobra.Command) {
	if _, err := fetch.Stat(cmd.Context(), r.source, oms.DefaultSignature); err == nil {
		cmd.PrintErrln("warning: the artifact has its own model.sig, which comes before an attached signature wherever its signer is trusted")
	}
	if r.selection.areSet() {
		cmd.PrintErrln("warning: the newest attached signature decides which files are fetched, so whoever pins no digest will get only the chosen ones")
	}
}

// sign reads the chosen files from the source, and stores none of them.
func (r *remoteSignFlags) sign(ctx context.Context, uri string, signer oms.Signer, opts oms.SignOptions) (digest string, err error) {
	// Attaching is a part of the signer's work, so that its failure does not waste the hashes either.
	signAndAttach := func(ctx context.Context, payloadType string, payload []byte) ([]byte, error) {
		signature, err := signer(ctx, payloadType, payload)
		if err == nil && r.attach {
			err = attach.Push(ctx, r.source, signature)
		}
		return signature, err
	}
	opts.Workers = remoteStreams
	if digest, err = oms.SignStreams(ctx, path.Base(uri), fetch.Streams(r.source, uri, r.files), signAndAttach, opts); err != nil {
		return "", fmt.Errorf("%s: %w", uri, err)
	}
	return digest, nil
}

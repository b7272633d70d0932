package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/modelkeel/modelkeel/pkg/cli/internal/keyless"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

// keylessFlags say with which identity, and at which Sigstore, to sign.
type keylessFlags struct {
	enabled                           bool
	token, signingConfig, trustedRoot string
}

func (k *keylessFlags) add(flags *pflag.FlagSet) {
	flags.BoolVar(&k.enabled, "keyless", false, "sign with the CI job's identity through Sigstore, which makes that identity public")
	flags.StringVar(&k.token, "identity-token", "", "with --keyless: an OIDC token, or a `file` that holds one, in place of the job's")
	flags.StringVar(&k.signingConfig, "signing-config", "", "with --keyless: a private Sigstore's signing_config.json `file`")
	flags.StringVar(&k.trustedRoot, "trusted-root", "", "with --signing-config: its trusted_root.json `file`")
}

func (k *keylessFlags) signer(cmd *cobra.Command) (oms.Signer, error) {
	token, err := k.tokenSource(cmd.Flags())
	if err != nil {
		return nil, err
	}
	instance, err := k.instance(cmd)
	if err != nil {
		return nil, err
	}
	signer, err := keyless.New(cmd.Context(), token, instance)
	if err != nil {
		return nil, fmt.Errorf("--keyless: %w", err)
	}
	cmd.PrintErrf("Signing as the identity %s from the issuer %s\n", oneLine(signer.Identity.Name), oneLine(signer.Identity.Issuer))
	return signer.Sign, nil
}

// instance takes an empty flag as an error, and not as a wish for the public Sigstore: it is most likely an unset shell variable.
func (k *keylessFlags) instance(cmd *cobra.Command) (instance keyless.Instance, err error) {
	if !cmd.Flags().Changed("signing-config") && !cmd.Flags().Changed("trusted-root") {
		cmd.PrintErrln("Your identity will be public: Sigstore's transparency logs keep it for ever, with the repository's and the workflow's names.")
		return keyless.PublicInstance()
	}
	if k.signingConfig == "" || k.trustedRoot == "" {
		return instance, errors.New("a private Sigstore needs both --signing-config and --trusted-root")
	}
	if instance.Config, err = readFlagFile("signing-config", k.signingConfig, keyless.ParseConfig); err != nil {
		return instance, err
	}
	if instance.Root, err = readFlagFile("trusted-root", k.trustedRoot, root.NewTrustedRootFromJSON); err != nil {
		return instance, err
	}
	cmd.PrintErrln("Your identity will be public to all who can read the signature, or the logs of that Sigstore.")
	return instance, nil
}

func (k *keylessFlags) tokenSource(flags *pflag.FlagSet) (keyless.TokenSource, error) {
	if !flags.Changed("identity-token") {
		return keyless.AmbientToken()
	}
	if token := strings.TrimSpace(k.token); strings.HasPrefix(token, "eyJ") { // That is `{"` in base64.
		return func(context.Context) (string, error) { return token, nil }, nil
	}
	// The file is read anew each time, as whoever writes it may have renewed the token.
	read := func(context.Context) (string, error) {
		data, err := readSmallFile(k.token)
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok { // It would print the flag's value, which may be a secret.
			err = fmt.Errorf("--identity-token is neither an OIDC token nor a file that can be read: %w", pathErr.Err)
		}
		return strings.TrimSpace(string(data)), err
	}
	return read, nil
}

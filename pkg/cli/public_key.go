package cli

import (
	"strings"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/spf13/cobra"
)

// publicKeyResult has the field's name in the chart's values, and in a ModelServer's signer.
type publicKeyResult struct {
	PublicKey string `json:"publicKey"`
}

func (r publicKeyResult) String() string { return strings.TrimSpace(r.PublicKey) }

func publicKeyCommand(out *output) *cobra.Command {
	var keyFlags privateKeyFlags
	cmd := &cobra.Command{
		Use:     "public-key",
		Short:   "Print the public half of a signing key, in PEM",
		Example: "  kubectl modelkeel public-key --private-key awskms:///alias/models > release.pub",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			key, _, err := keyFlags.read(cmd)
			if err != nil {
				return err
			}
			pem, err := cryptoutils.MarshalPublicKeyToPEM(key.Public())
			if err != nil {
				return err
			}
			return out.print(cmd.OutOrStdout(), publicKeyResult{string(pem)})
		},
	}
	keyFlags.add(cmd.Flags())
	return cmd
}

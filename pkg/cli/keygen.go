package cli

import (
	"crypto/elliptic"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/spf13/cobra"
)

type keyPair struct {
	PrivateKey string `json:"privateKey"`
	PublicKey  string `json:"publicKey"`
}

func (p keyPair) String() string {
	return fmt.Sprintf("Private key: %s (keep it secret)\nPublic key:  %s", p.PrivateKey, p.PublicKey)
}

func keygenCommand(out *output) *cobra.Command {
	var pair keyPair
	cmd := &cobra.Command{
		Use:   "keygen",
		Short: "Make an ECDSA P-256 key pair for signing models",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := pair.generate(); err != nil {
				return err
			}
			return out.print(cmd.OutOrStdout(), pair)
		},
	}
	cmd.Flags().StringVar(&pair.PrivateKey, "private-key", "modelkeel.key", "file to write the private key to")
	cmd.Flags().StringVar(&pair.PublicKey, "public-key", "modelkeel.pub", "file to write the public key to")
	return cmd
}

// generate writes both files or neither.
func (p keyPair) generate() error {
	switch {
	case p.PrivateKey == "" || p.PublicKey == "":
		return errors.New("--private-key and --public-key each need a file name")
	case filepath.Clean(p.PrivateKey) == filepath.Clean(p.PublicKey):
		return fmt.Errorf("--private-key and --public-key name the same file, %q", p.PrivateKey)
	}
	private, public, err := cryptoutils.GeneratePEMEncodedECDSAKeyPair(elliptic.P256(), cryptoutils.SkipPassword)
	if err != nil {
		return err
	}
	if err := createKeyFile(p.PrivateKey, 0o600, private); err != nil {
		return err
	}
	if err := createKeyFile(p.PublicKey, 0o644, public); err != nil {
		return errors.Join(err, os.Remove(p.PrivateKey))
	}
	return nil
}

func createKeyFile(path string, mode fs.FileMode, text []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%q exists, and keygen never overwrites a file; choose other names with --private-key and --public-key", path)
	}
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	if err := errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

package cli

import (
	"errors"
	"slices"

	"github.com/spf13/pflag"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// signerFlags say whose signature is trusted.
type signerFlags struct {
	publicKey   string
	authorities []string
	identity    oms.Identity
	trustedRoot string
}

func (s *signerFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&s.publicKey, "public-key", "", "trust the ECDSA public keys in this PEM `file`")
	flags.StringArrayVar(&s.authorities, "certificate-chain", nil, "trust the certificate authorities in this PEM `file`; may be repeated")
	flags.StringVar(&s.identity.Name, "identity", "", "trust keyless signatures of this e-mail address or workflow")
	flags.StringVar(&s.identity.NameRegexp, "identity-regexp", "", "in place of --identity; must match the whole of it")
	flags.StringVar(&s.identity.Issuer, "identity-provider", "", "with --identity: the `URL` of its OpenID provider")
	flags.StringVar(&s.trustedRoot, "trusted-root", "", "with --identity: Sigstore's trusted_root.json `file`")
}

const signerChoices = "--public-key, --certificate-chain, or --identity with --identity-provider and --trusted-root"

var errNoSigner = errors.New("say whose signature to trust, with " + signerChoices)

func (s *signerFlags) trust() (oms.Trust, error) {
	keyless := s.identity != oms.Identity{} || s.trustedRoot != ""
	given := slices.DeleteFunc([]bool{s.publicKey != "", len(s.authorities) > 0, keyless}, func(given bool) bool { return !given })
	switch {
	case len(given) == 0:
		return nil, errNoSigner
	case len(given) > 1:
		return nil, errors.New("give only one of " + signerChoices)
	case s.publicKey != "":
		return readFlagFile("public-key", s.publicKey, oms.PublicKeys)
	case !keyless:
		return s.readAuthorities()
	case (s.identity.Name == "") == (s.identity.NameRegexp == ""):
		return nil, errors.New("a keyless signature needs exactly one of --identity and --identity-regexp")
	case s.identity.Issuer == "":
		return nil, errors.New("--identity-provider is required for a keyless signature")
	}
	root, err := readFlagFile("trusted-root", s.trustedRoot, func(data []byte) ([]byte, error) { return data, nil })
	if err != nil {
		return nil, err
	}
	return oms.Keyless(root, s.identity)
}

// readAuthorities parses each file on its own, so that an error names the one at fault.
func (s *signerFlags) readAuthorities() (oms.Trust, error) {
	authorities := make([][]byte, len(s.authorities))
	for i, path := range s.authorities {
		_, err := readFlagFile("certificate-chain", path, func(data []byte) (oms.Trust, error) {
			authorities[i] = data
			return oms.CertificateAuthority(data)
		})
		if err != nil {
			return nil, err
		}
	}
	return oms.CertificateAuthority(authorities...)
}

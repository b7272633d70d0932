package agentapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// Signer has exactly one of its three fields set. Its JSON is also that of a signer in the chart's values.
type Signer struct {
	PublicKey            string   `json:"publicKey"`
	CertificateAuthority string   `json:"certificateAuthority,omitempty"`
	Keyless              *Keyless `json:"keyless,omitempty"`
}

// Keyless is a Sigstore identity.
type Keyless struct {
	Identity       string `json:"identity,omitempty"`
	IdentityRegexp string `json:"identityRegexp,omitempty"`
	Issuer         string `json:"issuer"`
	TrustedRoot    string `json:"trustedRoot"`
}

// Field names the field that is set.
func (s Signer) Field() string {
	switch {
	case s.Keyless != nil:
		return "keyless"
	case s.CertificateAuthority != "":
		return "certificateAuthority"
	}
	return "publicKey"
}

// Trust parses the signer. An error begins with the name of the field.
func (s Signer) Trust() (trust oms.Trust, err error) {
	switch k := s.Keyless; {
	case k != nil:
		trust, err = oms.Keyless([]byte(k.TrustedRoot), oms.Identity{Name: k.Identity, NameRegexp: k.IdentityRegexp, Issuer: k.Issuer})
	case s.CertificateAuthority != "":
		trust, err = oms.CertificateAuthority([]byte(s.CertificateAuthority))
	default:
		trust, err = oms.PublicKeys([]byte(s.PublicKey))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.Field(), err)
	}
	return trust, nil
}

// SignerError says that there is no signer to judge a signature by.
type SignerError struct{ error }

// DescribeSigner names the model's signer in a sentence.
func (m Model) DescribeSigner() string {
	if m.SignerName == "" {
		return "the holder of signer." + m.Field()
	}
	return fmt.Sprintf("the signer %q", m.SignerName)
}

// KnownSigner returns what the status calls the model's signer, or "" if only its signature can tell.
func (m Model) KnownSigner() string {
	if m.Unsigned {
		return oms.NoSigner
	}
	return m.SignerName
}

// LoadTrust returns the model's own signer, or reads its named one from [Config.SignersDir]. Any error is a [SignerError].
func (m Model) LoadTrust(signersDir string) (trust oms.Trust, err error) {
	if m.Unsigned {
		return oms.Pinned(m.Names), nil
	}
	signer := m.Signer
	if m.SignerName != "" {
		var data []byte
		file := filepath.Join(signersDir, m.SignerName)
		data, err = os.ReadFile(file)
		if errors.Is(err, fs.ErrNotExist) {
			// The kubelet deletes the folder that an update has replaced, which may be in the midst of this read.
			data, err = os.ReadFile(file)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil, SignerError{fmt.Errorf("%s is not trusted: it was withdrawn, or never defined", m.DescribeSigner())}
		}
		if err == nil {
			err = json.Unmarshal(data, &signer)
		}
	}
	if err == nil {
		trust, err = signer.Trust()
	}
	if err != nil {
		return nil, SignerError{fmt.Errorf("%s cannot be used: %w", m.DescribeSigner(), err)}
	}
	return trust, nil
}

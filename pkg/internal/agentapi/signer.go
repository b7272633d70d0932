package agentapi

import (
	"fmt"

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

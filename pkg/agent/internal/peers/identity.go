package peers

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// seedFile is in the agent's state folder, which no other container mounts. So an agent that restarts is still the same peer.
const seedFile = "peer-key"

var errStranger = errors.New("the other side is not the peer that was meant")

// identity is a key pair that never leaves its pod. Peers know it by the hash of its public key, so no certificate authority is needed.
type identity struct {
	key         string
	certificate tls.Certificate
}

func loadIdentity(stateDir string) (identity, error) {
	path := filepath.Join(stateDir, seedFile)
	seed, err := os.ReadFile(path)
	if err != nil || len(seed) != ed25519.SeedSize {
		seed = make([]byte, ed25519.SeedSize)
		_, _ = rand.Read(seed) // It never fails.
		if err := os.WriteFile(path, seed, 0o600); err != nil {
			return identity{}, fmt.Errorf("storing the key by which the pod's peers know it: %w", err)
		}
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := private.Public().(ed25519.PublicKey)
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	return identity{keyOf(public), tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: private}}, err
}

func keyOf(public ed25519.PublicKey) string {
	sum := sha256.Sum256(public)
	return hex.EncodeToString(sum[:agentapi.PeerKeyLength/2])
}

// keyOfPeer returns "" unless the other side has a key of our kind.
func keyOfPeer(state tls.ConnectionState) string {
	if len(state.PeerCertificates) == 0 {
		return ""
	}
	if public, ok := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey); ok {
		return keyOf(public)
	}
	return ""
}

// tlsConfig is for either side. The handshake succeeds only if the other side proves that it has a key that is accepted.
func (id identity) tlsConfig(accepts func(key string) bool) *tls.Config {
	return &tls.Config{
		Certificates: []tls.Certificate{id.certificate}, ClientAuth: tls.RequireAnyClientCert,
		MinVersion: tls.VersionTLS13, CurvePreferences: []tls.CurveID{tls.X25519}, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		InsecureSkipVerify: true, //nolint:gosec // The key is verified below, in place of a name and a chain.
		VerifyConnection: func(state tls.ConnectionState) error {
			if !accepts(keyOfPeer(state)) {
				return errStranger
			}
			return nil
		},
	}
}

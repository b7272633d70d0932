package oms

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"encoding/json"
	"errors"
)

// Signer signs a statement, and returns the content of the signature file.
type Signer func(ctx context.Context, payloadType string, payload []byte) ([]byte, error)

// KeySigner signs with an ECDSA key.
func KeySigner(key crypto.Signer) (Signer, error) {
	public, err := newPublicKey(key.Public())
	if err != nil {
		return nil, err
	}
	return func(_ context.Context, payloadType string, payload []byte) ([]byte, error) {
		b := bundle{MediaType: MediaType, Envelope: envelope{Payload: payload, PayloadType: payloadType}}
		b.Material.PublicKey.Hint = public.hint
		b.Material.TlogEntries = []struct{}{}
		digest := b.Envelope.digest(public.hash)
		sig, err := key.Sign(rand.Reader, digest, public.hash)
		if err != nil {
			return nil, err
		}
		if !ecdsa.VerifyASN1(public.ecdsa, digest, sig) {
			return nil, errors.New("the signature does not match the public key, as happens if the key was rotated meanwhile")
		}
		b.Envelope.Signatures = []signature{{Sig: sig}}
		return json.Marshal(b)
	}, nil
}

// Package kms signs with a key that never leaves its key management service. Keys are spelt as for cosign.
package kms

import (
	"bytes"
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"strings"

	sigstore "github.com/sigstore/sigstore/pkg/signature/kms"
	_ "github.com/sigstore/sigstore/pkg/signature/kms/aws"        // awskms://
	_ "github.com/sigstore/sigstore/pkg/signature/kms/azure"      // azurekms://
	_ "github.com/sigstore/sigstore/pkg/signature/kms/gcp"        // gcpkms://
	_ "github.com/sigstore/sigstore/pkg/signature/kms/hashivault" // hashivault://
	"github.com/sigstore/sigstore/pkg/signature/options"
)

// Open reads the public half of a key. Any scheme but the four that are built in goes to a program on the PATH.
func Open(ctx context.Context, uri string) (crypto.Signer, error) {
	service, err := sigstore.Get(ctx, uri, crypto.SHA256)
	if errors.As(err, new(*sigstore.ProviderNotFoundError)) {
		scheme, _, _ := strings.Cut(uri, "://")
		return nil, fmt.Errorf("the scheme %q is none of awskms, gcpkms, azurekms, hashivault and env, and no program sigstore-kms-%[1]s is on the PATH", scheme)
	} else if err != nil {
		return nil, inOneLine(err)
	}
	public, err := service.PublicKey(options.WithContext(ctx))
	if err != nil {
		return nil, fmt.Errorf("reading the public key: %w", inOneLine(err))
	}
	return key{public: public, sign: func(digest []byte, opts crypto.SignerOpts) ([]byte, error) {
		return service.SignMessage(bytes.NewReader(nil), options.WithContext(ctx), options.WithDigest(digest), options.WithCryptoSignerOpts(opts))
	}}, nil
}

// key asks for its public half only once. The library's own crypto.Signer asks at each call, and cannot return that error.
type key struct {
	public crypto.PublicKey
	sign   func(digest []byte, opts crypto.SignerOpts) ([]byte, error)
}

func (k key) Public() crypto.PublicKey { return k.public }

func (k key) Sign(_ io.Reader, digest []byte, opts crypto.SignerOpts) ([]byte, error) {
	signature, err := k.sign(digest, opts)
	if err != nil {
		return nil, inOneLine(err)
	}
	return signature, nil
}

// inOneLine is for Vault's and Azure's errors, which span many.
func inOneLine(err error) error { return errors.New(strings.Join(strings.Fields(err.Error()), " ")) }

package oms_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func Example() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "model"))
	defer os.RemoveAll(dir)
	weights := must(os.Create(filepath.Join(dir, "weights.bin")))
	defer weights.Close()
	must(weights.WriteString("signed"))

	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	must(oms.Sign(ctx, dir, key, oms.SignOptions{}))

	publicPEM := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(key.Public()))})
	trust := must(oms.PublicKeys(publicPEM))
	_, err := oms.Verify(ctx, dir, trust, oms.Options{})
	fmt.Println("before:", err)

	must(weights.WriteString(" and more"))
	_, err = oms.Verify(ctx, dir, trust, oms.Options{})
	if failure, ok := errors.AsType[*oms.Error](err); ok {
		fmt.Println("after:", failure.Kind, "in", filepath.Base(failure.Path))
	}
	// Output:
	// before: <nil>
	// after: model tampered with in weights.bin
}

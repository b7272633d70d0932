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
	"strings"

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

// A large file in shards is hashed on every core, when signing and when verifying.
func ExampleSign_shards() {
	dir := must(os.MkdirTemp("", "model"))
	defer os.RemoveAll(dir)
	weights := filepath.Join(dir, "tiny.gguf")
	if err := os.WriteFile(weights, make([]byte, 3000), 0o644); err != nil {
		panic(err)
	}

	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	must(oms.Sign(context.Background(), weights, key, oms.SignOptions{
		ShardSize: 1000,
		Progress:  func(done, total int64) { fmt.Println(done, "of", total) },
	}))
	// Output:
	// 0 of 3000
	// 1000 of 3000
	// 2000 of 3000
	// 3000 of 3000
}

// A watcher authenticates the signature once, and then hashes only the files that it doubts.
func ExampleOpen() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "model"))
	defer os.RemoveAll(dir)
	for _, name := range []string{"config.json", "weights.bin"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(name), 0o644); err != nil {
			panic(err)
		}
	}
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	must(oms.Sign(ctx, dir, key, oms.SignOptions{}))
	publicPEM := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(key.Public()))})

	model := must(oms.Open(dir, must(oms.PublicKeys(publicPEM)), oms.Options{}))
	err := model.Walk(ctx, func(e oms.Entry) {
		if e.Name == "config.json" {
			fmt.Println(e.Name, model.Check(ctx, e, nil))
		}
	}, nil)
	fmt.Println("names:", err)
	// Output:
	// config.json <nil>
	// names: <nil>
}

// A keyless signer is a Sigstore instance and an identity. It accepts no other kind of signature.
func ExampleKeyless() {
	trust := must(oms.Keyless(must(os.ReadFile("testdata/trusted_root.json")), oms.Identity{
		NameRegexp: `https://github\.com/example/models/\.github/workflows/release\.yaml@refs/tags/.*`,
		Issuer:     "https://token.actions.githubusercontent.com",
	}))

	ctx := context.Background()
	dir := must(os.MkdirTemp("", "model"))
	defer os.RemoveAll(dir)
	if err := os.WriteFile(filepath.Join(dir, "weights.bin"), []byte("weights"), 0o644); err != nil {
		panic(err)
	}
	must(oms.Sign(ctx, dir, must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), oms.SignOptions{}))

	_, err := oms.Verify(ctx, dir, trust, oms.Options{})
	fmt.Println(strings.Replace(err.Error(), dir, "llama", 1))
	// Output:
	// signature "llama/model.sig" is a signature made with a key, and the trusted signer is keyless
}

// Command fulcio serves Fulcio's own service with its ephemeral authority, on one address.
// Fulcio's command always listens on every interface as well, for its metrics. hack/tools builds this with hack/sigstore.mod.
package main

import (
	"context"
	"flag"
	"log"
	"net/http"
	"strings"

	"github.com/google/certificate-transparency-go/client"
	"github.com/google/certificate-transparency-go/jsonclient"
	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/sigstore/fulcio/pkg/ca/ephemeralca"
	"github.com/sigstore/fulcio/pkg/config"
	"github.com/sigstore/fulcio/pkg/generated/protobuf"
	"github.com/sigstore/fulcio/pkg/server"
	common "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	"github.com/sigstore/sigstore/pkg/signature"
	"google.golang.org/grpc/metadata"
)

func main() {
	address := flag.String("address", "127.0.0.1:0", "where to listen")
	settings := flag.String("config", "", "Fulcio's configuration itself, not a path")
	ctLog := flag.String("ct-log-url", "", "the certificate transparency log")
	flag.Parse()

	issuers := must(config.Read([]byte(*settings)))
	algorithms := must(signature.NewAlgorithmRegistryConfig([]common.PublicKeyDetails{ // The defaults of Fulcio's command.
		common.PublicKeyDetails_PKIX_ECDSA_P256_SHA_256, common.PublicKeyDetails_PKIX_ECDSA_P384_SHA_384, common.PublicKeyDetails_PKIX_ECDSA_P521_SHA_512,
		common.PublicKeyDetails_PKIX_RSA_PKCS1V15_2048_SHA256, common.PublicKeyDetails_PKIX_RSA_PKCS1V15_3072_SHA256,
		common.PublicKeyDetails_PKIX_RSA_PKCS1V15_4096_SHA256, common.PublicKeyDetails_PKIX_ED25519,
	}))
	service := server.NewGRPCCAServer(must(client.New(*ctLog, http.DefaultClient, jsonclient.Options{})), must(ephemeralca.NewEphemeralCA()), algorithms, server.NewIssuerPool(issuers))
	mux := runtime.NewServeMux(runtime.WithMetadata(func(_ context.Context, r *http.Request) metadata.MD {
		return metadata.Pairs(server.MetadataOIDCTokenKey, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	}))
	if err := protobuf.RegisterCAHandlerServer(context.Background(), mux, service); err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe(*address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mux.ServeHTTP(w, r.WithContext(config.With(r.Context(), issuers)))
	})))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

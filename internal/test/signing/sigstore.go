package signing

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/modelkeel/modelkeel/internal/test/source"
)

// Sigstore is a private instance: Fulcio, Rekor v2 and a timestamp authority, with a stand-in for the certificate transparency log.
type Sigstore struct {
	// Issuer is the only provider that Fulcio trusts.
	Issuer *Issuer
	// SigningConfig and TrustedRoot are the paths of signing_config.json and trusted_root.json.
	SigningConfig, TrustedRoot string
	// TrustConfig is the path of a file that holds both, for `model_signing --trust_config`.
	TrustConfig string
}

// NewSigstore starts the servers.
func NewSigstore(tb testing.TB) *Sigstore {
	tb.Helper()
	validity := object{"start": time.Now().Add(-time.Hour).UTC().Format(time.RFC3339)}
	issuer, ct := NewIssuer(tb), newCTLog(tb)
	fulcio, fulcioChain := startFulcio(tb, issuer, ct)
	timestamps, timestampChain := startTimestamps(tb)
	rekor, rekorKey, rekorID := startRekor(tb)

	service := func(url string, version int) []object {
		return []object{{"url": url, "majorApiVersion": version, "validFor": validity, "operator": "tests"}}
	}
	authority := func(url string, chainPEM []byte) []object {
		chain, err := cryptoutils.UnmarshalCertificatesFromPEM(chainPEM)
		require.NoError(tb, err)
		var certificates []object
		for _, certificate := range chain {
			certificates = append(certificates, object{"rawBytes": certificate.Raw})
		}
		return []object{{"uri": url, "subject": object{"organization": "tests", "commonName": "tests"}, "certChain": object{"certificates": certificates}, "validFor": validity}}
	}
	log := func(url, kind string, key, id []byte) []object {
		return []object{{"baseUrl": url, "hashAlgorithm": "SHA2_256", "logId": object{"keyId": id}, "publicKey": object{"rawBytes": key, "keyDetails": kind, "validFor": validity}}}
	}
	config := object{
		"mediaType": "application/vnd.dev.sigstore.signingconfig.v0.2+json",
		"caUrls":    service(fulcio, 1), "oidcUrls": service(issuer.URL, 1),
		"rekorTlogUrls": service(rekor, 2), "rekorTlogConfig": object{"selector": "ANY"},
		"tsaUrls": service(timestamps, 1), "tsaConfig": object{"selector": "ANY"},
	}
	root := object{
		"mediaType":              "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
		"certificateAuthorities": authority(fulcio, fulcioChain),
		"timestampAuthorities":   authority(timestamps, timestampChain),
		"tlogs":                  log(rekor, "PKIX_ED25519", rekorKey, rekorID),
		"ctlogs":                 log(ct.url, "PKIX_ECDSA_P256_SHA_256", ct.public, ct.id[:]),
	}
	dir := tb.TempDir()
	write := func(name string, content object) string {
		path := filepath.Join(dir, name)
		require.NoError(tb, os.WriteFile(path, encode(tb, content), 0o600))
		return path
	}
	return &Sigstore{
		Issuer: issuer, SigningConfig: write("signing_config.json", config), TrustedRoot: write("trusted_root.json", root),
		TrustConfig: write("trust_config.json", object{"mediaType": "application/vnd.dev.sigstore.clienttrustconfig.v0.1+json", "trustedRoot": root, "signingConfig": config}),
	}
}

func startFulcio(tb testing.TB, issuer *Issuer, ct *ctLog) (url string, chainPEM []byte) {
	tb.Helper()
	program := source.Program(tb, "fulcio", "fulcio")
	address := net.JoinHostPort(loopback, source.FreePorts(tb, loopback, 1)[0])
	config := encode(tb, object{"OIDCIssuers": object{issuer.URL: object{"IssuerURL": issuer.URL, "ClientID": audience, "Type": "email"}}})
	source.Start(tb, tb.TempDir(), program, "-address="+address, "-config="+string(config), "-ct-log-url="+ct.url)
	url = "http://" + address
	for _, certificate := range gjson.GetBytes(await(tb, url+"/api/v2/trustBundle", http.Header{}), "chains.0.certificates").Array() {
		chainPEM = append(chainPEM, certificate.String()...)
	}
	return url, chainPEM
}

func startTimestamps(tb testing.TB) (url string, chainPEM []byte) {
	tb.Helper()
	program := source.Program(tb, "timestamp-server", "timestamp-server")
	port := source.FreePorts(tb, loopback, 1)[0]
	source.Start(tb, tb.TempDir(), program, "-http-port="+port)
	url = "http://" + net.JoinHostPort(loopback, port) + "/api/v1/timestamp"
	return url, await(tb, url+"/certchain", http.Header{})
}

func startRekor(tb testing.TB) (url string, publicDER, id []byte) {
	tb.Helper()
	program := source.Program(tb, "rekor", "rekor-server")
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(tb, err)
	publicDER, err = x509.MarshalPKIXPublicKey(public)
	require.NoError(tb, err)
	privateDER, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(tb, err)
	dir, ports := tb.TempDir(), source.FreePorts(tb, loopback, 3)
	require.NoError(tb, os.WriteFile(dir+"/key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: privateDER}), 0o600))
	// Verifiers expect the log's name to be the host of its URL.
	source.Start(tb, dir, program, "serve", "--hostname="+loopback, "--storage-dir="+dir+"/tiles", "--signer-filepath=key.pem", "--batch-max-age=10ms", "--checkpoint-interval=100ms",
		"--http-address="+loopback, "--grpc-address="+loopback, "--http-port="+ports[0], "--grpc-port="+ports[1], "--http-metrics-port="+ports[2])
	url = "http://" + net.JoinHostPort(loopback, ports[0])
	await(tb, url+"/healthz", http.Header{})
	addFirstEntry(tb, url)
	hash := sha256.Sum256(slices.Concat([]byte(loopback+"\n\x01"), public)) // As for any signed note with an Ed25519 key.
	return url, publicDER, hash[:]
}

// addFirstEntry takes the index 0. The JSON of that entry's proof omits the index and the empty list of hashes, and sigstore-python requires both.
func addFirstEntry(tb testing.TB, rekor string) {
	tb.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(tb, err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	require.NoError(tb, err)
	digest := sha256.Sum256(nil)
	signature, err := ecdsa.SignASN1(rand.Reader, key, digest[:])
	require.NoError(tb, err)
	verifier := object{"keyDetails": "PKIX_ECDSA_P256_SHA_256", "publicKey": object{"rawBytes": public}}
	entry := object{"hashedRekordRequestV002": object{"digest": digest[:], "signature": object{"content": signature, "verifier": verifier}}}
	_, err = call(tb.Context(), http.MethodPost, rekor+"/api/v2/log/entries", http.Header{"Content-Type": {"application/json"}}, encode(tb, entry))
	require.NoError(tb, err)
}

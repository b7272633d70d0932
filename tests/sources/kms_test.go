//go:build integration

package sources

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sigstore/sigstore/pkg/signature/kms/cliplugin/common"
	"github.com/sigstore/sigstore/pkg/signature/kms/cliplugin/handler"
	"github.com/sigstore/sigstore/pkg/signature/kms/fake"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/signing"
	"github.com/modelkeel/modelkeel/internal/test/source"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

const awsKey = "awskms:///alias/models"

// fakeKMS answers as AWS KMS does, for one key.
type fakeKMS struct {
	key       crypto.Signer
	algorithm string
	// signaturesLeft is how many it makes before it denies access.
	signaturesLeft atomic.Int32
}

func (u *user) newKMS(key crypto.Signer, algorithm string) *fakeKMS {
	k := &fakeKMS{key: key, algorithm: algorithm}
	k.signaturesLeft.Store(1000)
	server := httptest.NewServer(k)
	u.Cleanup(server.Close)
	u.setenv(map[string]string{"AWS_ENDPOINT_URL": server.URL, "AWS_REGION": "us-east-1", "AWS_ACCESS_KEY_ID": source.User, "AWS_SECRET_ACCESS_KEY": source.Password})
	return k
}

func (k *fakeKMS) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		KeyID, MessageType, SigningAlgorithm string
		Message                              []byte
	}
	_ = json.NewDecoder(r.Body).Decode(&request)
	refuse := func(kind string) any {
		w.WriteHeader(http.StatusBadRequest)
		return map[string]string{"__type": kind, "message": kind}
	}
	var answer any
	switch action := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "TrentService."); {
	case request.KeyID != "alias/models":
		answer = refuse("NotFoundException")
	case action == "DescribeKey":
		answer = map[string]any{"KeyMetadata": map[string]any{"KeyId": "1", "SigningAlgorithms": []string{k.algorithm}}}
	case action == "GetPublicKey":
		der, _ := x509.MarshalPKIXPublicKey(k.key.Public())
		answer = map[string]any{"PublicKey": der}
	case k.signaturesLeft.Add(-1) < 0:
		answer = refuse("AccessDeniedException")
	case request.MessageType != "DIGEST" || request.SigningAlgorithm != k.algorithm ||
		len(request.Message) != map[string]int{"ECDSA_SHA_256": 32, "ECDSA_SHA_384": 48}[k.algorithm]:
		answer = refuse("ValidationException")
	default:
		signature, _ := k.key.Sign(rand.Reader, request.Message, nil)
		answer = map[string]any{"Signature": signature}
	}
	_ = json.NewEncoder(w).Encode(answer)
}

func newECDSA(t *testing.T, curve elliptic.Curve) *ecdsa.PrivateKey {
	t.Helper()
	key, err := ecdsa.GenerateKey(curve, rand.Reader)
	require.NoError(t, err)
	return key
}

// signsWith checks that the key signs the user's model, and that `public-key` prints what verifies it.
func (u *user) signsWith(key string) {
	u.Helper()
	u.write("printed.pub", u.must("public-key", "--private-key", key))
	assert.Equal(u, u.digest, u.must("sign", u.path("llm"), "--private-key", key))
	assert.Equal(u, u.digest, u.must("verify", u.path("llm"), "--public-key", u.path("printed.pub")))
}

// refusesBeforeHashing signs a folder that has no files, whose own error would come first otherwise.
func (u *user) refusesBeforeHashing(pattern string, flags ...string) {
	u.Helper()
	code, out := u.run(append([]string{"sign", u.TempDir()}, flags...)...)
	assert.Equal(u, 2, code)
	assert.Regexp(u, pattern, out)
}

func TestAWSKMS(t *testing.T) {
	u := newUser(t)
	u.newKMS(newECDSA(t, elliptic.P384()), "ECDSA_SHA_384")
	u.signsWith(awsKey)
	kms := u.newKMS(newECDSA(t, elliptic.P256()), "ECDSA_SHA_256")
	u.signsWith(awsKey)

	u.refusesBeforeHashing(`"awskms:///alias/other".*NotFoundException`, "--private-key", "awskms:///alias/other")
	kms.signaturesLeft.Store(0)
	u.refusesBeforeHashing(`"`+awsKey+`" cannot sign.*AccessDenied`, "--private-key", awsKey)
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	u.newKMS(rsaKey, "RSASSA_PSS_SHA_256")
	u.refusesBeforeHashing(`"`+awsKey+`".*RSA`, "--private-key", awsKey)
}

func TestASignerThatFailsAfterTheHashDoesNotWasteIt(t *testing.T) {
	u := newUser(t)
	kms := u.newKMS(newECDSA(t, elliptic.P256()), "ECDSA_SHA_256")
	hf := source.NewHuggingFace(t, loopback)
	hf.Publish("main", u.path("llm"))
	u.setenv(hf.Env())
	failThenSign := func(between func(), args ...string) string {
		args = append([]string{"sign", "--private-key", awsKey}, args...)
		kms.signaturesLeft.Store(1) // The trial passes.
		code, out := u.run(args...)
		require.Equal(t, 2, code)
		require.Contains(t, out, "hashes are kept")
		between()
		kms.signaturesLeft.Store(2)
		return u.must(args...)
	}
	assert.Contains(t, failThenSign(func() { hf.Sent.Store(0) }, "hf://"+source.HFRepository, "--insecure", "--signature", u.path("hf.sig")), u.digest)
	assert.Zero(t, hf.Sent.Load())
	assert.Regexp(t, "hashes are used.\n"+u.digest, failThenSign(func() {}, u.path("llm")))

	t.Log("a file that has changed is read again, though it has its size and mtime")
	weights := u.path("llm/" + model.Weights)
	assert.NotContains(t, failThenSign(func() {
		before, err := os.Stat(weights)
		require.NoError(t, err)
		model.Flip(t, weights)
		require.NoError(t, os.Chtimes(weights, before.ModTime(), before.ModTime()))
	}, u.path("llm")), u.digest)
}

func TestAKeyNeedNotTouchTheDisk(t *testing.T) {
	u := newUser(t)
	key := model.Read(t, u.path("key"))
	t.Setenv("SIGNING_KEY", strings.ReplaceAll(key, "\n", "\r\n"))
	u.signsWith("env://SIGNING_KEY")

	cmd := exec.CommandContext(t.Context(), os.Args[0], "public-key", "--private-key", "-")
	cmd.Env, cmd.Stdin = append(os.Environ(), asPlugin+"=true"), strings.NewReader("\uFEFF"+key)
	printed, err := cmd.Output()
	require.NoError(t, err)
	assert.Equal(t, model.Read(t, u.path("key.pub")), string(printed))

	u.refusesBeforeHashing(`"env://UNSET".*empty or not set`, "--private-key", "env://UNSET")
	u.refusesBeforeHashing(`^error: --private-key takes the name of a variable after env://, without a \$$`, "--private-key", "env://"+key)
	encoded := base64.StdEncoding.EncodeToString([]byte(key))
	for _, flags := range [][]string{{"--private-key", encoded}, {"--keyless", encoded}} {
		_, out := u.run(append([]string{"sign", u.path("llm")}, flags...)...)
		assert.NotContains(t, out, encoded[40:60])
	}
	u.refusesBeforeHashing(`the scheme "kms" is none of.*sigstore-kms-kms`, "--private-key", "kms://a")
}

// actAsKMSPlugin is the program sigstore-kms-tests, whose key is in the file that its URI names.
func actAsKMSPlugin() int {
	args, err := handler.GetPluginArgs(os.Args)
	if err != nil || args.InitOptions.ProtocolVersion != common.ProtocolVersion {
		return 1
	}
	pem, _ := os.ReadFile(strings.TrimPrefix(args.InitOptions.KeyResourceID, "tests://"))
	key, err := oms.ParsePrivateKey(pem, nil)
	if err != nil {
		return 1
	}
	signer, err := fake.LoadSignerVerifier(context.WithValue(context.Background(), fake.KmsCtxKey{}, key), args.InitOptions.HashFunc)
	if err != nil {
		return 1
	}
	if _, err := handler.Dispatch(os.Stdout, os.Stdin, args, signer); err != nil {
		return 1
	}
	return 0
}

func TestAnyOtherSchemeGoesToAPlugin(t *testing.T) {
	u := newUser(t)
	self, err := os.Executable()
	require.NoError(t, err)
	require.NoError(t, os.Symlink(self, u.path("sigstore-kms-tests")))
	t.Setenv("PATH", u.home)
	u.signsWith("tests://" + u.path("key"))
}

func TestVault(t *testing.T) {
	vault := signing.NewVault(t)
	u := newUser(t)
	u.setenv(vault.Env())
	for _, curve := range []string{"p256", "p384", "p521"} {
		u.signsWith(vault.NewKey(curve, "ecdsa-"+curve))
	}
	u.refusesBeforeHashing(`"hashivault://rsa".*RSA`, "--private-key", vault.NewKey("rsa", "rsa-2048"))
	u.refusesBeforeHashing(`"hashivault://absent": reading the public key`, "--private-key", "hashivault://absent")
	t.Setenv("VAULT_TOKEN", vault.Token(`path "transit/keys/*" { capabilities = ["read"] }`))
	u.refusesBeforeHashing(`"hashivault://p256" cannot sign.*permission denied`, "--private-key", "hashivault://p256")
	t.Setenv("VAULT_TOKEN", source.Password)
	u.refusesBeforeHashing(`"hashivault://p256".*invalid token`, "--private-key", "hashivault://p256")
}

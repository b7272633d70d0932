package cli_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/cli"
)

type result struct {
	code           int
	stdout, stderr string
}

func run(t *testing.T, args ...string) result {
	t.Helper()
	var stdout, stderr strings.Builder
	code := cli.Run(t.Context(), args, &stdout, &stderr)
	return result{code, stdout.String(), stderr.String()}
}

// signed makes a current folder with a key pair, and a model llm that is signed with it.
func signed(t *testing.T) *model.Model {
	t.Helper()
	t.Chdir(t.TempDir())
	m := model.New(t, "llm")
	require.Zero(t, run(t, "keygen").code)
	require.Equal(t, result{stdout: m.Digest + "\n"}, run(t, "sign", "llm", "--private-key", "modelkeel.key"))
	return m
}

func TestKeygenSignVerify(t *testing.T) {
	m := signed(t)
	key, err := os.Stat("modelkeel.key")
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, key.Mode())

	assert.Equal(t, result{stdout: m.Digest + "\n"}, run(t, "verify", "llm/", "--public_key", "modelkeel.pub", "--digest", m.Digest))
	assert.JSONEq(t, `{"model": "llm", "signature": "llm/model.sig", "verified": true, "digest": "`+m.Digest+`"}`,
		run(t, "verify", "llm", "--public-key", "modelkeel.pub", "-o", "json").stdout)
	assert.Contains(t, run(t, "verify", "llm", "--public-key", "modelkeel.pub", "-o", "yaml").stdout, "signature: llm/model.sig\n")

	m.Write(".cache/huggingface/x", "")
	got := run(t, "verify", "llm", "--public-key", "modelkeel.pub")
	assert.Equal(t, 1, got.code)
	assert.Empty(t, got.stdout)
	assert.Regexp(t, `llm/.cache/huggingface/x.*ignorePaths`, got.stderr)
	got = run(t, "verify", "llm", "--public-key", "modelkeel.pub", "-o", "json")
	assert.Equal(t, 1, got.code)
	assert.Contains(t, got.stdout, `"file": "llm/.cache/huggingface/x"`)
	assert.NotContains(t, got.stdout, "digest")
}

func TestAnExpiredCertificateIsAcceptedOnRequestForAPinnedModel(t *testing.T) {
	m, chain := model.New(t, t.TempDir()), model.NewChain()
	t.Chdir(t.TempDir())
	chain.Leaf.NotAfter = time.Now().Add(-time.Minute)
	require.NoError(t, os.WriteFile("ca.pem", []byte(chain.Certify(m)), 0o644))

	got := run(t, "verify", m.Dir, "--certificate-chain", "ca.pem", "--digest", m.Digest)
	assert.Equal(t, 1, got.code)
	assert.Contains(t, got.stderr, "--allow-expired-certificate")
	got = run(t, "verify", m.Dir, "--certificate-chain", "ca.pem", "--allow-expired-certificate")
	assert.Equal(t, 2, got.code)
	assert.Contains(t, got.stderr, "needs --digest")
	assert.Equal(t, result{stdout: m.Digest + "\n"},
		run(t, "verify", m.Dir, "--certificate-chain", "ca.pem", "--allow-expired-certificate", "--digest", m.Digest))
}

func TestFileFlagsAreRelativeToTheCurrentFolder(t *testing.T) {
	m := signed(t)
	m.Remove("model.sig")
	require.Zero(t, run(t, "sign", "llm", "--private-key", "modelkeel.key", "--signature", "llm.sig").code)
	assert.FileExists(t, "llm.sig")
	assert.Zero(t, run(t, "verify", "llm", "--public-key", "modelkeel.pub", "--signature", "llm.sig").code)
}

func TestWhatCannotRunSaysWhyAndLosesNothing(t *testing.T) {
	m := signed(t)
	require.NoError(t, os.Mkdir("empty", 0o755))
	require.NoError(t, os.WriteFile("big", make([]byte, 2<<20), 0o644))
	const sign, verify = "sign llm --private-key modelkeel.key ", "verify llm --public-key modelkeel.pub "
	for args, says := range map[string]string{
		"keygen":                       `"modelkeel.key" exists`,
		"keygen --private-key new.key": `"modelkeel.pub" exists`,
		"keygen --private-key k --public-key ./k":          "name the same file",
		"keygen --private-key=":                            "each need a file name",
		"sign llm":                                         "--private-key is required",
		"sign --private-key modelkeel.key":                 "takes one argument",
		"sign llm --private-key modelkeel.pub":             `"PRIVATE KEY" is needed`,
		"sign . --private-key modelkeel.key":               "lies in the model's folder",
		"sign empty --private-key modelkeel.key":           "no files to sign",
		sign + "--signature llm/weights.bin":               "exists and is not a signature",
		sign + "--signature modelkeel.key":                 "exists and is not a signature",
		"sign llm/config.json --private-key modelkeel.key": `the signature of another model, "llm"`,
		sign + "--shard-size 0":                            "bytes above 0",
		sign + "--shard-size 1GB":                          "1G or 512Mi",
		sign + "--hash md5":                                "none of sha256, blake2b and blake3",
		"verify llm":                                       "say whose signature",
		verify + "--identity me":                           "only one of",
		"verify llm --identity me --identity-provider idp": "--trusted-root is required",
		"verify llm --identity me --identity-provider idp --trusted-root modelkeel.pub": "not a Sigstore trusted root",
		"verify gone --public-key modelkeel.pub":                                        `model "gone" is missing`,
		"verify llm --public-key gone.pub":                                              "gone.pub: no such file",
		"verify llm --public-key big":                                                   "larger than 1 MiB",
		"verify llm --certificate_chain modelkeel.pub":                                  `"CERTIFICATE" is needed`,
		"verify llm --identity me@example.com":                                          "--identity-provider is required",
		verify + "--digest=":                                                            "64 hex digits",
		verify + "--ignore-paths /llm/config.txt":                                       "relative to it",
		verify + "-o xml":                                                               "json or yaml",
		"serve":                                                                         `unknown command "serve"`,
	} {
		got := run(t, strings.Fields(args)...)
		assert.Equal(t, 2, got.code, args)
		assert.Contains(t, got.stderr, says, args)
	}
	assert.NoFileExists(t, "new.key")
	assert.Equal(t, m.Digest+"\n", run(t, strings.Fields(verify)...).stdout)
	assert.Equal(t, m.Digest+"\n", run(t, strings.Fields(sign)...).stdout)
}

func TestSigningOneFileKeepsItsNeighboursSignature(t *testing.T) {
	signed(t).Remove("model.sig")
	for range 2 {
		require.Zero(t, run(t, "sign", "llm/weights.bin", "--private-key", "modelkeel.key").code)
	}
	assert.Contains(t, run(t, "sign", "llm/config.json", "--private-key", "modelkeel.key").stderr, `another model, "weights.bin"`)
	assert.Zero(t, run(t, "verify", "llm/weights.bin", "--public-key", "modelkeel.pub").code)
	assert.Contains(t, run(t, "verify", "llm", "--public-key", "modelkeel.pub").stderr, "is a folder, but a single file was signed")
}

func TestAnIgnoredPathThatMatchesNothingIsPointedOut(t *testing.T) {
	signed(t)
	got := run(t, "sign", "llm", "--private-key", "modelkeel.key", "--ignore-paths", "tokenizer,llm/config.json")
	assert.Zero(t, got.code)
	assert.Regexp(t, `^warning: "llm/config.json" is not in the model.*\n$`, got.stderr)

	got = run(t, "sign", "llm", "--private-key", "modelkeel.key", "--ignore-paths", "/llm/config.json")
	assert.Regexp(t, `^error: cannot ignore "/llm/config.json".*\n$`, got.stderr, "a path that is refused needs no warning")
}

func TestAKeyThatIsGivenInPlaceOfItsFileIsNotPrinted(t *testing.T) {
	signed(t)
	key := model.Read(t, "modelkeel.key")
	for command, flag := range map[string]string{"sign": "--private-key", "verify": "--public-key"} {
		assert.Equal(t, result{2, "", "error: " + flag + ": this takes the name of a file, not its content\n"}, run(t, command, "llm", flag+"="+key))
		got := run(t, command, "llm", flag, key, "-o", "json")
		assert.NotContains(t, got.stdout+got.stderr, "PRIVATE")
	}
}

func TestAPasswordThatIsGivenInPlaceOfItsFileIsNotPrinted(t *testing.T) {
	signed(t)
	got := run(t, "sign", "llm", "--private-key", "modelkeel.key", "--password-file", "hunter2")
	assert.Equal(t, result{2, "", "error: --password-file: no such file or directory; this takes the name of a file that holds the password\n"}, got)
}

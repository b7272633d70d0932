package oms_test

import (
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

func block(t *testing.T, kind string) func(der []byte, err error) string {
	t.Helper()
	return func(der []byte, err error) string {
		require.NoError(t, err)
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
}

func TestAPublicKeyWorksAsPeopleSaveIt(t *testing.T) {
	m := newModel(t)
	clean := m.Key.Public
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"text before":      "release key, 2026\n" + clean,
		"byte order mark":  "\uFEFF" + clean,
		"indented":         "    " + strings.ReplaceAll(clean, "\n", "\n    "),
		"no final newline": strings.TrimSpace(clean),
	} {
		m.Key.Public = text
		assert.NoError(t, verify(t, m, oms.Options{}), name)
	}
}

// encodings are the ways in which editors and shells save text.
var encodings = map[string]encoding.Encoding{
	"UTF-8":            unicode.UTF8,
	"UTF-8 with a BOM": unicode.UTF8BOM,
	"UTF-16LE":         unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	"UTF-16BE":         unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
}

func encode(e encoding.Encoding, text string) string { return must(e.NewEncoder().String(text)) }

func TestWhatIsNotAUsablePublicKeyIsNamed(t *testing.T) {
	key := model.NewKey(t)
	for says, text := range map[string]string{
		"no line starts with":  "ssh-ed25519 AAAA",
		"lost its line breaks": strings.ReplaceAll(key.Public, "\n", " "),
		"text in UTF-16":       encode(encodings["UTF-16LE"], key.Public),
		"cut short":            key.Public + key.Public[:80],
		`type "PRIVATE KEY"`:   block(t, "PRIVATE KEY")(x509.MarshalPKCS8PrivateKey(key.Private)),
		"curve P-224":          model.NewKeyOn(t, elliptic.P224()).Public,
		"key 2 is damaged":     key.Public + block(t, "PUBLIC KEY")([]byte("junk"), nil),
	} {
		_, err := oms.PublicKeys([]byte(text))
		assert.ErrorContains(t, err, says)
	}
}

func TestAKeyOfAnotherAlgorithmIsNamedByThatAlgorithm(t *testing.T) {
	rsaKey, exchangeKey := must(rsa.GenerateKey(rand.Reader, 2048)), must(ecdh.X25519().GenerateKey(rand.Reader))
	edwardsKey := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	for name, pair := range map[string][2]any{
		"RSA": {rsaKey, rsaKey.Public()}, "Ed25519": {edwardsKey, edwardsKey.Public()}, "X25519": {exchangeKey, exchangeKey.Public()},
	} {
		says := "the key uses the algorithm " + name + ", which is not supported"
		_, err := oms.ParsePrivateKey([]byte(block(t, "PRIVATE KEY")(x509.MarshalPKCS8PrivateKey(pair[0]))), nil)
		require.ErrorContains(t, err, says)
		_, err = oms.PublicKeys([]byte(block(t, "PUBLIC KEY")(x509.MarshalPKIXPublicKey(pair[1]))))
		require.ErrorContains(t, err, says)
	}
}

func TestPrivateKeysAreReadAsOpenSSLWritesThem(t *testing.T) {
	key := model.NewKey(t)
	for _, text := range []string{
		block(t, "PRIVATE KEY")(x509.MarshalPKCS8PrivateKey(key.Private)),
		block(t, "EC PARAMETERS")([]byte{6, 0}, nil) + block(t, "EC PRIVATE KEY")(x509.MarshalECPrivateKey(key.Private)),
	} {
		parsed, err := oms.ParsePrivateKey([]byte(text), nil)
		require.NoError(t, err)
		assert.True(t, key.Private.Equal(parsed))
	}
	_, err := oms.ParsePrivateKey([]byte(key.Public), nil)
	require.ErrorContains(t, err, `type "PUBLIC KEY"`)
	_, err = oms.ParsePrivateKey([]byte(block(t, "ENCRYPTED PRIVATE KEY")([]byte("x"), nil)), nil)
	assert.ErrorContains(t, err, "encrypted")
}

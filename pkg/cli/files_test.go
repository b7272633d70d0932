package cli_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/modelkeel/modelkeel/internal/test/model"
)

// encodings are the ways in which editors and shells save text. Names with the same first word are of one encoding.
var encodings = map[string]encoding.Encoding{
	"UTF-8":            unicode.UTF8,
	"UTF-8 with a BOM": unicode.UTF8BOM,
	"UTF-16LE":         unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	"UTF-16BE":         unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
}

func savedAs(t *testing.T, encoding, text string) string {
	t.Helper()
	saved, err := encodings[encoding].NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
	require.NoError(t, err)
	return saved
}

func TestAPrivateKeyInAnyEncodingSigns(t *testing.T) {
	m := signed(t)
	for name := range encodings {
		write(t, "saved.key", savedAs(t, name, model.Read(t, "modelkeel.key")))
		assert.Equal(t, result{stdout: m.Digest + "\n"}, run(t, "sign", "llm", "--private-key", "saved.key"), name)
	}
}

func TestPublicKeysCanBeJoinedByCatUnlessTheirEncodingsDiffer(t *testing.T) {
	m := signed(t)
	ours, other := model.Read(t, "modelkeel.pub"), model.NewKey(t).Public
	for first := range encodings {
		for second := range encodings {
			for _, keys := range [][2]string{{ours, other}, {other, ours}, {strings.TrimSpace(other), ours}} {
				write(t, "joined.pub", savedAs(t, first, keys[0])+savedAs(t, second, keys[1]))
				got := run(t, "verify", "llm", "--public-key", "joined.pub")
				if strings.Fields(first)[0] == strings.Fields(second)[0] {
					assert.Equal(t, result{stdout: m.Digest + "\n"}, got, "%s and %s", first, second)
				} else {
					assert.Contains(t, got.stderr, "joins files of different encodings", "%s and %s", first, second)
				}
			}
		}
	}
}

func TestATrustedRootInAnyEncodingVerifies(t *testing.T) {
	t.Chdir(t.TempDir())
	v := model.KeylessVector(t, ".")
	for name := range encodings {
		write(t, "saved.json", savedAs(t, name, model.Read(t, v.TrustedRoot)))
		got := run(t, "verify", v.Model, "--signature", v.Signature, "--identity", v.Identity, "--identity-provider", v.Issuer,
			"--trusted-root", "saved.json", "--ignore-unsigned-files")
		assert.Zero(t, got.code, "%s: %s", name, got.stderr)
	}
}

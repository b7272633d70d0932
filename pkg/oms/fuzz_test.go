package oms

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// seedStatements returns a sound statement of each form.
func seedStatements(f *testing.F) (statements []*statement) {
	f.Helper()
	dir := f.TempDir()
	require.NoError(f, os.WriteFile(filepath.Join(dir, "a:1"), []byte("12345"), 0o600))
	for _, opts := range []SignOptions{whole, sharded, {Hash: BLAKE2b, ShardSize: 9}, {Hash: BLAKE3}} {
		s, err := buildStatement(f.Context(), dir, "", opts)
		require.NoError(f, err)
		statements = append(statements, s)
	}
	return append(statements, &statement{Type: statementType, PredicateType: legacyPredicateType, Subject: statements[0].Subject})
}

func FuzzStatement(f *testing.F) {
	for _, s := range seedStatements(f) {
		payload, err := json.Marshal(s)
		require.NoError(f, err)
		f.Add(payload)
		f.Add([]byte(strings.ReplaceAll(string(payload), "a:1", "../a")))
		f.Add([]byte(strings.ReplaceAll(string(payload), ":2:4", ":3:4")))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		m, err := parseStatement(payload)
		if err != nil {
			return
		}
		require.NotEmpty(t, m.files)
		for _, file := range m.files {
			name := file.name
			assert.True(t, fs.ValidPath(name), name)
			var covered int64
			for _, part := range m.parts(name) {
				assert.Equal(t, covered, part.start)
				assert.Len(t, part.digest, 2*hashes[m.hash]().Size())
				covered = part.end
			}
		}
	})
}

// The trusted key has signed nothing, so whatever is accepted is forged.
func FuzzBundle(f *testing.F) {
	newKey := func() (*ecdsa.PrivateKey, publicKey) {
		private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		require.NoError(f, err)
		public, err := newPublicKey(private.Public())
		require.NoError(f, err)
		return private, public
	}
	forger, _ := newKey()
	_, trusted := newKey()
	for _, s := range seedStatements(f) {
		data, err := signStatement(s, forger, trusted)
		require.NoError(f, err)
		f.Add(data)
		f.Add(data[:len(data)/2])
		f.Add([]byte(strings.Replace(string(data), `"tlogEntries"`, `"x509CertificateChain":{"certificates":[{"rawBytes":"MAA="}]},"tlogEntries"`, 1)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, trust := range []Trust{keyring{trusted}, authority{roots: x509.NewCertPool()}} {
			_, err := openBundle(bytes.NewReader(data), int64(len(data)), trust)
			assert.Error(t, err)
		}
	})
}

// Whatever stands before and after a key, the key is never dropped without an error, and neither line ends nor indentation change the result.
func FuzzPEM(f *testing.F) {
	key := &pem.Block{Type: "PUBLIC KEY", Headers: map[string]string{}, Bytes: []byte("key")}
	block := string(pem.EncodeToMemory(key))
	for _, seed := range []string{"", "\ufeffnote", block, block[:30], "\xff\xfe-\x00"} {
		f.Add(seed, "")
		f.Add("", seed)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		text := before + "\n" + block + after
		blocks, err := pemBlocks([]byte(text))
		if err == nil {
			assert.Contains(t, blocks, key)
			assert.GreaterOrEqual(t, len(blocks), strings.Count(text, "-----BEGIN "), "a damaged block was skipped")
		} else {
			assert.True(t, strings.Contains(before+after, "--") || strings.ContainsAny(before+after, "\ufeff"+misdecoded), "plain text was refused: %v", err)
		}
		pasted, pastedErr := pemBlocks([]byte(before + "\n  " + strings.ReplaceAll(block, "\n", "\r\n\t") + after))
		assert.Equal(t, err, pastedErr)
		assert.Equal(t, blocks, pasted)
	})
}

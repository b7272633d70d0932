// Package model makes signed models for tests, and damages them.
package model

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/oms"
)

// The weights of the model that [New] makes.
const (
	Weights = "weights.bin"
	Answer  = "the signed answer"
)

// Key is a signer.
type Key struct {
	Private *ecdsa.PrivateKey
	// Public is in PEM.
	Public string
}

// NewKey makes a P-256 key.
func NewKey(tb testing.TB) Key {
	tb.Helper()
	return NewKeyOn(tb, elliptic.P256())
}

// NewKeyOn makes a key on any curve.
func NewKeyOn(tb testing.TB, curve elliptic.Curve) Key {
	tb.Helper()
	private, err := ecdsa.GenerateKey(curve, rand.Reader)
	require.NoError(tb, err)
	der, err := x509.MarshalPKIXPublicKey(private.Public())
	require.NoError(tb, err)
	return Key{Private: private, Public: string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))}
}

// Model is a folder with a signature in it.
type Model struct {
	tb     testing.TB
	Dir    string
	Key    Key
	Digest string
	// Options are those of the next [Model.Sign].
	Options oms.SignOptions
}

// New makes a small signed model in dir.
func New(tb testing.TB, dir string) *Model {
	tb.Helper()
	return Of(tb, dir, map[string]string{Weights: Answer + "\n", "config.json": "{}", "tokenizer/vocab.txt": "a\nb\n"})
}

// Of makes a signed model of the given files, and of any that are in dir already.
func Of(tb testing.TB, dir string, files map[string]string) *Model {
	tb.Helper()
	m := &Model{tb: tb, Dir: dir, Key: NewKey(tb)}
	for name, content := range files {
		m.Write(name, content)
	}
	m.Sign()
	return m
}

// Path returns where a file of the model lies.
func (m *Model) Path(name string) string { return filepath.Join(m.Dir, name) }

// Sign signs the model as it is now.
func (m *Model) Sign() {
	m.tb.Helper()
	var err error
	m.Digest, err = oms.Sign(m.tb.Context(), m.Dir, m.Key.Private, m.Options)
	require.NoError(m.tb, err)
}

// Write writes a file in place, and makes its folders.
func (m *Model) Write(name, content string) {
	m.tb.Helper()
	require.NoError(m.tb, os.MkdirAll(filepath.Dir(m.Path(name)), 0o755))
	require.NoError(m.tb, os.WriteFile(m.Path(name), []byte(content), 0o644))
}

// WriteMany adds small files, in folders of 1,000, until a model from [New] has so many. It returns the last one's name and content.
func (m *Model) WriteMany(total int) (name, content string) {
	m.tb.Helper()
	for i := range total - 3 {
		name, content = fmt.Sprintf("part-%03d/tensor-%06d.bin", i/1000, i), fmt.Sprint(i)
		m.Write(name, content)
	}
	return name, content
}

// Replace puts a new file in place by a rename, from beside the model's folder.
func (m *Model) Replace(name, content string) {
	m.tb.Helper()
	temporary := m.Dir + ".new"
	require.NoError(m.tb, os.WriteFile(temporary, []byte(content), 0o644))
	require.NoError(m.tb, os.Rename(temporary, m.Path(name)))
}

// Remove deletes a file or a folder.
func (m *Model) Remove(name string) {
	m.tb.Helper()
	require.NoError(m.tb, os.RemoveAll(m.Path(name)))
}

// Flip changes a file's first byte in place and keeps its size and mtime. A second Flip repairs it.
func (m *Model) Flip(name string) {
	m.tb.Helper()
	Flip(m.tb, m.Path(name))
}

// Flip is [Model.Flip] for any file.
func Flip(tb testing.TB, path string) {
	tb.Helper()
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(tb, err)
	defer f.Close()
	before, err := f.Stat()
	require.NoError(tb, err)
	first := make([]byte, 1)
	_, err = f.ReadAt(first, 0)
	require.NoError(tb, err)
	first[0] ^= 0x20
	_, err = f.WriteAt(first, 0)
	require.NoError(tb, err)
	require.NoError(tb, os.Chtimes(path, before.ModTime(), before.ModTime()))
}

package oms

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto"
	"encoding/hex"
	"fmt"
)

// legacyPredicateType is that of model_signing 0.2, which lists each file as a subject.
const legacyPredicateType = "https://model_signing/Digests/v0.1"

// legacyPredicate converts a statement of 0.2 to the current form.
func (s *statement) legacyPredicate() predicate {
	p := predicate{Serialization: serialization{Method: methodFiles, HashType: string(SHA256)}}
	p.Resources = make([]resource, 0, len(s.Subject))
	for _, file := range s.Subject {
		// The digest is under the key sha256, whichever hash made it.
		p.Serialization.HashType = cmp.Or(file.Annotations.Algorithm, string(SHA256))
		p.Resources = append(p.Resources, resource{Name: file.Name, Digest: file.Digest.SHA256, Algorithm: p.Serialization.HashType})
	}
	return p
}

// legacyDigest hashes what 0.2 signed in place of DSSE's encoding: it has the payload as Python prints bytes.
func (e *envelope) legacyDigest(hash crypto.Hash) []byte {
	h := hash.New()
	w := bufio.NewWriter(h)
	fmt.Fprintf(w, "DSSEV1 %d %s %d ", len(e.PayloadType), e.PayloadType, len(e.Payload))
	writePythonBytes(w, e.Payload)
	_ = w.Flush() // Writing to a hash never fails.
	return h.Sum(nil)
}

var pythonEscapes = [256]string{'\t': `\t`, '\n': `\n`, '\r': `\r`, '\\': `\\`}

func writePythonBytes(w *bufio.Writer, data []byte) {
	quote := byte('\'')
	if bytes.IndexByte(data, '\'') >= 0 && bytes.IndexByte(data, '"') < 0 {
		quote = '"'
	}
	_, _ = w.Write([]byte{'b', quote})
	for _, c := range data {
		switch {
		case pythonEscapes[c] != "":
			_, _ = w.WriteString(pythonEscapes[c])
		case c == quote:
			_, _ = w.Write([]byte{'\\', c})
		case c < ' ' || c > '~':
			_, _ = w.Write(hex.AppendEncode(append(w.AvailableBuffer(), `\x`...), []byte{c}))
		default:
			_ = w.WriteByte(c)
		}
	}
	_ = w.WriteByte(quote)
}

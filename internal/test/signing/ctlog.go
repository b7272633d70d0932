package signing

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// poison is the extension that marks a precertificate.
var poison = asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 11129, 2, 4, 3}

// ctLog stands in for a certificate transparency log (RFC 6962). It signs the promise that
// Fulcio embeds in a certificate, without which sigstore-python accepts none, and keeps nothing.
type ctLog struct {
	url    string
	key    *ecdsa.PrivateKey
	public []byte
	id     [sha256.Size]byte
}

func newCTLog(tb testing.TB) *ctLog {
	tb.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(tb, err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	require.NoError(tb, err)
	log := &ctLog{key: key, public: public, id: sha256.Sum256(public)}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /ct/v1/add-pre-chain", func(w http.ResponseWriter, r *http.Request) {
		promise, err := log.promise(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_ = json.NewEncoder(w).Encode(promise)
	})
	server := httptest.NewServer(mux)
	tb.Cleanup(server.Close)
	log.url = server.URL
	return log
}

func (l *ctLog) promise(body io.Reader) (object, error) {
	var request struct{ Chain [][]byte }
	if err := json.NewDecoder(body).Decode(&request); err != nil {
		return nil, err
	}
	chain, err := x509.ParseCertificates(slices.Concat(request.Chain...))
	if err != nil {
		return nil, err
	}
	if len(chain) < 2 {
		return nil, errors.New("the chain lacks an issuer")
	}
	content, err := withoutPoison(chain[0])
	if err != nil {
		return nil, err
	}
	now, issuer := uint64(time.Now().UnixMilli()), sha256.Sum256(chain[1].RawSubjectPublicKeyInfo)
	digest := sha256.Sum256(slices.Concat(
		[]byte{0, 0}, binary.BigEndian.AppendUint64(nil, now), // Version 1, and a certificate's timestamp.
		[]byte{0, 1}, issuer[:], binary.BigEndian.AppendUint32(nil, uint32(len(content)))[1:], content, // A precertificate.
		[]byte{0, 0}, // No extensions.
	))
	signature, err := ecdsa.SignASN1(rand.Reader, l.key, digest[:])
	if err != nil {
		return nil, err
	}
	const hashSHA256, signatureECDSA = 4, 3
	signature = slices.Concat([]byte{hashSHA256, signatureECDSA, 0, byte(len(signature))}, signature)
	return object{"sct_version": 0, "id": l.id[:], "timestamp": now, "extensions": "", "signature": signature}, nil
}

// withoutPoison returns the part of a precertificate that a log signs.
func withoutPoison(certificate *x509.Certificate) ([]byte, error) {
	var fields []asn1.RawValue
	if _, err := asn1.Unmarshal(certificate.RawTBSCertificate, &fields); err != nil {
		return nil, err
	}
	extensions, err := asn1.Marshal(slices.DeleteFunc(slices.Clone(certificate.Extensions), func(e pkix.Extension) bool { return e.Id.Equal(poison) }))
	if err != nil {
		return nil, err
	}
	last := &fields[len(fields)-1]
	last.Bytes, last.FullBytes = extensions, nil
	return asn1.Marshal(fields)
}

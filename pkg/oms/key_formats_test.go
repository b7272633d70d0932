package oms_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"slices"
	"testing"

	"github.com/secure-systems-lab/go-securesystemslib/encrypted"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/youmark/pkcs8"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

func legacyEncrypted(key *ecdsa.PrivateKey, password []byte) []byte {
	der := must(x509.MarshalECPrivateKey(key))
	return pem.EncodeToMemory(must(x509.EncryptPEMBlock(rand.Reader, "EC PRIVATE KEY", der, password, x509.PEMCipherAES256))) //nolint:staticcheck // Users have such keys.
}

func TestAnEncryptedKeyOpensOnlyWithItsPassword(t *testing.T) {
	key, password := model.NewKey(t).Private, []byte("correct horse")
	for format, text := range map[string]string{
		"PKCS #8": block(t, "ENCRYPTED PRIVATE KEY")(pkcs8.MarshalPrivateKey(key, password, nil)),
		"legacy":  string(legacyEncrypted(key, password)),
		"cosign": block(t, "ENCRYPTED SIGSTORE PRIVATE KEY")(
			encrypted.EncryptWithCustomKDFParameters(must(x509.MarshalPKCS8PrivateKey(key)), password, encrypted.Legacy)),
	} {
		parsed, err := oms.ParsePrivateKey([]byte(text), password)
		require.NoError(t, err, format)
		assert.True(t, key.Equal(parsed), format)
		_, err = oms.ParsePrivateKey([]byte(text), []byte("wrong"))
		assert.ErrorIs(t, err, oms.ErrWrongPassword, format)
		_, err = oms.ParsePrivateKey([]byte(text), nil)
		assert.ErrorIs(t, err, oms.ErrPasswordRequired, format)
	}
}

func TestAWrongPasswordThatLeavesValidPaddingIsStillCalledWrong(t *testing.T) {
	text := legacyEncrypted(model.NewKey(t).Private, []byte("right"))
	for i := range 3000 {
		_, err := oms.ParsePrivateKey(text, []byte{byte(i), byte(i >> 8)})
		require.ErrorIs(t, err, oms.ErrWrongPassword)
	}
}

func TestAValidKeyThatIsUnsupportedIsNotCalledDamaged(t *testing.T) {
	ecAlgorithm := func(curve any) pkix.AlgorithmIdentifier {
		return pkix.AlgorithmIdentifier{Algorithm: asn1.ObjectIdentifier{1, 2, 840, 10045, 2, 1}, Parameters: asn1.RawValue{FullBytes: must(asn1.Marshal(curve))}}
	}
	type publicKeyInfo struct {
		Algorithm pkix.AlgorithmIdentifier
		Point     asn1.BitString
	}
	public := func(algorithm pkix.AlgorithmIdentifier, point []byte) []byte {
		return []byte(block(t, "PUBLIC KEY")(asn1.Marshal(publicKeyInfo{algorithm, asn1.BitString{Bytes: point, BitLength: 8 * len(point)}})))
	}
	p256, secp256k1 := asn1.ObjectIdentifier{1, 2, 840, 10045, 3, 1, 7}, asn1.ObjectIdentifier{1, 3, 132, 0, 10}
	point := must(model.NewKey(t).Private.PublicKey.Bytes())
	compressed := slices.Concat([]byte{2 + point[64]%2}, point[1:33])
	for says, text := range map[string][]byte{
		"is on the curve secp256k1":     public(ecAlgorithm(secp256k1), point),
		"is on the curve 1.3.132.0.16":  public(ecAlgorithm(asn1.ObjectIdentifier{1, 3, 132, 0, 16}), point),
		"has a compressed point":        public(ecAlgorithm(p256), compressed),
		"has explicit curve parameters": public(ecAlgorithm([]int{1}), point),
		"uses the algorithm Ed448":      public(pkix.AlgorithmIdentifier{Algorithm: asn1.ObjectIdentifier{1, 3, 101, 113}}, point[:57]),
		"is damaged":                    public(ecAlgorithm(p256), point[:64]),
	} {
		_, err := oms.PublicKeys(text)
		assert.ErrorContains(t, err, "public key 1 "+says)
	}

	sec1 := must(asn1.Marshal(struct {
		Version int
		Secret  []byte
		Curve   asn1.ObjectIdentifier `asn1:"explicit,tag:0"`
	}{1, point[1:33], secp256k1}))
	for text, says := range map[string]string{
		block(t, "EC PRIVATE KEY")(sec1, nil):                                                            "is on the curve secp256k1",
		block(t, "PRIVATE KEY")(asn1.Marshal([]any{0, ecAlgorithm(secp256k1), sec1})):                    "is on the curve secp256k1",
		block(t, "PRIVATE KEY")(x509.MarshalPKCS8PrivateKey(model.NewKeyOn(t, elliptic.P224()).Private)): "curve P-224",
		block(t, "RSA PRIVATE KEY")(sec1, nil):                                                           `"RSA PRIVATE KEY" is not supported`,
		block(t, "OPENSSH PRIVATE KEY")(sec1, nil):                                                       "OpenSSH's key format is not supported",
	} {
		_, err := oms.ParsePrivateKey([]byte(text), nil)
		assert.ErrorContains(t, err, says)
	}
}

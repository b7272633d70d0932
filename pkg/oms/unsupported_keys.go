package oms

import (
	"cmp"
	"crypto"
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
)

// crypto/x509 gives much the same error for a damaged key and for a valid key that it does not implement.
// The functions here tell the two apart. Each returns what is unsupported, or "" if it finds nothing.

const needECDSA = "model signatures need ECDSA on P-256, P-384 or P-521"

const oidECPublicKey = "1.2.840.10045.2.1"

var (
	supportedCurves = map[string]bool{"1.2.840.10045.3.1.7": true, "1.3.132.0.34": true, "1.3.132.0.35": true}
	oidNames        = map[string]string{
		"1.2.840.10045.3.1.1":   "P-192",
		"1.3.132.0.33":          "P-224",
		"1.3.132.0.10":          "secp256k1",
		"1.3.36.3.3.2.8.1.1.7":  "brainpoolP256r1",
		"1.3.36.3.3.2.8.1.1.11": "brainpoolP384r1",
		"1.3.36.3.3.2.8.1.1.13": "brainpoolP512r1",
		"1.2.156.10197.1.301":   "SM2",
		"1.3.101.113":           "Ed448",
		"1.2.840.113549.1.1.10": "RSA-PSS",
	}
)

// explainKey returns the error for a key that crypto/x509 has refused.
func explainKey(key, unsupported string, err error) error {
	if unsupported != "" {
		return fmt.Errorf("%s %s", key, unsupported)
	}
	return fmt.Errorf("%s is damaged: %.200w", key, err)
}

// notECDSA returns the error for a key that crypto/x509 has parsed, but that is of another algorithm.
func notECDSA(key crypto.PublicKey) error {
	algorithm := fmt.Sprintf("of %T", key)
	switch key.(type) {
	case *rsa.PublicKey:
		algorithm = "RSA"
	case ed25519.PublicKey:
		algorithm = "Ed25519"
	case *ecdh.PublicKey, *ecdh.PrivateKey: // crypto/x509 returns these types for no other curve.
		algorithm = "X25519"
	}
	return fmt.Errorf("the key uses the algorithm %s, which is not supported; %s", algorithm, needECDSA)
}

func unsupportedInPublicKey(der []byte) string {
	var key struct {
		Algorithm pkix.AlgorithmIdentifier
		Point     asn1.BitString
	}
	if _, err := asn1.Unmarshal(der, &key); err != nil {
		return ""
	}
	if unsupported := unsupportedAlgorithm(key.Algorithm); unsupported != "" {
		return unsupported
	}
	if point := key.Point.Bytes; len(point) > 0 && (point[0] == 2 || point[0] == 3) {
		return "has a compressed point, which is not supported; convert the key with `openssl ec -pubin -conv_form uncompressed`"
	}
	return ""
}

func unsupportedInCertificate(der []byte) string {
	var certificate struct {
		Signed struct {
			Version                                                 int `asn1:"optional,explicit,tag:0"`
			Serial, Algorithm, Issuer, Validity, Subject, PublicKey asn1.RawValue
		}
	}
	if _, err := asn1.Unmarshal(der, &certificate); err != nil {
		return ""
	}
	return unsupportedInPublicKey(certificate.Signed.PublicKey.FullBytes)
}

func unsupportedInPKCS8(der []byte) string {
	var key struct {
		Version   int
		Algorithm pkix.AlgorithmIdentifier
	}
	if _, err := asn1.Unmarshal(der, &key); err != nil {
		return ""
	}
	return unsupportedAlgorithm(key.Algorithm)
}

func unsupportedInSEC1(der []byte) string {
	var key struct {
		Version int
		Secret  []byte
		Curve   asn1.RawValue `asn1:"explicit,tag:0"`
	}
	if _, err := asn1.Unmarshal(der, &key); err != nil {
		return ""
	}
	return unsupportedCurve(key.Curve.Bytes)
}

func unsupportedAlgorithm(algorithm pkix.AlgorithmIdentifier) string {
	if oid := algorithm.Algorithm.String(); oid != oidECPublicKey {
		return fmt.Sprintf("uses the algorithm %.80s, which is not supported; %s", cmp.Or(oidNames[oid], oid), needECDSA)
	}
	return unsupportedCurve(algorithm.Parameters.FullBytes)
}

func unsupportedCurve(parameters []byte) string {
	var curve asn1.ObjectIdentifier
	if _, err := asn1.Unmarshal(parameters, &curve); err != nil {
		return "has explicit curve parameters, which are not supported; convert the key with `openssl ec -param_enc named_curve`"
	}
	if oid := curve.String(); !supportedCurves[oid] {
		return fmt.Sprintf("is on the curve %.80s, which is not supported; %s", cmp.Or(oidNames[oid], oid), needECDSA)
	}
	return ""
}

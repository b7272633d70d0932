package oms_test

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

func TestTheSignerIsTheKeyOrCertificateThatSigned(t *testing.T) {
	m := model.New(t, t.TempDir())
	keys := must(oms.PublicKeys([]byte(model.NewKey(t).Public + m.Key.Public)))
	assert.Equal(t, fmt.Sprintf("key %x", sha256.Sum256([]byte(m.Key.Public))), must(oms.Open(m.Dir, keys, oms.Options{})).Signer())

	authority := must(oms.CertificateAuthority([]byte(model.NewChain().Certify(m))))
	assert.Equal(t, "CN=leaf", must(oms.Open(m.Dir, authority, oms.Options{})).Signer())
}

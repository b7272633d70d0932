package oms_test

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

func TestKeylessSignatures(t *testing.T) {
	t.Chdir(t.TempDir())
	v := model.KeylessVector(t, ".")
	root, signer := model.Read(t, v.TrustedRoot), oms.Identity{Name: v.Identity, Issuer: v.Issuer}
	open := func(root string, who oms.Identity, signature string) error {
		trust, err := oms.Keyless([]byte(root), who)
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), "model.sig")
		require.NoError(t, os.WriteFile(path, []byte(signature), 0o644))
		_, err = oms.Open(v.Model, trust, oms.Options{Signature: path})
		return err
	}
	signature := model.Read(t, v.Signature)
	user, domain, _ := strings.Cut(v.Identity, "@")

	t.Run("the identity must match whole", func(t *testing.T) {
		assert.NoError(t, open("\ufeff"+root, oms.Identity{NameRegexp: "nobody|.*@" + regexp.QuoteMeta(domain), Issuer: v.Issuer}, signature))
		for _, who := range []oms.Identity{
			{Name: "x" + v.Identity, Issuer: v.Issuer}, {Name: v.Identity, Issuer: "https://example.com"},
			{NameRegexp: user, Issuer: v.Issuer}, {NameRegexp: user + "|nobody", Issuer: v.Issuer},
		} {
			err := open(root, who, signature)
			assert.ErrorIs(t, err, oms.ErrSignatureInvalid)
			assert.ErrorContains(t, err, "another identity")
		}
	})

	t.Run("the signer is the identity that signed", func(t *testing.T) {
		trust := must(oms.Keyless([]byte(root), oms.Identity{NameRegexp: ".*", Issuer: v.Issuer}))
		assert.Equal(t, v.Identity, must(oms.Open(v.Model, trust, oms.Options{Signature: must(filepath.Abs(v.Signature))})).Signer())
	})

	t.Run("a signature in any encoding gives the same result", func(t *testing.T) {
		for name, e := range encodings {
			assert.NoError(t, open(root, signer, encode(e, signature)), name)
		}
	})

	t.Run("a large forged payload is not copied", func(t *testing.T) {
		forged := regexp.MustCompile(`"payload": *"`).ReplaceAllString(signature, "${0}"+strings.Repeat("AAAA", 1<<20))
		trust, path := must(oms.Keyless([]byte(root), signer)), filepath.Join(t.TempDir(), "model.sig")
		require.NoError(t, os.WriteFile(path, []byte(forged), 0o644))
		assert.Less(t, allocated(func() {
			_, err := oms.Open(v.Model, trust, oms.Options{Signature: path})
			assert.ErrorContains(t, err, "altered after signing")
		}), 2*len(forged))
	})

	edited := func(text string, edit func(map[string]any)) string {
		var object map[string]any
		require.NoError(t, json.Unmarshal([]byte(text), &object))
		edit(object)
		return string(must(json.Marshal(object)))
	}
	t.Run("nothing of the signature may change", func(t *testing.T) {
		forged := base64.StdEncoding.EncodeToString([]byte(`{"_type": "https://in-toto.io/Statement/v1"}`))
		for name, text := range map[string]string{
			"payload":        edited(signature, func(b map[string]any) { b["dsseEnvelope"].(map[string]any)["payload"] = forged }),
			"no log entry":   edited(signature, func(b map[string]any) { delete(b["verificationMaterial"].(map[string]any), "tlogEntries") }),
			"second payload": strings.TrimSuffix(strings.TrimSpace(signature), "}") + `, "DSSEENVELOPE": {"payload": "` + forged + `"}}`,
			"made by a key":  model.Read(t, newModel(t).Path("model.sig")),
		} {
			err := open(root, signer, text)
			assert.ErrorIs(t, err, oms.ErrSignatureInvalid, name)
			assert.NotContains(t, err.Error(), "predicate type", "%s: the forged payload was believed", name)
		}
	})

	t.Run("each service must be in the trusted root", func(t *testing.T) {
		for _, swap := range [][2]string{{"tlogs", "ctlogs"}, {"ctlogs", "tlogs"}, {"certificateAuthorities", "timestampAuthorities"}} {
			other := edited(root, func(r map[string]any) { r[swap[0]] = r[swap[1]] })
			assert.ErrorContains(t, open(other, signer, signature), "does not verify against the trusted root", swap[0])
		}
	})
}

func TestAKeylessSignerMustBeWhole(t *testing.T) {
	const emptyRoot = `{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}`
	for _, c := range []struct {
		root string
		who  oms.Identity
		says string
	}{
		{emptyRoot, oms.Identity{Name: "a"}, "needs an issuer"},
		{emptyRoot, oms.Identity{Issuer: "i"}, "either an identity"},
		{emptyRoot, oms.Identity{Name: "a", NameRegexp: "a", Issuer: "i"}, "either an identity"},
		{emptyRoot, oms.Identity{NameRegexp: "a)|(b", Issuer: "i"}, "regular expression: error parsing"},
		{emptyRoot, oms.Identity{Name: "a", Issuer: "i"}, "no certificate authority"},
		{"trusted_root.json", oms.Identity{Name: "a", Issuer: "i"}, "not a Sigstore trusted root"},
	} {
		_, err := oms.Keyless([]byte(c.root), c.who)
		assert.ErrorContains(t, err, c.says)
	}
}

package monitor

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// trustAs gives the model a named signer. The function that it returns sets its keys, or withdraws it.
func (r *rig) trustAs(name string) (set func(keys string)) {
	r.config.SignersDir, r.config.Replace = r.TempDir(), true
	r.config.Models[0].SignerName, r.config.Models[0].Signer = name, agentapi.Signer{}
	return func(keys string) {
		file := filepath.Join(r.config.SignersDir, name)
		if keys == "" {
			require.NoError(r, os.Remove(file))
			return
		}
		data, err := json.Marshal(map[string]string{"publicKey": keys})
		require.NoError(r, err)
		require.NoError(r, os.WriteFile(file+".new", data, 0o644))
		require.NoError(r, os.Rename(file+".new", file))
	}
}

func TestASignerIsRotatedAndWithdrawnUnderARunningPod(t *testing.T) {
	for _, watch := range []bool{true, false} {
		withRig(t, func(t *testing.T, r *rig) {
			trust, old, next := r.trustAs("release"), r.Key, model.NewKey(t)
			r.config.Watch = watch
			trust(old.Public)
			r.start()
			r.expectGate(0, "open")

			trust(old.Public + next.Public)
			r.after(soon)
			r.Key = next
			r.Sign()
			trust(next.Public)
			r.expectGate(soon)

			for keys, says := range map[string]string{
				"": `the signer "release" is not trusted`, old.Public: "not made with the trusted key", "junk": `"release" cannot be used: publicKey: not PEM`,
			} {
				trust(keys)
				r.expectFault(soon, false, agentapi.FaultSignature, says)
				trust(next.Public)
				r.expectReady(soon)
			}
			assert.Equal(t, 1, r.reads[model.Weights], "no byte was hashed again")
		})
	}
}

func TestFilesThatChangeWhileASignerIsAwayStillGetThePodReplaced(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		trust := r.trustAs("release")
		trust(r.Key.Public)
		r.start()
		trust("")
		r.after(soon)
		r.Flip(model.Weights)
		r.Flip(model.Weights)
		trust(r.Key.Public)
		r.expectReplacement(soon)
	})
}

func TestACertificateThatRunsOutRevokesAndARenewalRestores(t *testing.T) {
	for _, name := range []string{"leaf", "intermediate"} {
		withRig(t, func(t *testing.T, r *rig) {
			chain, end := model.NewChain(), time.Now().Add(2*time.Minute).UTC()
			if name == "leaf" {
				chain.Leaf.NotAfter = end
			} else {
				chain.Intermediate.NotAfter = end
			}
			authorities := chain.Certify(r.Model)
			expiring := model.Read(t, r.Path("model.sig"))
			authorities += model.NewChain().Certify(r.Model)
			renewed := model.Read(t, r.Path("model.sig"))
			r.Replace("model.sig", expiring)
			r.config.Models[0].Signer = agentapi.Signer{CertificateAuthority: authorities}
			r.config.Interval, r.config.Replace = time.Hour, true
			r.start()
			assert.Equal(t, agentapi.Certificate{Subject: "CN=" + name, NotAfter: end.Unix()}, r.after(0).Models[0].Certificate)
			r.expectReady(2*time.Minute - time.Second)
			r.expectFault(soon, false, agentapi.FaultSignature, `"CN=`+name+`", which expired on `+end.Format(time.RFC3339))

			r.Replace("model.sig", renewed)
			r.expectReady(soon)
		})
	}
}

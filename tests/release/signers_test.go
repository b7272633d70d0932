//go:build integration

package release

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/chart"
	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/repo"
)

// trustStore is a release whose signers all have the same key.
type trustStore struct {
	*kube.Space
	helm helm
	key  string
}

// upgradeTo fills in an upgrade to the working tree. KEY in the signers stands for the field with the key.
func (ts trustStore) upgradeTo(u upgrade, signers string) upgrade {
	signers = strings.ReplaceAll(signers, "KEY", fmt.Sprintf("publicKey: %q", ts.key))
	// The CRDs have no part in this, and take most of an upgrade's time.
	u.release, u.chart, u.values = chart.Release, repo.Path("."), "{crds: {install: false}, trust: {signers: {"+signers+"}}}"
	return u
}

func (ts trustStore) configMap() *corev1.ConfigMap {
	ts.Helper()
	signers := &corev1.ConfigMap{ObjectMeta: kube.Named("modelkeel-signers")}
	require.NoError(ts, ts.Refresh(signers))
	return signers
}

// trusted returns the names of the signers that the cluster has a key for.
func (ts trustStore) trusted() string {
	ts.Helper()
	var names []string
	for name, signer := range ts.configMap().Data {
		if signer != "" {
			assert.JSONEq(ts, fmt.Sprintf(`{"publicKey": %q}`, ts.key), signer)
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func (ts trustStore) assertLeaves(trusted string, u upgrade, signers string) {
	ts.Helper()
	require.NoError(ts, ts.helm.upgrade(ts.upgradeTo(u, signers)))
	require.Equal(ts, trusted, ts.trusted(), "after %+v with {%s}", u, signers)
}

// assertRefused also checks that Helm has not begun the upgrade.
func (ts trustStore) assertRefused(u upgrade, signers string, parts ...string) {
	ts.Helper()
	stored := func() []corev1.Secret {
		var releases corev1.SecretList
		require.NoError(ts, ts.Client.List(ts.Context(), &releases, client.MatchingLabels{"owner": "helm"}))
		return releases.Items
	}
	before, releases := ts.configMap(), len(stored())
	err := ts.helm.upgrade(ts.upgradeTo(u, signers))
	for _, part := range parts {
		require.ErrorContains(ts, err, part, "%+v with {%s}", u, signers)
	}
	assert.Equal(ts, before, ts.configMap())
	assert.Len(ts, stored(), releases)
}

var (
	plain          = upgrade{}
	reset          = upgrade{resetValues: true}
	reuse          = upgrade{reuseValues: true}
	resetThenReuse = upgrade{resetThenReuseValues: true}
)

func TestASignerIsWithdrawnOnlyOnPurpose(t *testing.T) {
	t.Parallel()
	withEachHelm(t, func(s *kube.Space, helm helm) {
		ts := trustStore{s, helm, model.NewKey(s).Public}
		ts.assertLeaves("a b c d e", plain, "a: {KEY}, b: {KEY}, c: {KEY}, d: {KEY}, e: {KEY}")

		ts.assertRefused(plain, "", "a, b, c, d, e", "--reset-then-reuse-values", "--set trust.signers.a.withdrawn=true --set trust.signers.b.")
		ts.assertRefused(reset, "a: {withdrawn: true}, b: {KEY}, c: {KEY}, d: {KEY}, e: null", "trust.signers.e.withdrawn=true")
		ts.assertRefused(resetThenReuse, "a: null", "trust.signers.a.withdrawn=true")
		ts.assertRefused(reuse, "aa: {withdrawn: true}", "trust.signers.aa", "It trusts: a, b, c, d, e")

		ts.assertLeaves("b c d e", reuse, "a: {withdrawn: true}")
		ts.assertLeaves("c d e", resetThenReuse, "b: {withdrawn: true}")
		ts.assertLeaves("a c d e", reuse, "a: {withdrawn: false}")
		ts.assertLeaves("d e", plain, "a: {KEY, withdrawn: true}, c: {withdrawn: true}, d: {KEY}, e: {KEY}")
		// A withdrawn signer may stay in the values without its key, or leave them.
		ts.assertLeaves("e", reset, "c: {withdrawn: true}, d: {withdrawn: true}, e: {KEY}")

		// After an upgrade that failed halfway, the cluster trusts a signer that is in none of the values which Helm reuses.
		halfway := ts.upgradeTo(reuse, "f: {KEY}")
		halfway.values = strings.Replace(halfway.values, "{", "{podLabels: {a: not valid}, ", 1)
		require.ErrorContains(s, helm.upgrade(halfway), "not valid")
		ts.assertRefused(reuse, "", "trust.signers.f.withdrawn=true")
		ts.assertLeaves("e", reuse, "f: {withdrawn: true}")
	})
}

func TestASignerOfEachReleaseIsWithdrawnOnlyOnPurpose(t *testing.T) {
	t.Parallel()
	repo.ForEachRelease(t, func(t *testing.T, tree string) {
		withEachHelm(t, func(s *kube.Space, helm helm) {
			ts := trustStore{s, helm, model.NewKey(s).Public}
			install := ts.upgradeTo(plain, "a: {KEY}, b: {KEY}")
			install.chart = tree
			require.NoError(s, helm.upgrade(install))
			ts.assertRefused(plain, "", "a, b")
			for _, way := range []upgrade{reuse, resetThenReuse} {
				ts.assertLeaves("b", way, "a: {withdrawn: true}")
				require.NoError(s, helm.rollback(chart.Release))
				require.Equal(s, "a b", ts.trusted(), "a rollback restores the earlier values")
			}
		})
	})
}

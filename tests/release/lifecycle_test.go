//go:build integration

package release

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	helmchart "helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/chart"
	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/repo"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func controller(s *kube.Space, name string) (replicas int32, container corev1.Container) {
	s.Helper()
	d := &appsv1.Deployment{ObjectMeta: kube.Named(name)}
	require.NoError(s, s.Refresh(d))
	return *d.Spec.Replicas, d.Spec.Template.Spec.Containers[0]
}

// kept returns the CRDs and admission policies that exist.
func kept(s *kube.Space) (uids []types.UID) {
	for _, kind := range []metav1.TypeMeta{
		{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinitionList"},
		{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "ValidatingAdmissionPolicyList"},
		{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "ValidatingAdmissionPolicyBindingList"},
	} {
		list := &metav1.PartialObjectMetadataList{TypeMeta: kind}
		assert.NoError(s, s.Client.List(s.Context(), list))
		for _, item := range list.Items {
			uids = append(uids, item.UID)
		}
	}
	return uids
}

func TestAReleaseFromInstallToRemoval(t *testing.T) {
	withEachHelm(t, func(s *kube.Space, helm helm) {
		root, signers := repo.Path("."), &corev1.ConfigMap{ObjectMeta: kube.Named("modelkeel-signers")}
		change := func(values string) {
			s.Helper()
			require.NoError(s, helm.upgrade(upgrade{release: chart.Release, chart: root, values: values, reuseValues: true}))
			require.NoError(s, s.Refresh(signers))
		}
		// An earlier chart, which had none of today's values.
		earlier := save(s, func(c *helmchart.Chart) { c.Raw = nil })
		require.NoError(s, helm.upgrade(upgrade{release: chart.Release, chart: earlier}))
		original := kept(s)
		require.Len(s, original, 9, "three CRDs, and three admission policies with their bindings")
		server := kube.Parse[v1alpha1.ModelServer](s, "{metadata: {name: llm}, spec: {template: {spec: {containers: [{name: a}]}}}}")
		s.Await("the CRD", func(c *assert.CollectT) { assert.NoError(c, s.Client.Create(s.Context(), server)) })

		change(fmt.Sprintf(`{replicas: 2, image: {tag: "1.10"}, podLabels: {a: b}, trust: {signers: {release: {publicKey: %q}}}}`, model.NewKey(s).Public))
		assert.Contains(s, signers.Data, "release")
		assert.NoError(s, s.Refresh(&policyv1.PodDisruptionBudget{ObjectMeta: kube.Named(chart.Release)}))

		// With --reuse-values, Helm would drop these nulls.
		withdraw := upgrade{release: chart.Release, chart: root, resetThenReuseValues: true}
		withdraw.values = "{trust: {signers: {release: {withdrawn: true}}}, resources: {limits: null}, addons: {pdb: null}, log: null}"
		require.NoError(s, helm.upgrade(withdraw))
		// What a null has removed stays removed, however often the values are reused.
		change("{imports: {enabled: true}}")
		change("{log: {level: debug}}")
		replicas, container := controller(s, chart.Release)
		assert.EqualValues(s, 2, replicas)
		assert.Equal(s, "localhost/modelkeel:1.10", container.Image)
		assert.Subset(s, container.Args, []string{"--imports=true", "--log-level=debug", "--log-format=json"})
		assert.Empty(s, container.Resources.Limits)
		assert.Empty(s, signers.Data["release"])
		addons := &corev1.ConfigMap{ObjectMeta: kube.Named("modelkeel-addons")}
		require.NoError(s, s.Refresh(addons))
		assert.NotContains(s, addons.Data["addons.yaml"], "PodDisruptionBudget")
		assert.Contains(s, addons.Data["addons.yaml"], "HTTPRoute")

		require.NoError(s, helm.rollback(chart.Release))
		_, container = controller(s, chart.Release)
		assert.Subset(s, container.Args, []string{"--imports=true", "--log-level=info"})

		require.NoError(s, helm.uninstall(chart.Release))
		s.AwaitGone(&appsv1.Deployment{ObjectMeta: kube.Named(chart.Release)})
		require.NoError(s, helm.upgrade(upgrade{release: chart.Release, chart: root}))
		change("crds: {install: false}")
		require.NoError(s, helm.uninstall(chart.Release))

		other := upgrade{release: "other", chart: root}
		require.ErrorContains(s, helm.upgrade(other), `must equal "other": current value is "modelkeel"`)
		other.takeOwnership = true
		require.NoError(s, helm.upgrade(other))
		policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: kube.Named("revisions.modelkeel.dev")}
		require.NoError(s, s.Refresh(policy))
		assert.Contains(s, policy.Spec.MatchConditions[0].Expression, "modelkeel:other-modelkeel")
		assert.Equal(s, original, kept(s))
		require.NoError(s, s.Refresh(server))

		other.values = "crds: {keep: false}"
		require.NoError(s, helm.upgrade(other))
		require.NoError(s, helm.uninstall(other.release))
		s.Await("all to go", func(c *assert.CollectT) { assert.Empty(c, kept(s)) })
	})
}

// save writes a changed copy of the chart, and returns its folder.
func save(tb testing.TB, change func(*helmchart.Chart)) string {
	tb.Helper()
	loaded, err := chart.Load()
	require.NoError(tb, err)
	change(loaded)
	dir := tb.TempDir()
	require.NoError(tb, chartutil.SaveDir(loaded, dir))
	return filepath.Join(dir, loaded.Name())
}

func write(tb testing.TB, path, content string) {
	tb.Helper()
	require.NoError(tb, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(tb, os.WriteFile(path, []byte(content), 0o644))
}

// noise does not compress, like a certificate or a program.
func noise(bytes int) string {
	data := make([]byte, bytes)
	_, _ = rand.Read(data) // It never fails.
	return base64.StdEncoding.EncodeToString(data)
}

func TestAReleaseStaysSmallAfterABuildAndWorksAsADependency(t *testing.T) {
	withEachHelm(t, func(s *kube.Space, helm helm) {
		clone := save(s, func(*helmchart.Chart) {})
		write(s, clone+"/.helmignore", model.Read(s, repo.Path(".helmignore")))
		for _, built := range []string{"bin/controller", "dist/modelkeel.tar", "pkg/cli/testdata/vectors.tar.gz", ".git/objects/pack/a.pack"} {
			write(s, clone+"/"+built, noise(6<<20))
		}
		var signers []string
		for i := range 8 {
			// Twice the size of Sigstore's public trusted root.
			signers = append(signers, fmt.Sprintf(`s%d: {keyless: {identity: a, issuer: b, trustedRoot: '{"mediaType": "a", "tlogs": %q}'}}`, i, noise(11<<10)))
		}
		values := "{crds: {keep: false}, trust: {signers: {" + strings.Join(signers, ", ") + "}}}"
		assertSmall := func() {
			var releases corev1.SecretList
			require.NoError(s, s.Client.List(s.Context(), &releases, client.MatchingLabels{"owner": "helm"}))
			require.Len(s, releases.Items, 1)
			assert.Less(s, len(releases.Items[0].Data["release"]), 512<<10)
		}
		require.NoError(s, helm.upgrade(upgrade{release: "1", chart: clone, values: values}))
		assertSmall()
		require.NoError(s, helm.uninstall("1"))
		s.Await("the CRDs to go", func(c *assert.CollectT) { assert.Empty(c, kept(s)) })

		wrapper := s.TempDir()
		write(s, wrapper+"/Chart.yaml", `{apiVersion: v2, name: platform, version: 1.0.0, dependencies: [{name: modelkeel, version: "*", alias: serving, condition: serving.enabled}]}`)
		write(s, wrapper+"/values.yaml", "{global: {region: north}, serving: {enabled: true, replicas: 3, addons: {pdb: null}}}")
		require.NoError(s, os.CopyFS(wrapper+"/charts/modelkeel", os.DirFS(save(s, func(*helmchart.Chart) {}))))
		longest := "a.b" + strings.Repeat("c", 50)
		require.NoError(s, helm.upgrade(upgrade{release: longest, chart: wrapper, values: "serving: " + values}))
		assertSmall()
		replicas, _ := controller(s, strings.ReplaceAll(longest, ".", "-"))
		assert.EqualValues(s, 3, replicas)
		assert.Len(s, kept(s), 9)
	})
}

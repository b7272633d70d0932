//go:build integration

package integration

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/repo"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// makeStrict labels the namespace, and waits until the API server goes by that.
func makeStrict(s *kube.Space) {
	s.Helper()
	namespace := &corev1.Namespace{ObjectMeta: kube.Named(s.Namespace)}
	s.Edit(namespace, func() { namespace.Labels[v1alpha1.LabelVerification] = v1alpha1.VerificationStrict })
	s.Await("the policy", func(c *assert.CollectT) {
		assert.ErrorContains(c, s.Client.Create(s.Context(), newServer(s), client.DryRunAll), "spec.models must list a model")
	})
}

// mounting returns a server of the model /models/v2 at zero replicas. Its sidecar and its init container may write to all of the volume.
func mounting(s *kube.Space, name, mounts, signature string) *v1alpha1.ModelServer {
	return kube.Parse[v1alpha1.ModelServer](s, fmt.Sprintf(`{metadata: {name: %s}, spec: {replicas: 0, container: server,
  models: [{path: /models/v2, signature: %q, signer: {name: release}}],
  template: {spec: {
    initContainers: [{name: fetch, image: v1, volumeMounts: [{name: m, mountPath: /models}]}],
    containers: [{name: sidecar, image: v1, volumeMounts: [{name: m, mountPath: /models}]}, {name: server, image: v1, volumeMounts: [%s]}],
    volumes: [{name: m, persistentVolumeClaim: {claimName: m}}, {name: alias, persistentVolumeClaim: {claimName: m}}, {name: other, emptyDir: {}},
      {name: v2, hostPath: {path: /data/v2}}, {name: v22, hostPath: {path: /data/v22}}, {name: data, hostPath: {path: /data/}}]}}}}`,
		name, signature, strings.ReplaceAll(mounts, "RO", "readOnly: true")))
}

const narrowMount = "{name: m, mountPath: /models/v2, subPath: v2, RO}"

func TestStrictRefusesTheSameMountsInASpecAndInARollback(t *testing.T) {
	s := newSpace(t)
	cases := map[string]struct{ mounts, refusal string }{
		"narrow":         {narrowMount, ""},
		"unclean":        {"{name: m, mountPath: /models//v2/./, RO}", ""},
		"below":          {narrowMount + ", {name: other, mountPath: /models/v2/lora, RO}", ""},
		"in-a-cache":     {narrowMount + ", {name: other, mountPath: /models}", ""},
		"wide":           {"{name: m, mountPath: /models, RO}", `mount at "?/models"? .*shows more than the listed models`},
		"writable":       {"{name: m, mountPath: /models/v2}", `mount at "?/models/v2"? .*readOnly`},
		"writable-below": {narrowMount + ", {name: other, mountPath: /models/v2/lora}", `mount at "?/models/v2/lora"? .*readOnly`},
		"twice":          {narrowMount + ", {name: m, mountPath: /models/v22, RO}", `mount at "?/models/v22"? .*shows more`},
		"same-claim":     {narrowMount + ", {name: alias, mountPath: /data, RO}", `mount at "?/data"? .*shows more`},
		"signature":      {narrowMount + ", {name: m, mountPath: /v2.sig, subPath: v2.sig, RO}", ""},
		"host-beside":    {"{name: v2, mountPath: /models/v2, RO}, {name: v22, mountPath: /cache}", ""},
		"host-above":     {"{name: v2, mountPath: /models/v2, RO}, {name: data, mountPath: /data, RO}", `mount at "?/data"? .*shows more`},
		"upwards":        {"{name: m, mountPath: /models/v2/.., RO}", `may contain \.\.|shows more`},
	}
	signatureOf := func(name string) string { return cmp.Or(map[string]string{"signature": "/v2.sig"}[name], "model.sig") }
	atRevision := func(server *v1alpha1.ModelServer, number int64) {
		s.AwaitObject(server, func(c *assert.CollectT) { assert.Equal(c, number, server.Status.CurrentRevision) })
	}
	for name, c := range cases {
		s.Create(mounting(s, name, c.mounts, signatureOf(name)))
	}
	for name := range cases {
		server := &v1alpha1.ModelServer{ObjectMeta: kube.Named(name)}
		atRevision(server, 1)
		s.Edit(server, func() { server.Spec = mounting(s, name, narrowMount, "next.sig").Spec })
	}
	makeStrict(s)
	for name, c := range cases {
		err := s.Client.Create(t.Context(), mounting(s, "new", c.mounts, signatureOf(name)), client.DryRunAll)
		server := &v1alpha1.ModelServer{ObjectMeta: kube.Named(name)}
		atRevision(server, 2)
		s.Edit(server, func() { server.Annotations = map[string]string{v1alpha1.AnnotationRollbackTo: "1@2"} })
		if c.refusal == "" {
			assert.NoError(t, err, name)
			s.AwaitBlocked(server, v1alpha1.ReasonRolledBack)
			continue
		}
		require.Error(t, err, name)
		assert.Regexp(t, c.refusal, err.Error())
		s.AwaitBlocked(server, v1alpha1.ReasonInvalidSpec, "requires verification, and revision 1 has")
		assert.Regexp(t, c.refusal, server.Status.Blockers[0].Message)
	}
}

func TestStrictRefusesAnImageVolumeByTagOnlyIfItHoldsAModelOrASignature(t *testing.T) {
	s := newSpace(t)
	makeStrict(s)
	pinned := "example.com/m@sha256:" + strings.Repeat("1", 64)
	for _, c := range []struct{ model, other, signature, refused string }{
		{pinned, "example.com/tools:v1", "model.sig", ""},
		{pinned, pinned, "/sig/model.sig", ""},
		{"example.com/m:v1", pinned, "model.sig", "m"},
		{pinned, "example.com/signatures:v1", "/sig/model.sig", "other"},
		{pinned, "example.com/signatures:v1", "../../sig/model.sig", "other"},
	} {
		server := mounting(s, "llm", narrowMount+", {name: other, mountPath: /sig}", c.signature)
		volumes := server.Spec.Template.Spec.Volumes
		volumes[0].VolumeSource = corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: c.model}}
		volumes[2].VolumeSource = corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: c.other}}
		if err := s.Client.Create(t.Context(), server, client.DryRunAll); c.refused == "" {
			assert.NoError(t, err, c)
		} else {
			assert.ErrorContains(t, err, "the image volume "+c.refused+" must name its image by digest", c)
		}
	}
}

func TestEachExamplePassesStrictAndASlipInItsPathIsWarnedOf(t *testing.T) {
	s := newSpace(t)
	strict := kube.NewSpace(t, admin, nil)
	makeStrict(strict)
	examples, err := filepath.Glob(repo.Path("examples/*.yaml"))
	require.NoError(t, err)
	require.Len(t, examples, 6)
	installGroupSetCRD(s)
	for _, example := range examples {
		server := kube.Parse[v1alpha1.ModelServer](t, model.Read(t, example))
		server.Spec.Replicas, server.Spec.Models[0].Signer = new(int32(0)), v1alpha1.Signer{Name: "release"}
		assert.NoError(t, strict.Client.Create(t.Context(), server.DeepCopy(), client.DryRunAll), example)
		s.Create(server)
		s.AwaitObject(server, func(c *assert.CollectT) { assert.EqualValues(c, 1, server.Status.LatestRevision) })
		assert.Empty(t, server.Status.Warnings, example)

		// All of the volume is mounted, and the next version is listed, but the server still names the old one.
		old := server.Spec.Models[0].Path
		s.Edit(server, func() {
			if model, pod := &server.Spec.Models[0], &server.Spec.Template.Spec; model.Source != nil { // The slip needs a volume.
				model.Source, pod.Volumes = nil, append(pod.Volumes, corev1.Volume{Name: "models"})
				mainContainer(server).VolumeMounts = slices.Insert(mainContainer(server).VolumeMounts, 0, corev1.VolumeMount{Name: "models", ReadOnly: true})
			}
			mount := &mainContainer(server).VolumeMounts[0]
			mount.MountPath, mount.SubPath, server.Spec.Models[0].Path = "/models", "", "/models/next"
		})
		s.AwaitEvent(v1alpha1.WarningUnverifiedPath, `name "`+old)
		s.AwaitObject(server, func(c *assert.CollectT) { assert.Len(c, server.Status.Warnings, 1, example) })
		assert.Contains(t, server.Status.Warnings[0].Message, `name "`+old)
		assert.Equal(t, v1alpha1.WarningUnverifiedPath, server.Status.Warnings[0].Reason)
		slipped := &v1alpha1.ModelServer{ObjectMeta: kube.Named("slipped"), Spec: server.Spec}
		assert.ErrorContains(t, strict.Client.Create(t.Context(), slipped, client.DryRunAll), "shows more than the listed models")
	}
}

type warningList []string

func (w *warningList) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }

func TestAnotherValueOfTheVerificationLabelGetsAWarning(t *testing.T) {
	t.Parallel()
	var warnings warningList
	config := rest.CopyConfig(environment.Config)
	config.WarningHandler = &warnings
	c, err := kube.NewClient(config)
	require.NoError(t, err)
	for value, want := range map[string]int{"require": 1, "Strict": 1, "": 1, "required": 0, "strict": 0} {
		warnings = nil
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "labelled", Labels: map[string]string{v1alpha1.LabelVerification: value}}}
		require.NoError(t, c.Create(t.Context(), namespace, client.DryRunAll))
		assert.Len(t, warnings, want, value)
	}

	s := kube.NewSpace(t, c, map[string]string{v1alpha1.LabelVerification: "true"})
	warnings = nil
	require.NoError(t, s.Client.Create(t.Context(), newServer(s), client.DryRunAll))
	assert.Contains(t, strings.Join(warnings, "\n"), "neither required nor strict")
}

//go:build e2e

package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

// modelVersion is a signed model, with the signer as the spec names it and as the record should.
type modelVersion struct {
	*model.Model
	path, recordedSigner string
	signer               v1alpha1.Signer
}

func (v modelVersion) String() string { return v.path + " " + v.Digest + " " + v.recordedSigner }

// servedAt runs `models` with the flags. It returns the models, each like [modelVersion.String], and the gaps in the record.
func servedAt(s *node.Space, flags ...string) (models, gaps []string) {
	s.Helper()
	out, code := plugin(s, append([]string{"models", "-o", "json"}, flags...)...)
	require.Zero(s, code, out)
	var report struct {
		Models []struct {
			Path, Digest, Signer string
			Unverified           bool
		}
		Gaps []struct{ Message string }
	}
	require.NoError(s, json.Unmarshal([]byte(out), &report), out)
	for _, m := range report.Models {
		models = append(models, m.Path+" "+map[bool]string{false: m.Digest + " " + m.Signer, true: "unverified"}[m.Unverified])
	}
	for _, gap := range report.Gaps {
		gaps = append(gaps, gap.Message)
	}
	return models, gaps
}

// moment returns a time for --at that is in a second of its own, since the record has no finer unit.
func moment(s *node.Space) string {
	s.Helper()
	at := time.Now().Truncate(time.Second).Add(time.Second)
	s.Await("the second to pass", func(c *assert.CollectT) { assert.Greater(c, time.Since(at), time.Second) })
	return at.Format(time.RFC3339)
}

func TestTheRecordHasWhatServedAtEachMomentAndNotAModelThatCrashed(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	version := func(name string) modelVersion {
		m := model.Of(t, s.Dir+"/"+name, map[string]string{model.Weights: name + "\n"})
		fingerprint := fmt.Sprintf("key %x", sha256.Sum256([]byte(m.Key.Public)))
		return modelVersion{Model: m, path: "/models/" + name, signer: v1alpha1.Signer{PublicKey: m.Key.Public}, recordedSigner: fingerprint}
	}
	v1, v2, v3 := version("v1"), version("v2"), version("v3")
	v2.signer, _ = s.NamedSigner(s.Cluster, v2.signer)
	v2.recordedSigner = v2.signer.Name
	server := s.Server("llm", nil)
	server.Spec.Rollout.OnFailure = v1alpha1.OnFailureRollback
	use := func(v modelVersion, args ...string) {
		server.Spec.Models = []v1alpha1.Model{{Path: v.path, Signer: v.signer}}
		node.Main(server).Args = append([]string{"--weights", v.path + "/" + model.Weights}, args...)
	}
	awaitOnly := func(v modelVersion, revision int64) {
		t.Helper()
		awaitCurrent(s, server, revision)
		s.AwaitDrained()
		s.AwaitObject(server, func(c *assert.CollectT) {
			assert.Equal(c, []v1alpha1.ModelStatus{{Path: v.path, Digest: v.Digest, Revision: revision, Signer: v.recordedSigner, ReadyPods: 1}}, server.Status.Models)
		})
	}

	before := moment(s)
	use(v1)
	url := s.Serve(server, "v1")
	awaitOnly(v1, 1)
	duringV1 := moment(s)

	s.Edit(server, func() { use(v2) })
	awaitOnly(v2, 2)
	s.AwaitAnswer(url, "v2")
	duringV2 := moment(s)

	s.Edit(server, func() { use(v3, "--fail", "crash") })
	s.AwaitObject(server, func(c *assert.CollectT) {
		assert.True(c, slices.ContainsFunc(server.Status.Models, func(m v1alpha1.ModelStatus) bool { return m.Digest == v3.Digest }), "v3 verifies")
	})
	duringV3 := moment(s)
	s.AwaitBlocked(server, v1alpha1.ReasonRolledBack, "from revision 3 to 2", "InstanceCrashing")
	awaitOnly(v2, 4)
	s.AwaitAnswer(url, "v2")

	for flag, want := range map[string]modelVersion{"--at=" + duringV1: v1, "--at=" + duringV2: v2, "--at=" + duringV3: v2, "--at=" + moment(s): v2, "llm": v2} {
		models, gaps := servedAt(s, flag)
		assert.Equal(t, []string{want.String()}, models, flag)
		assert.Empty(t, gaps, flag)
	}
	models, gaps := servedAt(s, "--at", before)
	assert.Empty(t, models)
	assert.Contains(t, fmt.Sprint(gaps), "it was created at")
	for _, command := range []string{"models", "models --at " + duringV1, "history llm", "diff llm 1 2"} {
		out, _ := plugin(s, strings.Fields(command)...)
		t.Log(out)
		assert.NotContains(t, out, v3.Digest[:19], command)
		assert.Contains(t, out, map[bool]modelVersion{true: v2, false: v1}[command == "models"].Digest[:19], command)
	}

	s.Await("the Events", func(c *assert.CollectT) {
		var events corev1.EventList
		require.NoError(c, s.Client.List(t.Context(), &events, client.MatchingFields{"involvedObject.kind": v1alpha1.KindModelServer}))
		var got []string
		for _, e := range events.Items {
			if e.Reason == "ModelServing" || e.Reason == "ModelRetired" {
				got = append(got, e.Reason+": "+e.Message)
			}
		}
		describe := func(v modelVersion) string {
			return fmt.Sprintf("%s, signed by %q, at %q", v.Digest, v.recordedSigner, v.path)
		}
		assert.ElementsMatch(c, []string{
			"ModelServing: serving " + describe(v1), "ModelServing: serving " + describe(v2), "ModelRetired: no longer serving " + describe(v1),
		}, got)
	})
	s.Await("the metric", func(c *assert.CollectT) {
		series := slices.DeleteFunc(scrape(c, s.Leader().Status.PodIP+":8080", ""), func(line string) bool {
			return !strings.HasPrefix(line, "modelkeel_server_model_info") || !strings.Contains(line, `"`+s.Namespace+`"`)
		})
		assert.Equal(c, []string{fmt.Sprintf(`modelkeel_server_model_info{digest=%q,model=%q,namespace=%q,revision="4",server="llm",signer=%q} 1 `,
			v2.Digest, v2.path, s.Namespace, v2.recordedSigner)}, series)
	})

	s.Delete(&v1alpha1.ModelServerRevision{ObjectMeta: kube.Named("llm-1")})
	models, gaps = servedAt(s, "--at", duringV1)
	assert.Equal(t, []string{v1.String()}, models, "the record outlives the revision")
	assert.Empty(t, gaps)
	require.NoError(t, s.Refresh(server))
	assert.Len(t, server.Status.Record, 2, "no rollout has unverified time")
}

func TestTheRecordNamesBothModelsAfterASwitchAndEditsUseNoEntry(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	v1, v2 := model.New(t, s.Dir+"/v1"), model.Of(t, s.Dir+"/v2", map[string]string{model.Weights: "v2\n"})
	v2.Key = v1.Key
	v2.Sign()
	link := s.Dir + strings.TrimPrefix(node.ModelPath, "/models")
	point(t, link, "v1")
	server := s.Server("llm", v1)
	server.Spec.RevisionHistoryLimit = new(int32(1))
	s.Serve(server, model.Answer)
	digestsAt := func(flags ...string) (digests []string) {
		models, gaps := servedAt(s, flags...)
		assert.Empty(t, gaps, flags)
		for _, m := range models {
			digests = append(digests, strings.Fields(m)[1])
		}
		return digests
	}
	beforeSwitch := moment(s)

	point(t, link, "v2")
	s.AwaitObject(server, func(c *assert.CollectT) { assert.Len(c, server.Status.Record, 2) })
	afterSwitch := moment(s)
	assert.Equal(t, []string{v2.Digest, v1.Digest}, digestsAt())

	old := s.Pod(server)
	for edit := range int64(6) {
		s.Edit(server, func() { node.Main(server).Env = []corev1.EnvVar{{Name: "EDIT", Value: fmt.Sprint(edit / 3)}} })
		s.Edit(server, func() { server.Spec.Service.Annotations = map[string]string{"edit": fmt.Sprint(edit)} })
		s.AwaitReady(server)
		if edit == 0 {
			stillDrains := time.Now()
			if s.Refresh(old) == nil && old.Status.ContainerStatuses[0].State.Running != nil {
				assert.Contains(t, digestsAt("--at", stillDrains.Format(time.RFC3339Nano)), v1.Digest)
			}
		}
	}
	s.AwaitDrained()
	s.AwaitGone(&v1alpha1.ModelServerRevision{ObjectMeta: kube.Named("llm-1")})
	s.AwaitObject(server, func(c *assert.CollectT) {
		require.Len(c, server.Status.Record, 2)
		assert.NotNil(c, server.Status.Record[0].Until)
	})
	assert.Contains(t, digestsAt("--at", beforeSwitch), v1.Digest)
	assert.Equal(t, []string{v1.Digest, v2.Digest}, digestsAt("--at", afterSwitch))
	assert.Equal(t, []string{v2.Digest}, digestsAt("--at", moment(s)))
	assert.Equal(t, []string{v2.Digest}, digestsAt())
}

func TestTheRecordShowsWhenARevokedPodCouldStillAnswer(t *testing.T) {
	t.Parallel()
	s := node.NewSpace(t, nil)
	m := s.NewModel()
	uncut, byDefault := s.Server("uncut", m), s.Server("default", m)
	uncut.Spec.Proxy.Enabled, uncut.Spec.ContinuousValidation.CutConnections = new(false), new(false)
	s.Create(byDefault)
	connection := s.Dial(s.Serve(uncut, model.Answer))
	s.AwaitReady(byDefault)

	m.Flip(model.Weights)
	var lastReply time.Time
	s.Await("the revoked pod's last reply", func(c *assert.CollectT) {
		asked := time.Now()
		if !assert.Error(c, connection.Get("/", io.Discard)) {
			lastReply = asked
		}
	})
	s.AwaitObject(uncut, func(c *assert.CollectT) {
		require.Len(c, uncut.Status.Record, 2)
		assert.NotNil(c, uncut.Status.Record[1].Until)
	})
	require.NotZero(t, lastReply)
	models, gaps := servedAt(s, "uncut", "--at", lastReply.Format(time.RFC3339Nano))
	assert.Contains(t, models, node.ModelPath+" unverified")
	assert.Len(t, gaps, 1)
	table, _ := plugin(s, "models", "--at", lastReply.Format(time.RFC3339Nano))
	assert.Regexp(t, "uncut .* UNVERIFIED", table)
	t.Log(table)

	s.AwaitObject(byDefault, func(c *assert.CollectT) {
		require.Len(c, byDefault.Status.Record, 1, "a pod whose connections are cut has no unverified time")
		assert.NotNil(c, byDefault.Status.Record[0].Until)
	})
}

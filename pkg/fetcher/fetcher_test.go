package fetcher

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/source"
	"github.com/modelkeel/modelkeel/pkg/fetcher/internal/cache"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

const patience = 2 * time.Minute

// With a configuration in its environment, the test program is a fetcher that listens on loopback.
func TestMain(m *testing.M) {
	var config agentapi.FetchConfig
	if json.Unmarshal([]byte(os.Getenv(agentapi.EnvConfig)), &config) != nil {
		os.Exit(m.Run())
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err == nil {
		_, err = serve(context.Background(), listener, config, "pod", slog.New(slog.DiscardHandler))
	}
	if err != nil {
		os.Exit(1)
	}
}

// rig is a model on a Hub, and a cache. A job sets variables, so its tests do not run in parallel.
type rig struct {
	*testing.T
	hub   *source.HuggingFace
	model *model.Model
	agentapi.Fetch
	recheck string
	// proposal is that of the last attempt.
	proposal string
}

func newRig(t *testing.T, size int) *rig {
	t.Helper()
	r := &rig{T: t, hub: source.NewHuggingFace(t, "127.0.0.1"), recheck: t.TempDir() + "/after"}
	r.Fetch = agentapi.Fetch{URI: "hf://" + source.HFRepository, Insecure: true, SecretDir: t.TempDir(), Volume: t.TempDir(), SignatureName: "a.sig", Shared: true}
	for key, value := range r.hub.Env() {
		r.write(r.SecretDir+"/"+key, value+"\r\n")
	}
	r.publish(size)
	return r
}

func (r *rig) write(path, content string) {
	require.NoError(r, os.WriteFile(path, []byte(content), 0o644))
}

// publish makes a new version of the model the one to fetch.
func (r *rig) publish(size int) {
	weights := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(weights)
	r.model = model.Of(r, r.TempDir(), map[string]string{model.Weights: string(weights)})
	r.hub.Publish("main", r.model.Dir)
	r.Model = agentapi.Model{Path: "/models/llm", Signature: "model.sig", Digest: r.model.Digest, Signer: agentapi.Signer{PublicKey: r.model.Key.Public}}
	r.Version = agentapi.Version("team/" + strings.TrimPrefix(r.model.Digest, "sha256:"))
}

func (r *rig) config() agentapi.FetchConfig {
	return agentapi.FetchConfig{Models: []agentapi.Fetch{r.Fetch}, RecheckFile: r.recheck}
}

func (r *rig) job() job {
	return job{Fetch: r.Fetch, config: r.config(), status: newStatus("pod", slog.New(slog.DiscardHandler)), storage: readEphemeralStorage(), patience: cache.Patience}
}

// attempt returns "" or the failure, as "fault: message".
func (r *rig) attempt() string {
	j := r.job()
	var err error
	if r.proposal, err = j.run(r.Context()); err != nil {
		failure := j.explain(err)
		return fmt.Sprint(failure.Fault, ": ", failure.Message)
	}
	return ""
}

func (r *rig) path(name string) string { return filepath.Join(r.Volume, name) }

// verify does what the agent would.
func (r *rig) verify() error {
	pin, stored := r.Model.LoadPin()
	if !stored {
		pin = agentapi.ParseProposals(r.proposal)[filepath.Base(r.Model.PinFile)]
	}
	trust, err := r.Model.PinnedTo(pin).LoadTrust("")
	require.NoError(r, err)
	_, err = oms.Verify(r.Context(), r.path(r.Version.Model()), trust, oms.Options{Signature: r.path(r.Version.Meta() + "/" + r.SignatureName)})
	return err
}

func (r *rig) mustFetch() {
	r.Helper()
	require.Empty(r, r.attempt())
	require.NoError(r, r.verify())
}

func TestAWarmCacheNeedsNoRequestUntilTheSignerChanges(t *testing.T) {
	r := newRig(t, 5000)
	r.mustFetch()
	assert.NotEqual(t, source.HFToken, os.Getenv("HF_TOKEN"), "the next model's source must not see it")
	before := r.hub.Requests.Load()
	r.mustFetch()
	assert.Equal(t, before, r.hub.Requests.Load())

	r.model.Key = model.NewKey(t)
	r.Model.PublicKey = r.model.Key.Public
	assert.Regexp(t, "^signature: .*was not made with the trusted key", r.attempt())
	r.model.Sign()
	r.mustFetch()
	assert.Less(t, r.hub.Sent.Load(), int64(2*5000), "the weights are not fetched again")
}

func TestEachFailureHasItsKind(t *testing.T) {
	for want, change := range map[string]func(r *rig){
		"^fetch: fetching hf://example/llm: .*gated":        func(r *rig) { r.hub.Gated.Store(true) },
		"^signature: .*no signature.*source.signatureFrom":  func(r *rig) { r.model.Remove("model.sig") },
		`^signature: .*"release" is not trusted`:            func(r *rig) { r.Model.SignerName = "release" },
		"^tampered: .*not the pinned":                       func(r *rig) { r.Model.Digest = "sha256:" + strings.Repeat("0", 64) },
		`^tampered: .*"/models/llm/weights.bin" differs`:    func(r *rig) { r.model.Flip(model.Weights) },
		"^fetch: .*has 4.9 KiB, and the cache's maxSize is": func(r *rig) { r.MaxBytes = 4999 },
	} {
		r := newRig(t, 5000)
		change(r)
		assert.Regexp(t, want, r.attempt())
		assert.NoFileExists(t, r.path(r.Version.Model()+"/"+model.Weights))
	}
}

func TestASignatureFromAConfigMapTakesThePlaceOfTheSources(t *testing.T) {
	r := newRig(t, 5000)
	r.SignatureFile = t.TempDir() + "/model.sig"
	require.NoError(t, os.Rename(r.model.Path("model.sig"), r.SignatureFile))
	r.mustFetch()
}

func TestAChangeThatMovesNoCtimeIsRepairedOnceTheControllerAsks(t *testing.T) {
	r := newRig(t, 5000)
	r.mustFetch()
	// As after a fault of the disk: the file is bad, and has the stamp that the record has.
	weights, record := r.path(r.Version.Model()+"/"+model.Weights), r.path(r.Version.Meta()+"/record.json")
	good := model.ChangeTime(t, weights)
	model.Flip(t, weights)
	r.write(record, strings.Replace(model.Read(t, record), good, model.ChangeTime(t, weights), 1))
	require.Empty(t, r.attempt())
	require.ErrorIs(t, r.verify(), oms.ErrTampered)

	r.write(r.recheck, time.Now().Format(time.RFC3339Nano))
	r.mustFetch()
}

func TestTheOldestVersionThatIsNotInUseMakesRoom(t *testing.T) {
	r := newRig(t, 5000)
	r.MaxBytes = 16000
	var versions []agentapi.Version
	for i := range 3 {
		r.publish(5000 + i)
		r.mustFetch()
		versions = append(versions, r.Version)
	}
	kept := func() (kept []bool) {
		for _, version := range versions {
			_, err := os.Stat(r.path(version.Model()))
			kept = append(kept, err == nil)
		}
		return kept
	}
	r.publish(5003)
	assert.Regexp(t, "^fetch: .*within the last hour", r.attempt())
	assert.Equal(t, []bool{true, true, true}, kept())

	for i, version := range versions {
		then := time.Now().Add(time.Duration(i-5) * time.Hour)
		require.NoError(t, os.Chtimes(r.path(version.Meta()+"/fetch.lock"), then, then))
	}
	agent, err := os.Open(r.path(versions[0].Meta() + "/" + agentapi.InUseLock))
	require.NoError(t, err)
	defer agent.Close()
	require.NoError(t, syscall.Flock(int(agent.Fd()), syscall.LOCK_SH))
	r.mustFetch()
	assert.Equal(t, []bool{true, false, true}, kept())

	require.NoError(t, agent.Close())
	r.publish(5004)
	r.mustFetch()
	assert.Equal(t, []bool{true, false, false}, kept(), "the first was in use a moment ago")
}

func TestAVersionInUseIsNeitherDroppedForAModelThatCannotFitNorGivenOtherNames(t *testing.T) {
	r := newRig(t, 5000)
	r.mustFetch()
	first := r.Fetch
	then := time.Now().Add(-5 * time.Hour)
	require.NoError(t, os.Chtimes(r.path(first.Version.Meta()+"/fetch.lock"), then, then))
	renamed := r.model
	r.publish(5001)
	require.NoError(t, os.Truncate(r.model.Path(model.Weights), 15<<40))
	assert.Regexp(t, "^fetch: .*needs 15 TiB", r.attempt())
	assert.DirExists(t, r.path(first.Version.Model()))

	require.NoError(t, os.Rename(renamed.Path(model.Weights), renamed.Path("other.bin")))
	renamed.Sign()
	r.hub.Publish("main", renamed.Dir)
	r.Fetch = first
	r.SignatureName = "b.sig"
	release, err := cache.Hold(r.Volume, r.Version)
	require.NoError(t, err)
	assert.Regexp(t, "^fetch: .*same digest under other file names", r.attempt())
	assert.FileExists(t, r.path(first.Version.Model()+"/"+model.Weights))
	release()
	r.mustFetch()
}

func TestOfTenPodsOneDownloadsAndAnotherTakesOverWhenItIsKilled(t *testing.T) {
	const size = 64 << 20
	r := newRig(t, size)
	config, err := json.Marshal(r.config())
	require.NoError(t, err)
	start := func() *exec.Cmd {
		pod := exec.CommandContext(t.Context(), os.Args[0])
		pod.Env = []string{agentapi.EnvConfig + "=" + string(config), "AWS_EC2_METADATA_DISABLED=true"}
		require.NoError(t, pod.Start())
		return pod
	}
	// Until the kill, each of the four ranges stops at its half.
	killed := make(chan struct{})
	r.hub.Intercept(func(w http.ResponseWriter, request *http.Request, serve http.HandlerFunc) {
		select {
		case <-killed:
			serve(w, request)
		default:
			serve(&pausing{ResponseWriter: w, left: size / 8, resume: request.Context().Done()}, request)
		}
	})
	first := start()
	require.Eventually(t, func() bool { return r.hub.Sent.Load() >= size/2 }, patience, 10*time.Millisecond)
	var others []*exec.Cmd
	for range 9 {
		others = append(others, start())
	}
	require.Eventually(t, func() bool { // The counts at the end of the partial file.
		partials, _ := filepath.Glob(r.path(r.Version.Staging() + "/*"))
		return len(partials) == 1 && strings.HasSuffix(model.Read(t, partials[0]), strings.Repeat("\x00\x00\x80\x00\x00\x00\x00\x00", 4))
	}, patience, 100*time.Millisecond)
	close(killed)
	require.NoError(t, first.Process.Kill())
	require.Error(t, first.Wait())
	for _, pod := range others {
		require.NoError(t, pod.Wait())
	}
	require.NoError(t, r.verify())
	assert.InEpsilon(t, size, r.hub.Sent.Load(), 0.01)
}

// pausing sends so many bytes, and then fails once resume is closed.
type pausing struct {
	http.ResponseWriter
	left   int
	resume <-chan struct{}
}

func (p *pausing) Write(data []byte) (int, error) {
	p.left -= len(data)
	if p.left < 0 {
		p.ResponseWriter.(http.Flusher).Flush()
		<-p.resume
		return 0, io.ErrClosedPipe
	}
	return p.ResponseWriter.Write(data)
}

func TestAFailureIsShownUntilAnAttemptGetsFurtherAndFiguresOnlyWhenPublished(t *testing.T) {
	s := newStatus("pod", slog.New(slog.DiscardHandler))
	s.begin("/m")
	s.count(100, 1000)
	s.count(600, 1000)
	assert.Equal(t, agentapi.Verdict{PodUID: "pod", Fetch: agentapi.FetchStatus{Path: "/m"}}, s.verdict())
	s.publish()
	got := s.verdict().Fetch
	assert.Equal(t, agentapi.FetchStatus{Path: "/m", DoneBytes: 600, TotalBytes: 1000, BytesPerSecond: 50, ProgressTime: got.ProgressTime}, got)
	assert.NotZero(t, got.ProgressTime)

	s.fail(agentapi.ModelVerdict{Fault: agentapi.FaultFetch})
	s.count(600, 1000)
	assert.Len(t, s.verdict().Models, 1)
	s.count(601, 1000)
	assert.Empty(t, s.verdict().Models)

	s.fail(agentapi.ModelVerdict{Fault: agentapi.FaultTampered})
	s.count(0, 1000)
	s.count(1000, 1000)
	assert.Len(t, s.verdict().Models, 1, "a bad file is still bad while it is downloaded once more")
}

func (r *rig) root() *os.Root {
	root, err := os.OpenRoot(r.Volume)
	require.NoError(r, err)
	r.Cleanup(func() { _ = root.Close() })
	return root
}

//go:build e2e

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
	"github.com/modelkeel/modelkeel/internal/test/source"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

const (
	fetchedBytes = 4 << 30
	hfURI        = "hf://" + source.HFRepository
)

// BenchmarkFetch times the way from a store to verified files, for 4 GiB as one file and as eight, and then a pod's start from a warm cache.
func BenchmarkFetch(b *testing.B) {
	for files, s3Target := range map[int]float64{1: 0.9, 8: 0.95} {
		b.Run(fmt.Sprint(files, "-files"), func(b *testing.B) {
			s := node.NewSpace(b, nil)
			awaitEarlierBenchmarks(s)
			m := s.NewModel()
			addWeights(s, m, files, fetchedBytes/int64(files))
			m.Sign()
			require.NoError(b, os.WriteFile(s.Dir+"/key.pub", []byte(m.Key.Public), 0o644))
			b.ReportMetric(0, "ns/op")
			s3Ratio, hfRatio, warmExtra := fromS3(s, m), fromHuggingFace(s, m), fromWarmCache(s, m)
			assert.LessOrEqual(b, s3Ratio, s3Target, "from S3")
			assert.LessOrEqual(b, hfRatio, 0.5, "from Hugging Face")
			assert.LessOrEqual(b, warmExtra, 3.0, "from a warm cache")
		})
	}
}

func command(s *node.Space, env map[string]string, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), program, args...)
	cmd.Env = []string{"HOME=" + s.Dir, "AWS_EC2_METADATA_DISABLED=true", "AWS_REGION=us-east-1"}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// downloadDir is where each contender puts the model.
func downloadDir(s *node.Space) string { return s.Dir + "/download" }

// timeDownload returns the seconds that a download takes, and then, for a peer, those of openssl on all cores.
func timeDownload(s *node.Space, download *exec.Cmd, thenOpenSSL bool) float64 {
	s.Helper()
	syscall.Sync() // So that no contender pays for the writes of the one before.
	defer os.RemoveAll(downloadDir(s))
	seconds := timed(s, download)
	paths, err := filepath.Glob(downloadDir(s) + "/part-*.bin")
	require.NoError(s, err)
	require.NotEmpty(s, paths)
	if thenOpenSSL {
		seconds += timed(s, opensslOn(s, runtime.NumCPU(), paths)...)
	}
	return seconds
}

func timePull(s *node.Space, uri string, env map[string]string) float64 {
	s.Helper()
	return timeDownload(s, command(s, env, *plugin, "pull", uri, downloadDir(s), "--insecure", "--public-key", s.Dir+"/key.pub"), false)
}

func fromS3(s *node.Space, m *model.Model) (ratio float64) {
	store := source.NewS3(s, "127.0.0.1")
	uri, env := store.Upload("llm", m.Dir), store.Env()
	var ours, s5cmd, rclone []float64
	for range 5 {
		ours = append(ours, timePull(s, uri, env))
		s5cmd = append(s5cmd, timeDownload(s, command(s, env, source.Program(s, "s5cmd", "s5cmd"), "--endpoint-url", store.URL, "cp", uri+"/*", downloadDir(s)+"/"), true))
		// openssl does the checking, so rclone is spared its own.
		rclone = append(rclone, timeDownload(s, command(s, env, source.Program(s, "rclone", "rclone"), "copy", "--quiet", "--ignore-checksum",
			"--s3-provider=SeaweedFS", "--s3-env-auth", "--s3-endpoint="+store.URL, ":s3:"+source.Bucket+"/llm", downloadDir(s)), true))
	}
	ratio = median(ours) / min(median(s5cmd), median(rclone))
	s.Logf("from S3: %.1f s, against %.1f s for s5cmd and %.1f s for rclone, each with openssl (%.2f times the faster)", median(ours), median(s5cmd), median(rclone), ratio)
	return ratio
}

func fromHuggingFace(s *node.Space, m *model.Model) (ratio float64) {
	hf := source.NewHuggingFace(s, "127.0.0.1")
	hf.Publish("main", m.Dir)
	hf.Rate.Store(25 << 20)
	ours, theirs := timePull(s, hfURI, hf.Env()), timeDownload(s, hf.HFDownload(s, "main", downloadDir(s)), true)
	s.Logf("from Hugging Face: %.1f s, against %.1f s for hf with openssl (%.2f times)", ours, theirs, ours/theirs)
	return ours / theirs
}

func fromWarmCache(s *node.Space, m *model.Model) (extraSeconds float64) {
	hf, cached, plain := s.NewHuggingFace(m), s.Server("cached", m), s.Server("plain", m)
	s.FetchFrom(cached, hfURI, hf.Env())
	s.UseCache(cached, m)
	start := func(server *v1alpha1.ModelServer) float64 {
		began := time.Now()
		s.Scale(server, 1)
		s.AwaitReady(server)
		took := time.Since(began)
		s.Scale(server, 0)
		s.AwaitCondition(server, v1alpha1.ConditionReady, "True", v1alpha1.ReasonScaledToZero)
		s.AwaitDrained()
		return took.Seconds()
	}
	for _, server := range []*v1alpha1.ModelServer{cached, plain} {
		server.Spec.Replicas, server.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int32(0)), new(int64(1))
		s.Create(server)
	}
	cold := start(cached)
	requests := hf.Requests.Load()
	var warm, hostPath []float64
	for range 3 {
		warm, hostPath = append(warm, start(cached)), append(hostPath, start(plain))
	}
	assert.Equal(s, requests, hf.Requests.Load(), "requests from a warm cache")
	s.Logf("a pod's start: %.1f s from a warm cache, against %.1f s from a hostPath; %.1f s from an empty cache", median(warm), median(hostPath), cold)
	return median(warm) - median(hostPath)
}

// BenchmarkFetcherMemory has a pod fetch one file under the smallest default limit, which counts the page cache too.
func BenchmarkFetcherMemory(b *testing.B) {
	for _, gib := range []int64{2, 20} {
		b.Run(fmt.Sprint(gib, "-GiB"), func(b *testing.B) {
			s := node.NewSpace(b, nil)
			m := s.NewModel()
			m.Write("large.bin", "")
			require.NoError(b, os.Truncate(m.Path("large.bin"), gib<<30))
			m.Sign()
			server := s.Server("llm", m)
			s.FetchFrom(server, hfURI, s.NewHuggingFace(m).Env())
			server.Spec.Agent.Resources = *kube.Parse[corev1.ResourceRequirements](b, "limits: {memory: 128Mi}")
			s.Create(server)
			pod := s.Pod(server)
			s.AwaitObject(pod, func(c *assert.CollectT) {
				require.NotEmpty(c, pod.Status.InitContainerStatuses)
				assert.NotNil(c, pod.Status.InitContainerStatuses[0].State.Running)
			})
			pid, began := s.AgentPID(pod), time.Now() // The fetcher has the same variable, and runs first.
			peak := peakAtExit(pid, 20*time.Millisecond)
			b.Logf("the fetcher's peak on %d GiB is %.0f MiB, in %.0f s", gib, peak, time.Since(began).Seconds())
			b.ReportMetric(0, "ns/op")
			s.AwaitObject(pod, func(c *assert.CollectT) { assert.Nil(c, pod.Status.InitContainerStatuses[0].State.Running) })
			fetcher := pod.Status.InitContainerStatuses[0]
			assert.True(b, fetcher.Ready && fetcher.RestartCount == 0, "the fetcher ended well: %+v", fetcher)
			assert.True(b, 0 < peak && peak <= 128)
		})
	}
}

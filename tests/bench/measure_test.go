//go:build e2e

package bench

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/node"
)

var plugin = flag.String("plugin", "", "the path of kubectl-modelkeel")

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

// awaitEarlierBenchmarks waits until their namespaces are gone, since deleting one takes processor time and counts as writes.
// Kubernetes may leave a namespace alone for half of its pods' grace period, which is minutes with a proxy.
func awaitEarlierBenchmarks(s *node.Space) {
	s.Helper()
	require.EventuallyWithT(s, func(c *assert.CollectT) {
		var namespaces corev1.NamespaceList
		require.NoError(c, s.Cluster.List(s.Context(), &namespaces))
		for _, namespace := range namespaces.Items {
			assert.Nil(c, namespace.DeletionTimestamp, namespace.Name)
		}
	}, 15*time.Minute, time.Second)
}

// addWeights adds files of random bytes to the model, and returns their paths.
func addWeights(s *node.Space, m *model.Model, files int, size int64) (paths []string) {
	s.Helper()
	for i := range files {
		f, err := os.Create(m.Path(fmt.Sprintf("part-%d.bin", i)))
		require.NoError(s, err)
		_, err = io.CopyN(f, rand.NewChaCha8([32]byte{byte(i)}), size)
		require.NoError(s, err)
		require.NoError(s, f.Sync()) // Or it would be written back during the measurement.
		require.NoError(s, f.Close())
		paths = append(paths, f.Name())
	}
	return paths
}

func verifyCommand(s *node.Space, m *model.Model) *exec.Cmd {
	s.Helper()
	require.NoError(s, os.WriteFile(s.Dir+"/key.pub", []byte(m.Key.Public), 0o644))
	return exec.CommandContext(s.Context(), *plugin, "verify", m.Dir, "--public-key", s.Dir+"/key.pub")
}

// opensslOn returns the commands that hash the files on so many cores.
func opensslOn(s *node.Space, cores int, paths []string) (commands []*exec.Cmd) {
	for share := range slices.Chunk(paths, max(1, len(paths)/cores)) {
		commands = append(commands, exec.CommandContext(s.Context(), "openssl", append([]string{"dgst", "-sha256"}, share...)...))
	}
	return commands
}

// timed runs programs side by side, and returns the seconds until the last has ended.
func timed(s *node.Space, programs ...*exec.Cmd) float64 {
	s.Helper()
	start := time.Now()
	for _, program := range programs {
		program.Stderr = os.Stderr
		require.NoError(s, program.Start())
	}
	for _, program := range programs {
		require.NoError(s, program.Wait())
	}
	return time.Since(start).Seconds()
}

// peakOf runs a program and returns its peak resident memory in MiB. The figure
// that comes with its exit status would include the process that started it.
func peakOf(s *node.Space, program *exec.Cmd) float64 {
	s.Helper()
	require.NoError(s, program.Start())
	peak := peakAtExit(program.Process.Pid, 2*time.Millisecond)
	require.NoError(s, program.Wait())
	return peak
}

// peakAtExit reads a process's peak at every period until it ends, and returns the last reading.
func peakAtExit(pid int, period time.Duration) (peak float64) {
	for range time.Tick(period) {
		now, running := peakMiB(pid)
		if !running {
			break
		}
		peak = now
	}
	return peak
}

// peakSoFar is for a process that must still run.
func peakSoFar(s *node.Space, pid int) float64 {
	s.Helper()
	peak, running := peakMiB(pid)
	require.True(s, running)
	return peak
}

func peakMiB(pid int) (peak float64, running bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	kib, running := numberAfter(string(status), "VmHWM:")
	return kib / 1024, running
}

func agentMetric(t require.TestingT, podIP, name string) float64 {
	page, err := node.Get("http://" + podIP + ":9913/metrics")
	require.NoError(t, err)
	value, found := numberAfter(page, `(?m)^`+name+`\S*`)
	require.True(t, found, name)
	return value
}

func numberAfter(text, pattern string) (number float64, found bool) {
	match := regexp.MustCompile(pattern + `\s+(\S+)`).FindStringSubmatch(text)
	if match == nil {
		return 0, false
	}
	number, err := strconv.ParseFloat(match[1], 64)
	return number, err == nil
}

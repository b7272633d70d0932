package monitor

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
	"github.com/modelkeel/modelkeel/pkg/oms"
)

func TestAScanFindsWhatInotifyMissesAndRehashesOnlyThat(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.start()
		r.expectReady(0)
		r.Flip(model.Weights)
		r.expectFault(scanPeriod, false, agentapi.FaultTampered, model.Weights)
		r.Flip(model.Weights)
		r.expectReady(soon)
		assert.Equal(t, map[string]int{model.Weights: 3, "config.json": 1, "tokenizer/vocab.txt": 1}, r.reads)
	})
}

func TestWithoutWatchOnlyTheFullCheckLooks(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.config.Watch = false
		r.start()
		r.Write("extra", "")
		r.expectReady(interval - time.Second)
		r.expectFault(time.Second, false, agentapi.FaultTampered, "extra")
		r.Remove("extra")
		r.expectFault(interval-time.Second, false, agentapi.FaultTampered, "extra")
		r.expectReady(soon)
	})
}

func TestALastingFailureCountsOncePerInterval(t *testing.T) {
	for _, watch := range []bool{true, false} {
		withRig(t, func(_ *testing.T, r *rig) {
			r.config.Watch, r.config.FailureThreshold = watch, 3
			r.start()
			r.Flip(model.Weights)
			first := map[bool]time.Duration{true: scanPeriod, false: interval}[watch]
			r.expectFault(first, true, agentapi.FaultTampered, model.Weights)
			r.expectFault(2*interval-time.Second, true, agentapi.FaultTampered, model.Weights)
			r.expectFault(2*soon, false, agentapi.FaultTampered, model.Weights)
		})
	}
}

func TestWhenDisabledCheckingEndsWithTheStart(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.config.Continuous, r.config.Watch = false, false
		r.Flip(model.Weights)
		r.start()
		r.expectFault(0, false, agentapi.FaultTampered, model.Weights)
		r.Flip(model.Weights)
		r.expectReady(soon)
		r.Flip(model.Weights)
		r.expectReady(10 * interval)
	})
}

func TestTheFullCheckFindsAWriteThroughAMapping(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		f, err := os.OpenFile(r.Path(model.Weights), os.O_RDWR, 0)
		require.NoError(t, err)
		defer f.Close()
		mapped, err := syscall.Mmap(int(f.Fd()), 0, 1, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
		require.NoError(t, err)
		defer func() { require.NoError(t, syscall.Munmap(mapped)) }()
		mapped[0] ^= 1 // Only a page's first write moves the file's times.
		mapped[0] ^= 1
		r.start()
		mapped[0] ^= 1
		r.expectFault(interval, false, agentapi.FaultTampered, model.Weights)
		mapped[0] ^= 1
		r.expectReady(interval + soon)
	})
}

func TestFullChecksReadOneFileAtATimeAndRestForTheInterval(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var running, most atomic.Int32
		r.beforeRead(func(_ string, progress func(int64)) {
			now := running.Add(1)
			defer running.Add(-1)
			r.mu.Lock()
			most.Store(max(most.Load(), now))
			r.mu.Unlock()
			slowly(r.Context(), 100*time.Second, progress)
		})
		r.start()
		assert.False(t, r.after(99*time.Second).Ready)
		r.expectReady(time.Second)
		assert.EqualValues(t, 3, most.Swap(0), "the first check is parallel")

		r.expectReady(interval + 300*time.Second + interval - time.Second)
		assert.Equal(t, map[string]int{model.Weights: 2, "config.json": 2, "tokenizer/vocab.txt": 2}, r.reads)
		assert.EqualValues(t, 1, most.Load())
	})
}

func TestWithoutAnIntervalThePauseFollowsTheLastCheck(t *testing.T) {
	for check, pause := range map[time.Duration]time.Duration{time.Second: 5 * time.Minute, time.Minute: 20 * time.Minute} {
		withRig(t, func(t *testing.T, r *rig) {
			r.config.Interval, r.config.Watch = 0, false
			r.slowDown(check)
			r.start()
			r.expectReady(check + pause - time.Second)
			assert.Equal(t, 1, r.reads[model.Weights])
			r.after(3*check + time.Second)
			assert.Equal(t, 2, r.reads[model.Weights])
		})
	}
}

func TestWithoutAnIntervalAFailureCountsOnceInFiveMinutes(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.config.Interval, r.config.FailureThreshold = 0, 2
		r.start()
		r.Flip(model.Weights)
		r.expectFault(5*time.Minute, true, agentapi.FaultTampered, model.Weights)
		r.expectFault(soon, false, agentapi.FaultTampered, model.Weights)
	})
}

func TestShardsShareTheCoresInTheFirstCheckOnly(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Remove("config.json")
		r.Remove("tokenizer")
		r.Write(model.Weights, "12345678")
		r.Write("empty", "")
		r.Options.ShardSize = 1
		r.Sign()
		r.beforeRead(func(name string, progress func(int64)) {
			if name == model.Weights {
				slowly(r.Context(), 10*time.Second, progress)
			}
		})
		r.start()
		r.expectReady(20 * time.Second)
		r.after(interval + 45*time.Second)
		assert.Equal(t, 8+5, r.reads[model.Weights])

		r.Write("empty", "no longer")
		r.expectFault(soon, false, agentapi.FaultTampered, `empty" is not in the signature`)
	})
}

func TestARunningFullCheckDoesNotDelayAVerdict(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.start()
		var busy atomic.Pointer[string]
		r.beforeRead(func(name string, progress func(int64)) {
			if busy.CompareAndSwap(nil, &name) {
				slowly(r.Context(), time.Hour, progress)
			}
		})
		r.expectReady(interval + soon)
		r.Flip(*busy.Load())
		r.expectFault(scanPeriod, false, agentapi.FaultTampered, *busy.Load())
	})
}

func TestSteadyWritesDoNotDelayAVerdict(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.start()
		var writes atomic.Int32
		r.beforeRead(func(name string, _ func(int64)) {
			<-time.After(100 * time.Millisecond)
			if n := writes.Add(1); n < 50 {
				assert.NoError(t, os.WriteFile(r.Path(name), fmt.Append(nil, n), 0o644))
			}
		})
		r.Flip(model.Weights)
		r.expectFault(scanPeriod+100*time.Millisecond, false, agentapi.FaultTampered, model.Weights)
		r.expectFault(10*time.Second, false, agentapi.FaultTampered, model.Weights)
	})
}

func TestAHungReadIsAFailureThatHealsAndKeepsThePod(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.config.Replace = true
		r.start()
		storage := make(chan struct{})
		r.beforeRead(func(string, func(int64)) { <-storage })
		r.expectReady(interval + stallTime - time.Second)
		r.expectFault(2*time.Second, false, agentapi.FaultUnreadable, "less than 1 MiB in 30s; if this lasts although the storage is well, delete the pod")
		close(storage)
		r.expectReady(soon)
	})
}

func TestAFileAddedDuringTheFirstCheckHoldsTheStart(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.config.Watch = false
		r.beforeRead(func(string, func(int64)) { assert.NoError(t, os.WriteFile(r.Path("late"), nil, 0o644)) })
		r.start()
		r.expectFault(0, false, agentapi.FaultTampered, "late")
	})
}

func TestASingleFileIsWatchedToo(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Remove("model.sig")
		_, err := oms.Sign(r.Context(), r.Path(model.Weights), r.Key.Private, oms.SignOptions{})
		require.NoError(t, err)
		r.config.Models[0].Path = r.Path(model.Weights)
		r.start()
		r.expectReady(0)
		r.Flip(model.Weights)
		r.expectFault(scanPeriod, false, agentapi.FaultTampered, model.Weights)
	})
}

func TestSwitchingTheModelsLink(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.config.Replace = true
		require.NoError(t, os.Rename(r.Dir, r.Dir+"-1"))
		second := model.Of(t, r.Dir+"-2", map[string]string{model.Weights: "newer"})
		second.Key = r.Key
		second.Sign()
		r.point(r.Dir, "llm-1")
		r.start()
		r.expectReady(0)

		r.point(r.Dir, "llm-2")
		r.expectReady(soon)
		assert.Equal(t, second.Digest, r.after(0).Models[0].Digest, "any model of the signer passes")

		unsigned := model.Of(t, r.Dir+"-3", map[string]string{model.Weights: "anything"})
		unsigned.Remove("model.sig")
		r.point(r.Dir, "llm-3")
		r.expectFault(soon, false, agentapi.FaultSignature, "is missing")
		r.point(r.Dir, "/mnt/download-host/llm")
		r.expectFault(soon, false, agentapi.FaultNotFound, "/mnt/download-host/llm")
		r.point(r.Dir, "llm-1")
		r.expectReplacement(soon)
	})
}

func TestTheNeedForReplacementOutlivesTheAgent(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.config.Replace = true
		r.start()
		r.Flip(model.Weights)
		r.after(soon)
		r.Flip(model.Weights)
		r.start()
		r.expectReplacement(soon)
	})
}

func TestAChangeWhileTheAgentIsDownGetsThePodReplaced(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.config.Replace = true
		r.start()
		require.NoError(t, os.Chmod(r.Path(model.Weights), 0o640))
		r.after(soon)
		r.start()
		r.expectReady(0)

		r.stop()
		r.Flip(model.Weights)
		r.Flip(model.Weights)
		r.start()
		r.expectReplacement(0)
	})
}

func TestALinkMayNotLeadWhereTheServerSeesOtherBytes(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		blobs := filepath.Join(filepath.Dir(r.Dir), "blobs")
		require.NoError(t, os.Mkdir(blobs, 0o755))
		require.NoError(t, os.Rename(r.Path(model.Weights), blobs+"/1"))
		require.NoError(t, os.Symlink("../blobs/1", r.Path(model.Weights)))
		r.config.Models[0].AllowSymlinks = true
		r.start()
		r.expectReady(0)

		r.config.Mounts = append(r.config.Mounts, agentapi.Mount{Path: blobs, Hidden: true})
		r.start()
		r.expectFault(0, false, agentapi.FaultTampered, "leads out of the model's volumes")
	})
}

func TestAFullCheckOfManySmallFilesReadsEachThoughOneFailsOnTheWay(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const files, victim = 300, "part-150"
		for i := range files {
			r.Write(fmt.Sprint("part-", i), "small")
		}
		r.Sign()
		r.config.Watch = false
		r.start()
		var once sync.Once
		r.beforeRead(func(name string, _ func(int64)) {
			if name == victim {
				once.Do(func() { r.Flip(victim) })
			}
		})
		assert.Contains(t, r.after(interval).Models[0].Message, victim)
		for i := range files {
			assert.GreaterOrEqual(t, r.reads[fmt.Sprint("part-", i)], 2, i)
		}
	})
}

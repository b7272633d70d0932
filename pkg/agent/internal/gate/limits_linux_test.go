package gate_test

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/pkg/agent/internal/gate"
)

// queuedBytes returns what the kernel keeps in both queues of the gate's socket that peer is connected to.
func queuedBytes(t *testing.T, table []byte, peer net.Conn) (total int64) {
	t.Helper()
	row := fmt.Sprintf(`:%04X \w+:%04X 01 (\w+):(\w+)`, peer.RemoteAddr().(*net.TCPAddr).Port, peer.LocalAddr().(*net.TCPAddr).Port)
	match := regexp.MustCompile(row).FindSubmatch(table)
	require.NotNil(t, match)
	for _, queue := range match[1:] {
		size, err := strconv.ParseInt(string(queue), 16, 64)
		require.NoError(t, err)
		total += size
	}
	return total
}

func TestAFullGateWhosePeersReadNothingStaysWithinItsBudget(t *testing.T) {
	r := newRig(t)
	var peers []net.Conn
	for range limit {
		client, server := r.connect()
		peers = append(peers, client, server)
	}
	var writing sync.WaitGroup
	data := make([]byte, 1<<20)
	for _, peer := range peers {
		writing.Go(func() {
			assert.NoError(t, peer.(*net.TCPConn).SetWriteBuffer(16<<10))
			// Writes until a megabyte no longer gets through.
			for err := error(nil); err == nil; _, err = peer.Write(data) {
				assert.NoError(t, peer.SetWriteDeadline(time.Now().Add(time.Second)))
			}
		})
	}
	writing.Wait()

	table, err := os.ReadFile("/proc/net/tcp")
	require.NoError(t, err)
	var queued int64
	for _, peer := range peers {
		queued += queuedBytes(t, table, peer)
	}
	const socketsAndGoroutines = 32 << 10
	assert.Positive(t, queued)
	assert.LessOrEqual(t, queued/limit, int64(gate.BytesPerConnection-socketsAndGoroutines))
}

//go:build e2e

package bench

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/modelkeel/modelkeel/internal/test/repo"
)

// haproxyModes has the lines that choose the algorithm of each way through HAProxy.
var haproxyModes = map[string]string{
	wayLeastConn: "balance leastconn",
	wayHash:      "balance hdr(" + keyHeader + ")\n  hash-type consistent\n  hash-balance-factor 125",
}

// A server has as many points on the hash ring as its weight allows, so the highest weight spreads the keys most evenly.
const haproxyConfig = `global
  maxconn 1024
  stats socket fd@4 level admin
defaults
  mode http
  option http-no-delay
  timeout connect 5s
  timeout client 1m
  timeout server 1m
listen engines
  bind fd@3
  http-reuse always
  %s
  server-template pod %d 127.0.0.1:1 weight 256
`

// haproxy is a running HAProxy on loopback.
type haproxy struct {
	url, admin string
	servers    int
	stop       func()
}

// startHAProxy runs HAProxy with room for so many servers, and with none yet.
func startHAProxy(tb testing.TB, mode string, room int) *haproxy {
	tb.Helper()
	tools, err := repo.Tool("haproxy")
	require.NoError(tb, err)
	config := tb.TempDir() + "/haproxy.cfg"
	require.NoError(tb, os.WriteFile(config, fmt.Appendf(nil, haproxyConfig, mode, room), 0o644))
	program := exec.CommandContext(tb.Context(), tools+"/haproxy", "-db", "-q", "-f", config)
	program.Stderr = os.Stderr
	// HAProxy inherits its sockets, so their ports are free and can be dialled at once.
	var addresses [2]string
	for i := range addresses {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		require.NoError(tb, err)
		addresses[i] = listener.Addr().String()
		socket, err := listener.File()
		require.NoError(tb, err)
		defer socket.Close()
		require.NoError(tb, listener.Close())
		program.ExtraFiles = append(program.ExtraFiles, socket)
	}
	require.NoError(tb, program.Start())
	h := &haproxy{url: "http://" + addresses[0], admin: addresses[1], stop: func() {
		_ = program.Process.Kill()
		_ = program.Wait()
	}}
	// HAProxy 2.6 shares out the bounded load among the servers that its configuration enables.
	// With "disabled" there, it would round each share down, and send all that is left to one server.
	for i := range room {
		require.Empty(tb, h.command(tb, fmt.Sprintf("set server engines/pod%d state maint", i+1)))
	}
	return h
}

// add puts a server into use.
func (h *haproxy) add(tb testing.TB, ip string, port int) {
	tb.Helper()
	h.servers++
	require.Contains(tb, h.command(tb, fmt.Sprintf("set server engines/pod%d addr %s port %d", h.servers, ip, port)), "changed from")
	require.Empty(tb, h.command(tb, fmt.Sprintf("set server engines/pod%d state ready", h.servers)))
}

// command returns the runtime API's answer to a line.
func (h *haproxy) command(tb testing.TB, line string) string {
	tb.Helper()
	conn, err := new(net.Dialer).DialContext(tb.Context(), "tcp", h.admin)
	require.NoError(tb, err)
	defer conn.Close()
	require.NoError(tb, conn.SetDeadline(time.Now().Add(10*time.Second)))
	_, err = fmt.Fprintln(conn, line)
	require.NoError(tb, err)
	answer, err := io.ReadAll(conn)
	require.NoError(tb, err)
	return strings.TrimSpace(string(answer))
}

package node

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

// Connection is a client that keeps one connection alive, and never dials another.
type Connection struct {
	net.Conn
	replies *bufio.Reader
}

// Dial opens a connection to a URL that lasts for five minutes at most.
func (s *Space) Dial(url string) *Connection {
	s.Helper()
	conn, err := new(net.Dialer).DialContext(s.Context(), "tcp", strings.TrimPrefix(url, "http://"))
	require.NoError(s, err)
	s.Cleanup(func() { _ = conn.Close() })
	require.NoError(s, conn.SetDeadline(time.Now().Add(5*time.Minute)))
	return &Connection{Conn: conn, replies: bufio.NewReaderSize(conn, 256<<10)}
}

// Get asks for a path, and copies the reply's body to w.
func (c *Connection) Get(path string, w io.Writer) error {
	if _, err := io.WriteString(c, "GET "+path+" HTTP/1.1\r\nHost: llm\r\n\r\n"); err != nil {
		return err
	}
	_, err := c.receive(w)
	return err
}

// Post is [Connection.Get] with a body and an API key. Any status but 200 is an error.
func (c *Connection) Post(path, body, key string, w io.Writer) error {
	if _, err := fmt.Fprintf(c, "POST %s HTTP/1.1\r\nHost: llm\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", path, key, len(body), body); err != nil {
		return err
	}
	status, err := c.receive(w)
	if err == nil && status != http.StatusOK {
		return fmt.Errorf("the status is %d", status)
	}
	return err
}

func (c *Connection) receive(w io.Writer) (status int, _ error) {
	response, err := http.ReadResponse(c.replies, nil)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(w, response.Body)
	return response.StatusCode, err
}

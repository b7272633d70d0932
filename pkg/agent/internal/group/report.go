package group

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"time"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// report is what an agent tells the others of its group.
type report struct {
	// Group is the leader's DNS name, and Index is 0 for the leader. Both outlast the pod, and UID does not.
	Group string `json:"group"`
	Index int    `json:"index"`
	UID   string `json:"uid"`
	Own
	agreement
	// Agreed is true while a leader's group may serve. Drained is true once it will answer no more requests.
	Agreed  bool `json:"agreed,omitempty"`
	Drained bool `json:"drained,omitempty"`
}

const (
	macHeader      = "Modelkeel-Mac"
	maxReportBytes = 64 << 10
	askTimeout     = 2 * time.Second
)

var errStranger = errors.New("another pod answers at its address")

// sign ties a report to the question, so that an earlier answer cannot be played again.
func sign(key, nonce string, body []byte) string {
	mac := hmac.New(sha256.New, []byte(key))
	fmt.Fprintf(mac, "%d:%s%s", len(nonce), nonce, body)
	return hex.EncodeToString(mac.Sum(nil))
}

// ServeHTTP answers [agentapi.PathMember]. A request changes nothing: an agent believes only the answers to its own questions.
func (g *Group) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := json.Marshal(g.report()) // It cannot fail for this type.
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set(macHeader, sign(g.opts.Key, r.URL.RawQuery, body))
	_, _ = w.Write(body) // It fails only if the client has gone.
}

// asker asks one other pod of the group.
type asker struct {
	transport  *http.Transport
	key, group string
	index      int
	name       string
	// known is the address that has last answered. It is tried before the name, so that a running group does not depend on DNS.
	known string
}

func (a *asker) ask(ctx context.Context) (report, error) {
	if a.known != "" {
		if answer, err := a.askAt(ctx, a.known); err == nil {
			return answer, nil
		}
	}
	return a.askAt(ctx, a.name)
}

// askAt returns only a report that the wanted pod has made just now. Addresses are reused, also by other tenants' pods, and DNS is cached.
func (a *asker) askAt(ctx context.Context, address string) (answer report, _ error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var remote string
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { remote = info.Conn.RemoteAddr().String() }})
	nonce := rand.Text()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+agentapi.PathMember+"?"+nonce, nil)
	if err != nil {
		return report{}, err
	}
	response, err := a.transport.RoundTrip(request)
	if err != nil {
		return report{}, explain(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReportBytes))
	switch {
	case err != nil:
		return report{}, explain(err)
	case response.StatusCode == http.StatusNotFound:
		return report{}, errors.New("its agent has not started") // The fetcher has the port until then.
	case !hmac.Equal([]byte(response.Header.Get(macHeader)), []byte(sign(a.key, nonce, body))),
		json.Unmarshal(body, &answer) != nil, answer.Group != a.group, answer.Index != a.index:
		a.transport.CloseIdleConnections()
		return report{}, errStranger
	}
	a.known = remote
	return answer, nil
}

// explain leaves out ports and addresses, so that the same failure always has the same message.
func explain(err error) error {
	if _, isDNS := errors.AsType[*net.DNSError](err); isDNS {
		return errors.New("it is not running yet, or DNS does not know its name")
	}
	return errors.New("its agent's port cannot be reached")
}

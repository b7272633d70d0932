package proxy

import (
	"errors"
	"net"
	"net/http"

	"github.com/modelkeel/modelkeel/pkg/internal/agentapi"
)

// retryAfterSeconds is what a refused client is told to wait.
const retryAfterSeconds = "5"

// refusal is a reason to answer 503. The client gets its text.
type refusal string

func (r refusal) Error() string { return string(r) }

const (
	errRevoked         refusal = "this pod is out of service"
	errTooManyRequests refusal = "this pod has too many requests"
	errTooManyWaiting  refusal = "too many requests are waiting for the model server to start"
	errWaitedTooLong   refusal = "the model server did not start in time"
	errNoRoom          refusal = "no pod had room for the request in time"
	errStalled         refusal = "the model server cannot start"
	errSuspended       refusal = "the model server is suspended"
)

// errClientLeft ends a request that needs no answer.
var errClientLeft = errors.New("the client has left")

// answerError answers a request that has no reply from a server. It quotes no error, as those name addresses in the cluster.
func answerError(w http.ResponseWriter, r *http.Request, err error) {
	e := exchangeOf(r)
	if r.Context().Err() != nil || errors.Is(err, errClientLeft) {
		panic(http.ErrAbortHandler) // Returning would answer 200 to a client that has closed only its sending side.
	}
	var refused refusal
	switch {
	case e.status != 0: // A WebSocket has taken over the connection.
	case errors.As(err, &refused):
		w.Header().Set("Retry-After", retryAfterSeconds)
		e.refuse(refused.Error(), http.StatusServiceUnavailable)
	case isDialError(err):
		e.refuse("the model server takes no connections", http.StatusBadGateway)
	case e.body != nil && e.body.failed.Load():
		http.Error(w, "the request's body is malformed", http.StatusBadRequest)
	default:
		http.Error(w, "the model server gave no reply", http.StatusBadGateway)
	}
}

// refuse answers a request that never reached a server, and tells the client to connect again.
func (e *exchange) refuse(text string, status int) {
	e.Header().Set(agentapi.HeaderNotSent, "true")
	e.Header().Set("Connection", "close")
	http.Error(e, text, status)
}

func isDialError(err error) bool {
	var failed *net.OpError
	return errors.As(err, &failed) && failed.Op == "dial"
}

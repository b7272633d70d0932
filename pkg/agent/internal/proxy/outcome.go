package proxy

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/modelkeel/modelkeel/pkg/internal/reply"
)

// outcome is how a request has ended. The canary's analysis, the hang detector, the metrics and the access log all go by it.
type outcome struct {
	// label is for the metrics and the access log.
	label                   string
	isError, isServersFault bool
}

// The outcomes beside the classes of a status.
var (
	// failedLater is a reply that reports an error after its status: in a stream, or as the status of a gRPC call.
	failedLater = outcome{label: "error", isError: true, isServersFault: true}
	// broken is a reply that the server broke off.
	broken = outcome{label: "broken", isError: true, isServersFault: true}
	// canceled is a request whose client left before its reply was finished. A hang looks like that, so it is an error.
	canceled = outcome{label: "canceled", isError: true}
)

// labelRelayed is for a connection whose requests the proxy could not read.
const labelRelayed = "relayed"

func ofStatus(status int) outcome {
	return outcome{label: strconv.Itoa(status/100) + "xx", isError: status >= http.StatusBadRequest, isServersFault: status >= http.StatusInternalServerError}
}

// outcome is called once, when the request is over.
func (e *exchange) outcome() outcome {
	said := e.judge.End(e.Header())
	switch {
	case said.Fault == reply.ServerFault && e.status < http.StatusBadRequest:
		return failedLater
	case said.Fault == reply.ClientFault:
		return ofStatus(http.StatusBadRequest)
	case e.status == 0:
		return canceled
	case e.complete && e.status == http.StatusOK && (said.Unfinished || said.Empty && !e.isPoll):
		return broken
	case e.complete, e.clientHasLeft() && (said.Finished || e.status >= http.StatusBadRequest):
		return ofStatus(e.status)
	case e.clientHasLeft():
		return canceled
	}
	return broken
}

func (e *exchange) clientHasLeft() bool {
	return e.writeFailed.Load() || e.request.Context().Err() != nil
}

func isGRPC(r *http.Request) bool {
	return strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc")
}

// isPoll reports whether a request gives a model nothing to work on. Every call of gRPC has a body, so its health checks go by their names.
func isPoll(r *http.Request) bool {
	path := r.URL.Path
	return r.ContentLength == 0 || isGRPC(r) &&
		(strings.HasPrefix(path, "/grpc.health.") || strings.HasSuffix(path, "Live") || strings.HasSuffix(path, "Ready") || strings.HasSuffix(path, "Metadata"))
}

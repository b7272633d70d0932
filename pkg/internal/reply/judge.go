// Package reply judges a model server's reply as it passes. Servers send the status 200 before they generate anything,
// and report a failure later: as an event of the stream, or as the status of a gRPC call.
package reply

import (
	"bytes"
	"cmp"
	"mime"
	"net/http"
	"slices"
	"strings"
)

// Fault is what a reply reports after its status line.
type Fault int

// The values of Fault.
const (
	NoFault Fault = iota
	// ClientFault is a gRPC status that corresponds to HTTP's 4xx.
	ClientFault
	// ServerFault is any other gRPC status but OK, or an error in a stream.
	ServerFault
)

// Result is what a reply has said of itself.
type Result struct {
	Fault Fault
	// Finished is true if a stream has sent its last event. Its client need not wait for the end of the body.
	Finished bool
	// Unfinished is true if a stream has said that more follows, and nothing did. On its /v1 paths, that is all that shows of a failure of Ollama.
	Unfinished bool
	// Empty is true if a stream of server-sent events has had no data.
	Empty bool
}

// format is how a body is divided into events.
type format int

const (
	opaque format = iota
	serverSentEvents
	jsonLines
)

var formats = map[string]format{
	"text/event-stream": serverSentEvents, "application/x-ndjson": jsonLines, "application/ndjson": jsonLines,
	"application/jsonl": jsonLines, "application/jsonlines": jsonLines,
}

// maxEventBytes is how much of each event is looked at.
const maxEventBytes = 2 << 10

// Judge reads one reply. Its memory is bounded, and its result does not depend on how the body is cut into chunks.
// The zero value judges a body that has no events.
type Judge struct {
	format format
	result Result
	// pieces counts the events that had data, and the chunks with text that has ended no event. unended is true while the present chunk is one.
	// Some servers send bare text under the type of a stream.
	pieces  int
	unended bool

	// line is the start of the unfinished line. afterCR is true if the line before it has ended with a carriage return.
	line    []byte
	afterCR bool
	event   event
	// lastData is the start of the latest event that had data and did not end the stream.
	lastData []byte
}

// NewJudge returns the judge for a reply with this header. It cannot see the events of a compressed body.
func NewJudge(header http.Header) Judge {
	if encoding := header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return Judge{}
	}
	mediaType, _, _ := mime.ParseMediaType(header.Get("Content-Type")) // It returns the type even if a parameter is malformed.
	return Judge{format: formats[mediaType]}
}

// HasEvents reports whether the body is a stream of events that the judge can read.
func (j *Judge) HasEvents() bool { return j.format != opaque }

// Scan takes the next chunk of the body, and leaves it unchanged. It reports whether the chunk shows that the server generates.
// The first piece of a reply does not, since some servers send it before their engine has the request. Nor do comments, pings and errors.
func (j *Judge) Scan(chunk []byte) (progress bool) {
	before := j.pieces
	j.unended = j.format == opaque && len(chunk) > 0
	for j.format != opaque && len(chunk) > 0 {
		chunk = j.scanLine(chunk)
	}
	if j.unended && j.event.named == unnamed {
		j.pieces, j.event.counted = j.pieces+1, true
	}
	return j.pieces > max(before, 1)
}

// scanLine takes the chunk up to the end of a line, and returns the rest.
func (j *Judge) scanLine(chunk []byte) (rest []byte) {
	afterCR := j.afterCR
	j.afterCR = false
	if afterCR && chunk[0] == '\n' {
		return chunk[1:]
	}
	end := bytes.IndexByte(chunk, '\n')
	if end < 0 {
		end = len(chunk)
	}
	if cr := bytes.IndexByte(chunk[:end], '\r'); cr >= 0 {
		end, j.afterCR = cr, true
	}
	j.line = appendBounded(j.line, chunk[:end])
	j.unended = j.unended || end > 0 && j.line[0] != ':'
	if end == len(chunk) {
		return nil
	}
	j.endLine()
	return chunk[end+1:]
}

func appendBounded(to, more []byte) []byte {
	return append(to, more[:min(len(more), maxEventBytes-len(to))]...)
}

func (j *Judge) endLine() {
	line := bytes.TrimPrefix(j.line, []byte("\ufeff"))
	j.line = j.line[:0]
	switch {
	case j.format == jsonLines:
		j.event.data = appendBounded(j.event.data, line)
		j.endEvent()
	case len(line) == 0:
		j.endEvent()
	default:
		j.event.addField(line)
	}
}

func (j *Judge) endEvent() {
	kind, data := j.event.kind(), j.event.data
	switch kind {
	case errorEvent:
		j.result.Fault = ServerFault
	case lastEvent:
		j.result.Finished = true
	case firstEvent:
		j.result.Unfinished = true
	case dataEvent:
		j.lastData, data = data, j.lastData
	}
	if kind != emptyEvent && kind != errorEvent && !j.event.counted {
		j.pieces++
	}
	j.event, j.unended = event{data: data[:0]}, false
}

// clientCodes are the gRPC statuses that blame the caller.
var clientCodes = []string{"1", "3", "5", "6", "7", "8", "9", "10", "11", "16"}

// End is called once, when the body has ended or was cut. header has the reply's trailers too, as a handler sets them.
func (j *Judge) End(header http.Header) Result {
	j.endLine()
	j.endEvent()
	j.result.Unfinished = !j.result.Finished && (j.result.Unfinished || promisesMore(j.lastData))
	j.result.Empty = j.format == serverSentEvents && j.lastData == nil && !j.result.Finished && !j.result.Unfinished && j.result.Fault == NoFault
	switch status := cmp.Or(header.Get("Grpc-Status"), header.Get(http.TrailerPrefix+"Grpc-Status")); {
	case status == "" || status == "0":
	case slices.Contains(clientCodes, status):
		j.result.Fault = ClientFault
	default:
		j.result.Fault = ServerFault
	}
	return j.result
}

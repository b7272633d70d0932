package reply

import (
	"bytes"
	"encoding/json"
	"slices"
)

type eventKind int

const (
	// unnamed is an event that only its data can classify.
	unnamed eventKind = iota
	emptyEvent
	dataEvent
	// firstEvent begins a stream that must have a lastEvent.
	firstEvent
	// lastEvent ends a stream that has succeeded.
	lastEvent
	errorEvent
)

// kindsByName has the events that OpenAI's Responses API and Anthropic's Messages API name.
var kindsByName = map[string]eventKind{
	"ping": emptyEvent, "error": errorEvent, "response.failed": errorEvent,
	// These follow the first event before anything is generated.
	"response.queued": emptyEvent, "response.in_progress": emptyEvent, "response.output_item.added": emptyEvent,
	"response.content_part.added": emptyEvent, "content_block_start": emptyEvent,
	"message_start": firstEvent, "response.created": firstEvent,
	"message_stop": lastEvent, "response.completed": lastEvent, "response.incomplete": lastEvent,
}

// event is the start of a server-sent event, or of a line of JSON.
type event struct {
	named eventKind
	data  []byte
	// counted is true if a part of the event has counted as a piece of the reply.
	counted bool
}

// addField takes one line of a server-sent event. A comment is a field without a name.
func (e *event) addField(line []byte) {
	name, value, _ := bytes.Cut(line, []byte(":"))
	switch string(name) {
	case "data":
		e.data = appendBounded(e.data, value)
	case "event":
		e.named = kindsByName[string(bytes.TrimSpace(value))]
	case "error": // llama.cpp sent its errors so until 2025.
		e.named = errorEvent
	case "", "id", "retry":
	default: // Bare text is no field, but its client may take it for one.
		e.data = appendBounded(e.data, line)
	}
}

func (e *event) kind() eventKind {
	switch data := bytes.TrimSpace(e.data); {
	case e.named != unnamed:
		return e.named
	case len(data) == 0:
		return emptyEvent
	case isSet(data, `"error"`), bytes.HasPrefix(finishReason(data), []byte(`"error"`)), bytes.HasPrefix(finishReason(data), []byte(`"abort"`)):
		return errorEvent
	case string(data) == "[DONE]", isSet(data, `"done"`), isSet(data, `"stop"`): // OpenAI's API, Ollama's and llama.cpp's
		return lastEvent
	}
	return dataEvent
}

// finishReason returns the text from the first choice's finish_reason on, or nil.
func finishReason(data []byte) []byte {
	_, rest, _ := bytes.Cut(data, []byte(`"finish_reason"`))
	return valueIn(rest)
}

// promisesMore reports whether an event says that it is not the last, as those of OpenAI's API, Ollama's and llama.cpp's do.
func promisesMore(data []byte) bool {
	return bytes.HasPrefix(finishReason(data), []byte("null")) ||
		bytes.HasPrefix(topLevelValue(data, `"done"`), []byte("false")) || bytes.HasPrefix(topLevelValue(data, `"stop"`), []byte("false"))
}

// isSet reports whether the start of a JSON object has a top-level key whose value is neither null, false, zero nor empty.
// Nearly every event lacks the key or has it as false, and then nothing is decoded.
func isSet(object []byte, quotedKey string) bool {
	for rest, found := object, true; found; {
		_, rest, found = bytes.Cut(rest, []byte(quotedKey))
		if isSetValue(valueIn(rest)) {
			return isSetValue(topLevelValue(object, quotedKey))
		}
	}
	return false
}

// topLevelValue returns the text from a key's value on, or nil. The object may be cut off, also within that value.
func topLevelValue(object []byte, quotedKey string) []byte {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return nil
	}
	for {
		name, _ := decoder.Token()
		if _, isKey := name.(string); !isKey {
			return nil
		}
		if name == quotedKey[1:len(quotedKey)-1] {
			return valueIn(object[decoder.InputOffset():])
		}
		if decoder.Decode(new(json.RawMessage)) != nil {
			return nil
		}
	}
}

// valueIn takes the text after a key, and returns it from the value on. It returns nil if no colon follows the key.
func valueIn(afterKey []byte) []byte {
	if value, isKey := bytes.CutPrefix(bytes.TrimSpace(afterKey), []byte(":")); isKey {
		return bytes.TrimSpace(value)
	}
	return nil
}

var unsetValues = []string{"null", "false", "0", `""`, "{}", "[]"}

func isSetValue(value []byte) bool {
	return len(value) > 0 && !slices.ContainsFunc(unsetValues, func(unset string) bool { return bytes.HasPrefix(value, []byte(unset)) })
}

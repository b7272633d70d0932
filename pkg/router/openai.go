package router

import (
	"encoding/json"
	"net/http"

	"github.com/modelkeel/modelkeel/pkg/router/internal/catalog"
)

// apiError is an error in OpenAI's form.
type apiError struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Param   *string `json:"param"`
	Code    string  `json:"code"`

	status int
}

type errorReply struct {
	Error *apiError `json:"error"`
}

func newError(status int, code, message string) *apiError {
	kind := "invalid_request_error"
	if status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	return &apiError{Message: message, Type: kind, Code: code, status: status}
}

func (e *apiError) write(w http.ResponseWriter) {
	if e.status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "5")
	}
	writeJSON(w, e.status, errorReply{e})
}

type model struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
}

type modelList struct {
	Object string  `json:"object"`
	Data   []model `json:"data"`
}

func describe(name string, server *catalog.Server) model {
	return model{ID: name, Object: "model", Created: server.CreationTimestamp.Unix(), OwnedBy: server.Namespace}
}

func writeJSON[T errorReply | model | modelList](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // It fails only if the client has gone.
}

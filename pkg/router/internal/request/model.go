// Package request reads a request's body within a budget of memory, and finds the model that it names.
package request

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"strings"

	"github.com/modelkeel/modelkeel/pkg/internal/reply"
)

const (
	// MaxNameBytes is the schema's limit for a name in servedModels.
	MaxNameBytes = 256
	maxFormParts = 1000
)

var (
	errNoModel    = errors.New(`the request must name its model in "model", as a string`)
	errModelTwice = errors.New(`the request has "model" more than once`)
	errForm       = errors.New("the multipart form is malformed, or has over 1,000 parts")
)

// Model reads the whole body, because a second "model" could make a server take another than the router has.
// That holds for any case of the letters, which servers in Go ignore.
func Model(contentType string, body []byte) (string, error) {
	if mediaType, params, _ := mime.ParseMediaType(contentType); mediaType == "multipart/form-data" {
		return modelInForm(body, params["boundary"])
	}
	if !json.Valid(body) {
		return "", errors.New("the body is not valid JSON")
	}
	var found models
	var keys reply.Keys
	for i, b := range body {
		written := keys.Next(b)
		if written == nil || keys.Depth != 1 {
			continue
		}
		var key, value string // They are on the heap, so they must not be made for each byte.
		if json.Unmarshal(written, &key) != nil || !strings.EqualFold(key, "model") {
			continue
		}
		// A value that is no string, or is too long for a name, leaves it empty.
		_ = json.NewDecoder(io.LimitReader(bytes.NewReader(body[i+1:]), 8*MaxNameBytes)).Decode(&value)
		if found.add(key, value); found.count > 1 {
			break
		}
	}
	return found.only()
}

func modelInForm(body []byte, boundary string) (string, error) {
	var found models
	form := multipart.NewReader(bytes.NewReader(body), boundary)
	for range maxFormParts + 1 {
		part, err := form.NextRawPart()
		if err == io.EOF { // A form that is cut off gives an error that wraps it.
			return found.only()
		}
		// A server may find a name in a part that has none here.
		if err != nil || part.FormName() == "" || len(part.Header.Values("Content-Disposition")) > 1 {
			break
		}
		value, _ := io.ReadAll(io.LimitReader(part, MaxNameBytes+1)) // The next part tells of a fault.
		found.add(part.FormName(), string(value))
	}
	return "", errForm
}

type models struct {
	count int
	name  string
}

func (m *models) add(key, value string) {
	if strings.EqualFold(key, "model") {
		m.count++
	}
	if key == "model" {
		m.name = value
	}
}

func (m *models) only() (string, error) {
	switch {
	case m.count > 1:
		return "", errModelTwice
	case m.name == "":
		return "", errNoModel
	}
	return m.name, nil
}

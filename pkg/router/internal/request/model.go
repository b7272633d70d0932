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
	"unsafe"

	"github.com/tidwall/gjson"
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
	// gjson's own check would recurse as deep as the body nests.
	if !json.Valid(body) {
		return "", errors.New("the body is not valid JSON")
	}
	var found models
	gjson.Parse(unsafe.String(unsafe.SliceData(body), len(body))).ForEach(func(key, value gjson.Result) bool { //nolint:gosec // The body does not change, and may be too large to copy.
		found.add(key.Str, value.Str)
		return found.count < 2
	})
	return found.only()
}

func modelInForm(body []byte, boundary string) (string, error) {
	var found models
	form := multipart.NewReader(bytes.NewReader(body), boundary)
	for range maxFormParts + 1 {
		part, err := form.NextRawPart()
		if err == io.EOF { //nolint:errorlint // A form that is cut off gives an error that wraps it.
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
		m.name = strings.Clone(value[:min(len(value), MaxNameBytes+1)])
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

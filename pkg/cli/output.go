package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"sigs.k8s.io/yaml"
)

// output is the -o flag.
type output struct{ format string }

func (o *output) String() string { return o.format }
func (o *output) Type() string   { return "format" }

func (o *output) Set(format string) error {
	if format != "json" && format != "yaml" {
		return errors.New("use json or yaml")
	}
	o.format = format
	return nil
}

// print writes the result in the chosen format, by default as its own text.
func (o *output) print(w io.Writer, result fmt.Stringer) error {
	var data []byte
	var err error
	switch o.format {
	case "json":
		data, err = json.MarshalIndent(result, "", "  ")
		data = append(data, '\n')
	case "yaml":
		data, err = yaml.Marshal(result)
	default:
		data = fmt.Appendln(nil, result)
	}
	if err != nil {
		return err
	}
	_, err = w.Write(data)
	return err
}

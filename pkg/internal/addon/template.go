package addon

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/Masterminds/sprig/v3"
	kyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// allowed are the functions of sprig that give the same result each time, and cannot be made to run for long.
var allowed = func() template.FuncMap {
	all, funcs := sprig.TxtFuncMap(), template.FuncMap{}
	for name := range strings.FieldsSeq(`
		default empty coalesce ternary fail
		lower upper trim trimAll trimPrefix trimSuffix trunc replace contains hasPrefix hasSuffix splitList join
		regexMatch regexFind regexReplaceAll sha256sum b64enc b64dec toString toRawJson
		atoi int add sub mul div mod max min
		list first last rest has append concat uniq compact sortAlpha dict get hasKey pick omit`) {
		funcs[name] = all[name]
	}
	return funcs
}()

// execute renders a template to JSON.
//
// No value ever becomes part of the YAML text, where a quote or a newline in a
// tenant's param could change its structure. Each action prints a placeholder,
// and the values are put in after the YAML is parsed. So a string stays a
// string, and a map or list stays one, whether or not the template quotes it.
func execute(text string, view View) ([]byte, error) {
	values := &placeholders{}
	t, err := template.New("addon").Option("missingkey=error").Funcs(allowed).Funcs(values.funcs()).Parse(text)
	if err != nil {
		return nil, err
	}
	for _, defined := range t.Templates() {
		if defined.Tree != nil {
			holdOutput(defined.Root)
		}
	}
	var out bytes.Buffer
	if err := t.Execute(&out, view); err != nil {
		return nil, err
	}
	data, err := onlyDocument(&out)
	return []byte(strings.NewReplacer(values.pairs...).Replace(string(data))), err
}

func onlyDocument(text io.Reader) (data []byte, err error) {
	for documents := kyaml.NewYAMLReader(bufio.NewReader(text)); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return data, nil
		}
		if err == nil {
			document, err = yaml.YAMLToJSONStrict(document)
		}
		switch {
		case err != nil:
			return nil, err
		case string(document) == "null":
		case data != nil:
			return nil, errors.New("it yields more than one object")
		default:
			data = document
		}
	}
}

const holdFunc = "_hold"

// holdOutput pipes every action that prints through holdFunc, as html/template does through its escapers.
func holdOutput(list *parse.ListNode) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		var branch parse.BranchNode
		switch node := node.(type) {
		case *parse.ActionNode:
			if len(node.Pipe.Decl) == 0 {
				hold := &parse.CommandNode{NodeType: parse.NodeCommand, Args: []parse.Node{parse.NewIdentifier(holdFunc)}}
				node.Pipe.Cmds = append(node.Pipe.Cmds, hold)
			}
		case *parse.IfNode:
			branch = node.BranchNode
		case *parse.RangeNode:
			branch = node.BranchNode
		case *parse.WithNode:
			branch = node.BranchNode
		}
		holdOutput(branch.List)
		holdOutput(branch.ElseList)
	}
}

// placeholders holds pairs of a placeholder, as it appears in JSON, and what replaces it.
type placeholders struct{ pairs []string }

// layout is text that holds no value, and so is printed as it is.
type layout string

// funcs also has Helm's idioms for placing a value, which have little left to do.
func (p *placeholders) funcs() template.FuncMap {
	same := func(value any) any { return value }
	indent := func(before string) func(int, any) (layout, error) {
		return func(spaces int, value any) (layout, error) {
			held, err := p.hold(value)
			return layout(before+strings.Repeat(" ", min(max(spaces, 0), 100))) + held, err
		}
	}
	return template.FuncMap{
		holdFunc: p.hold, "toYaml": same, "toJson": same, "quote": allowed["toString"], "indent": indent(""), "nindent": indent("\n"),
	}
}

func (p *placeholders) hold(value any) (layout, error) {
	if held, ok := value.(layout); ok {
		return held, nil
	}
	whole, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	v := reflect.ValueOf(value)
	if !v.IsValid() || v.CanInt() || v.CanFloat() || v.Kind() == reflect.Bool {
		return layout(whole), nil
	}
	// Within a longer string, a map or list is its JSON text.
	part := whole
	if v.Kind() != reflect.String {
		if part, err = json.Marshal(string(whole)); err != nil {
			return "", err
		}
	}
	placeholder := fmt.Sprintf("MODELKEEL%dVALUE", len(p.pairs))
	p.pairs = append(p.pairs, placeholder, string(part[1:len(part)-1]))
	if v.Kind() != reflect.String {
		p.pairs = append(p.pairs, `"`+placeholder+`"`, string(whole))
	}
	return layout(placeholder), nil
}

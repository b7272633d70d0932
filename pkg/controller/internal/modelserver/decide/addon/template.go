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

// allowedFuncs are the functions of sprig that give the same result each time, and cannot be made to run for long.
var allowedFuncs = func() template.FuncMap {
	all, funcs := sprig.TxtFuncMap(), template.FuncMap{}
	for name := range strings.FieldsSeq(`
		default empty coalesce ternary
		lower upper trim trimAll trimPrefix trimSuffix trunc replace contains hasPrefix hasSuffix splitList join
		regexMatch regexFind regexReplaceAll sha256sum b64enc b64dec toString toRawJson
		atoi int add sub mul div mod max min
		list first last rest has append concat uniq compact sortAlpha dict get hasKey pick omit`) {
		funcs[name] = all[name]
	}
	funcs["fail"] = fail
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
	t, err := template.New("addon").Option("missingkey=error").Funcs(allowedFuncs).Funcs(values.funcs()).Parse(text)
	if err != nil {
		return nil, err
	}
	for _, defined := range t.Templates() {
		if defined.Tree != nil {
			insertPlaceholders(defined.Root)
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

const placeholderFunc = "_placeholder"

// insertPlaceholders pipes every action that prints through placeholderFunc, as html/template does through its escapers.
func insertPlaceholders(list *parse.ListNode) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		var branch parse.BranchNode
		switch node := node.(type) {
		case *parse.ActionNode:
			if len(node.Pipe.Decl) == 0 {
				command := &parse.CommandNode{NodeType: parse.NodeCommand, Args: []parse.Node{parse.NewIdentifier(placeholderFunc)}}
				node.Pipe.Cmds = append(node.Pipe.Cmds, command)
			}
		case *parse.IfNode:
			branch = node.BranchNode
		case *parse.RangeNode:
			branch = node.BranchNode
		case *parse.WithNode:
			branch = node.BranchNode
		}
		insertPlaceholders(branch.List)
		insertPlaceholders(branch.ElseList)
	}
}

// placeholders is a list of pairs: a placeholder as it appears in JSON, and the text that replaces it.
type placeholders struct{ pairs []string }

// rawText is text that contains no value of a tenant, and so is printed as it is.
type rawText string

// funcs includes Helm's functions for placing a value, so that templates can be written as usual. Here they do almost nothing.
func (p *placeholders) funcs() template.FuncMap {
	same := func(value any) any { return value }
	indent := func(before string) func(int, any) (rawText, error) {
		return func(spaces int, value any) (rawText, error) {
			text, err := p.add(value)
			return rawText(before+strings.Repeat(" ", min(max(spaces, 0), 100))) + text, err
		}
	}
	return template.FuncMap{
		placeholderFunc: p.add, "toYaml": same, "toJson": same, "quote": allowedFuncs["toString"], "indent": indent(""), "nindent": indent("\n"),
	}
}

func (p *placeholders) add(value any) (rawText, error) {
	if text, ok := value.(rawText); ok {
		return text, nil
	}
	whole, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	v := reflect.ValueOf(value)
	if !v.IsValid() || v.CanInt() || v.CanFloat() || v.Kind() == reflect.Bool {
		return rawText(whole), nil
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
	return rawText(placeholder), nil
}

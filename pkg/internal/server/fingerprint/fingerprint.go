// Package fingerprint hashes API values by their content, not by how Go
// serializes them. A hash is stored in the cluster, so it must not change when a
// later release adds a field or changes an omitempty.
package fingerprint

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Of returns 16 hex digits. Fields that are zero, nil or empty add nothing,
// and neither do those that hold one of the defaults. A default is written as
// its JSON path, with [] for any index or key, and its JSON value, as in
// `models[].signature="model.sig"`.
func Of[T any](value T, defaults ...string) string {
	f := flattener{defaults: defaults}
	f.add("", "", reflect.ValueOf(value), false)
	slices.Sort(f.lines)
	sum := sha256.Sum256([]byte(strings.Join(f.lines, "\n")))
	return hex.EncodeToString(sum[:8])
}

// flattener turns a value into one line for each field that is set.
type flattener struct {
	defaults []string
	lines    []string
}

// add flattens v, which lies at path; pattern is that path without indexes and
// keys. A value is explicit if it counts even when it is zero: behind a
// pointer, or in a list or map.
func (f *flattener) add(path, pattern string, v reflect.Value, explicit bool) {
	if v.IsZero() && (!explicit || v.Kind() == reflect.Pointer) {
		return
	}
	// Kubernetes' quantities, times and the like are single values, though Go has them as structs.
	_, custom := v.Interface().(json.Marshaler)
	custom = custom && strings.HasPrefix(v.Type().PkgPath(), "k8s.io/")
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		f.add(path, pattern, v.Elem(), true)
	case kind == reflect.Struct && !custom:
		if explicit {
			f.addLine(path, pattern, "{}")
		}
		f.addFields(path, pattern, v)
	case kind == reflect.Map:
		for key, item := range v.Seq2() {
			f.add(fmt.Sprintf("%s[%q]", path, key.String()), pattern+"[]", item, true)
		}
	case kind == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		for i := range v.Len() {
			f.add(fmt.Sprintf("%s[%d]", path, i), pattern+"[]", v.Index(i), true)
		}
	case kind != reflect.Slice || explicit || v.Len() > 0:
		text, err := json.Marshal(v.Interface())
		if err != nil {
			panic(fmt.Sprintf("%s is not an API value: %v", path, err))
		}
		f.addLine(path, pattern, string(text))
	}
}

func (f *flattener) addFields(path, pattern string, v reflect.Value) {
	for i := range v.NumField() {
		value := v.Field(i)
		if value.IsZero() {
			continue // add would skip it too, but most fields are zero, and building their paths would be most of the work.
		}
		field := v.Type().Field(i)
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous && name == "":
			f.add(path, pattern, value, false)
		case name == "":
			panic(fmt.Sprintf("%s.%s has no JSON name", v.Type(), field.Name))
		default:
			f.add(path+"."+name, pattern+"."+name, value, false)
		}
	}
}

func (f *flattener) addLine(path, pattern, value string) {
	if !slices.Contains(f.defaults, strings.TrimPrefix(pattern, ".")+"="+value) {
		f.lines = append(f.lines, path+"="+value)
	}
}

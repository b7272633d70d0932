package chart

import (
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/modelkeel/modelkeel/internal/test/chart"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

var kinds = map[string]reflect.Type{
	"modelservers":         reflect.TypeFor[v1alpha1.ModelServer](),
	"modelserverrevisions": reflect.TypeFor[v1alpha1.ModelServerRevision](),
	"autoscalers":          reflect.TypeFor[v1alpha1.Autoscaler](),
}

// tooDeep is where the schema ends the recursion of a policy, which Go's types do not.
var tooDeep = regexp.MustCompile(`^spec\.policy\..*(\.chain|\.policy\.schedule|fallback\..*\.fallback\.policy)$`)

// goFields collects "path: JSON type" for a Go type.
func goFields(path string, t reflect.Type, fields map[string]string) {
	if tooDeep.MatchString(path) {
		return
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		fields[path] = map[string]string{"Time": "string", "Duration": "string", "RawExtension": "object"}[t.Name()]
		return
	}
	switch t.Kind() {
	case reflect.Struct:
		fields[path] = "object"
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			goFields(strings.Trim(path+"."+name, "."), field.Type, fields)
		}
	case reflect.Map, reflect.Slice:
		fields[path] = map[reflect.Kind]string{reflect.Map: "object", reflect.Slice: "array"}[t.Kind()]
		goFields(path+"[]", t.Elem(), fields)
	default:
		fields[path] = map[string]string{"bool": "boolean", "string": "string", "int32": "integer int32", "int64": "integer int64", "float64": "number"}[t.Kind().String()]
	}
}

// goOnly is what Kubernetes' own types have and a custom resource or a template cannot.
var goOnly = regexp.MustCompile(`^metadata\.|\.ephemeralContainers|[tT]emplate\.metadata\.` +
	`(deletionTimestamp|deletionGracePeriodSeconds|managedFields)`)

func TestTheGoTypesAndTheSchemasHaveTheSameFields(t *testing.T) {
	for plural, kind := range kinds {
		inGo, inSchema := map[string]string{}, map[string]string{}
		goFields("", kind, inGo)
		chart.Walk("", chart.Schema(t, plural), func(path string, schema *apiextensionsv1.JSONSchemaProps) {
			inSchema[path] = schema.Type
			if schema.Type == "integer" {
				inSchema[path] += " " + schema.Format
			}
		})
		delete(inSchema, "metadata.name")
		maps.DeleteFunc(inGo, func(path, _ string) bool { return goOnly.MatchString(path) })
		assert.Equal(t, inGo, inSchema, plural)
	}
}

// borrowed is what lies inside Kubernetes' own types.
var borrowed = regexp.MustCompile(`^(apiVersion|kind|metadata.*|spec\.(template|selector|group\.worker|agent\.resources|agent\.securityContext|placements\[\]\.(resources|tolerations\[\]|env\[\]))\..*|.*\[\])$`)

func TestOurFieldsAreDescribedAndNothingIsFreeFormOrUnbounded(t *testing.T) {
	for plural := range kinds {
		chart.Walk("", chart.Schema(t, plural), func(path string, schema *apiextensionsv1.JSONSchemaProps) {
			assert.True(t, schema.Description != "" || borrowed.MatchString(path), "%s has no description", path)
			if schema.Type == "integer" || schema.XIntOrString {
				assert.True(t, schema.Minimum != nil && schema.Maximum != nil, "%s is unbounded", path)
			}
			if schema.XPreserveUnknownFields != nil && path != "spec.phases[].objects[]" && path != "spec.server" { // Go keeps these two as bytes.
				assert.True(t, schema.MaxProperties != nil && *schema.MaxProperties == 0, "%s is free-form", path)
			}
		})
	}
}

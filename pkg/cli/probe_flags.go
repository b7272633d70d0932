package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// timings are the flags for a probe's numbers.
var timings = []struct {
	flag    string
	minimum int32
	field   func(*corev1.Probe) *int32
}{
	{"initial-delay-seconds", 0, func(p *corev1.Probe) *int32 { return &p.InitialDelaySeconds }},
	{"period-seconds", 1, func(p *corev1.Probe) *int32 { return &p.PeriodSeconds }},
	{"timeout-seconds", 1, func(p *corev1.Probe) *int32 { return &p.TimeoutSeconds }},
	{"failure-threshold", 1, func(p *corev1.Probe) *int32 { return &p.FailureThreshold }},
	{"success-threshold", 1, func(p *corev1.Probe) *int32 { return &p.SuccessThreshold }},
}

type probeFlags struct {
	set                        *pflag.FlagSet
	config, path, port, scheme string
	numbers                    corev1.Probe
}

func (f *probeFlags) addTo(set *pflag.FlagSet) {
	f.set = set
	set.StringVar(&f.config, "config", "", "the probe as JSON or YAML, or a file that holds it; other flags override it")
	set.StringVar(&f.path, "http-path", "", "path of an HTTP probe")
	set.StringVar(&f.port, "http-port", "", "port of an HTTP probe, by number or name (default: the container's)")
	set.StringVar(&f.scheme, "http-scheme", "", "scheme of an HTTP probe: HTTP or HTTPS")
	for _, timing := range timings {
		set.Int32Var(timing.field(&f.numbers), timing.flag, 0, "as in a Kubernetes probe")
	}
}

// build returns the probe that the flags describe. The API server validates the rest.
func (f *probeFlags) build() (*corev1.Probe, error) {
	probe, err := parseProbe(f.config)
	if err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	if f.path+f.port+f.scheme != "" {
		get := cmp.Or(probe.HTTPGet, &corev1.HTTPGetAction{})
		get.Path, get.Scheme = cmp.Or(f.path, get.Path), cmp.Or(corev1.URIScheme(strings.ToUpper(f.scheme)), get.Scheme)
		if f.port != "" {
			if get.Port = intstr.Parse(f.port); get.Port == (intstr.IntOrString{}) {
				return nil, errors.New("--http-port must be at least 1")
			}
		}
		probe.ProbeHandler = corev1.ProbeHandler{HTTPGet: get}
	}
	for _, timing := range timings {
		if !f.set.Changed(timing.flag) {
			continue
		}
		*timing.field(probe) = *timing.field(&f.numbers)
		if *timing.field(probe) < timing.minimum {
			return nil, fmt.Errorf("--%s must be at least %d", timing.flag, timing.minimum)
		}
	}
	if probe.ProbeHandler == (corev1.ProbeHandler{}) {
		return nil, errors.New("set replaces the whole probe, and this one checks nothing; give --http-path, or a --config with httpGet, exec, tcpSocket or grpc")
	}
	return probe, nil
}

func parseProbe(config string) (*corev1.Probe, error) {
	text := []byte(config)
	if config != "" && !strings.ContainsAny(config, "{:") || isFile(config) {
		var err error
		if text, err = readSmallFile(config); err != nil {
			return nil, err
		}
	}
	data, err := yaml.YAMLToJSONStrict(text)
	if err != nil {
		return nil, err
	}
	probe := &corev1.Probe{}
	unknown, err := kjson.UnmarshalStrict(data, probe)
	if len(unknown) > 0 {
		return nil, fmt.Errorf("%w; a probe has %s", unknown[0], keysOf(reflect.TypeFor[corev1.Probe]()))
	}
	return probe, err
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// keysOf lists a type's JSON keys, with nested keys in braces.
func keysOf(t reflect.Type) string {
	var keys []string
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case field.Anonymous:
			keys = append(keys, keysOf(field.Type))
		case field.Type.Kind() == reflect.Pointer && field.Type.Elem().Kind() == reflect.Struct:
			keys = append(keys, name+" {"+keysOf(field.Type.Elem())+"}")
		default:
			keys = append(keys, name)
		}
	}
	return strings.Join(keys, ", ")
}

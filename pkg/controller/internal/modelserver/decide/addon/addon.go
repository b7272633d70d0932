// Package addon renders the objects that a server opts into, from the platform team's templates.
package addon

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
)

// Catalog is the chart's value `addons`.
type Catalog map[string]Definition

// Definition is one add-on as the platform team has defined it.
type Definition struct {
	metav1.TypeMeta `json:",inline"`
	// Resource is for the chart's RBAC.
	Resource string             `json:"resource"`
	Phase    v1alpha1.PhaseName `json:"phase"`
	Params   map[string]Param   `json:"params"`
	Template string             `json:"template"`
}

// Param is a value that a server may give to an add-on.
type Param struct {
	// Pattern must match the whole value.
	Pattern string `json:"pattern"`
	// Default is nil if the param is required.
	Default *string `json:"default"`
}

// View is what a template sees.
type View struct {
	Name, Namespace string
	// Selector selects the server's pods.
	Selector map[string]string
	// Service is the Service's name, and Ports are its ports. Both are empty if there is none.
	Service string
	Ports   []Port
	// AgentPort is 0 if the pods have no agent. The controller, in ControllerNamespace, must reach it.
	AgentPort           int32
	ControllerNamespace string
	// Proxy is true if the pods have a proxy. Selector then also selects those of a canary and of the activator.
	Proxy bool
	// Groups is true if a replica is a group of pods. Selector then also selects the workers.
	Groups bool
	// ProxyPort is the number of the proxy's port on the pods, or 0. ServiceSelector selects the pods that take clients' requests.
	ProxyPort       int32
	ServiceSelector map[string]string
	Params          map[string]string
}

// Port is a port of the Service. TargetPort is its name on the pods.
type Port struct {
	Name       string
	Port       int32
	TargetPort string
	Protocol   string
}

// dataKinds lists the kinds that an add-on may not be, so that removing an add-on loses no data.
var dataKinds = []schema.GroupKind{{Kind: "ConfigMap"}, {Kind: "Secret"}, {Kind: "PersistentVolumeClaim"}}

// Render returns one object for each add-on that is wanted, or what is wrong with it.
// The names in taken are those of the server's other objects, as [manifest.ID] gives them.
func (c Catalog) Render(wanted []v1alpha1.Addon, view View, taken []string) (objects []manifest.Object, invalid []cause.Cause) {
	for _, addon := range wanted {
		object, err := c.render(addon, view)
		if err == nil && slices.Contains(taken, manifest.ID(object)) {
			err = fmt.Errorf("its %s is made by something else in this server already", manifest.Describe(object))
		}
		if err != nil {
			invalid = append(invalid, cause.New(v1alpha1.ReasonInvalidSpec, "add-on %q: %v", addon.Name, err))
			continue
		}
		objects, taken = append(objects, object), append(taken, manifest.ID(object))
	}
	return objects, invalid
}

func (c Catalog) render(addon v1alpha1.Addon, view View) (manifest.Object, error) {
	d, known := c[addon.Name]
	if !known {
		return nil, fmt.Errorf("the chart defines no such add-on; it has %q", slices.Sorted(maps.Keys(c)))
	}
	if slices.Contains(dataKinds, d.GroupVersionKind().GroupKind()) {
		return nil, fmt.Errorf("an add-on cannot be a %s, whose data a teardown would lose", d.Kind)
	}
	var err error
	if view.Params, err = d.params(addon.Params); err != nil {
		return nil, err
	}
	data, err := execute(d.Template, view)
	if failure, ok := errors.AsType[failError](err); ok {
		return nil, failure
	}
	if err != nil {
		return nil, fmt.Errorf("its template failed: %w", err)
	}
	// Its kind is any that the platform team chooses, so there is no Go type for it.
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(data); err != nil {
		return nil, errors.New("its template must yield one object with an apiVersion and a kind")
	}
	return object, d.complete(object, addon.Name, view)
}

func (d Definition) params(given map[string]string) (map[string]string, error) {
	declared := slices.Sorted(maps.Keys(d.Params))
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(declared, name) {
			return nil, fmt.Errorf("it has no param %q; it has %q", name, declared)
		}
	}
	params := map[string]string{}
	for _, name := range declared {
		param := d.Params[name]
		value, isGiven := given[name]
		if !isGiven && param.Default == nil {
			return nil, fmt.Errorf("the param %q is required", name)
		}
		if !isGiven {
			params[name] = *param.Default
			continue
		}
		switch matches, err := regexp.MatchString(`\A(?:`+param.Pattern+`)\z`, value); {
		case err != nil:
			return nil, fmt.Errorf("the chart's pattern for the param %q is malformed: %w", name, err)
		case !matches:
			return nil, fmt.Errorf("the param %q is %.100q, which does not match %s", name, value, param.Pattern)
		}
		params[name] = value
	}
	return params, nil
}

// complete checks the object against the definition, and labels it as the server's.
func (d Definition) complete(object *unstructured.Unstructured, name string, view View) error {
	switch {
	case object.GroupVersionKind() != d.GroupVersionKind():
		return fmt.Errorf("its template yields a %s of %s, not the declared %s of %s", object.GetKind(), object.GetAPIVersion(), d.Kind, d.APIVersion)
	case object.GetNamespace() != "" && object.GetNamespace() != view.Namespace:
		return fmt.Errorf("its template yields an object in the namespace %q, not the server's", object.GetNamespace())
	case object.GetName() == "":
		return errors.New("its template yields an object without a name")
	}
	object.SetNamespace("") // It gets its revision's, so that a restore into another namespace changes no input.
	for _, entry := range [][3]string{
		{"labels", v1alpha1.LabelServer, view.Name},
		{"labels", v1alpha1.LabelAddon, name},
		{"annotations", v1alpha1.AnnotationPhase, string(d.Phase)},
	} {
		// Not SetLabels, which would drop all others in silence if one were not a string.
		if _, _, err := unstructured.NestedStringMap(object.Object, "metadata", entry[0]); err != nil {
			return fmt.Errorf("its template yields malformed %s: %w", entry[0], err)
		}
		if err := unstructured.SetNestedField(object.Object, entry[2], "metadata", entry[0], entry[1]); err != nil {
			return fmt.Errorf("its template yields malformed %s: %w", entry[0], err)
		}
	}
	return nil
}

package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

var probeTypes = []string{"readiness", "liveness", "startup"}

type probeResult struct {
	Name      string `json:"name"`
	Container string `json:"container"`
	Type      string `json:"type"`
	// Probe is absent after a delete.
	Probe json.RawMessage `json:"probe,omitempty"`
}

func (r probeResult) String() string {
	if r.Probe == nil {
		return fmt.Sprintf("modelserver/%s: container %q has no %s probe", r.Name, r.Container, r.Type)
	}
	return fmt.Sprintf("modelserver/%s: container %q has the %s probe %s", r.Name, r.Container, r.Type, r.Probe)
}

func probeCommand(out *output) *cobra.Command {
	var flags probeFlags
	set := probeSubcommand(out, "set", "Replace a whole probe", flags.build)
	set.Example = "  kubectl modelkeel probe set llm readiness --http-path /health --period-seconds 2\n" +
		"  kubectl modelkeel probe set llm startup --config '{grpc: {}, failureThreshold: 360}'"
	flags.addTo(set.Flags())
	cmd := &cobra.Command{Use: "probe", Short: "Set or delete a container's probe", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		return cmd.Help()
	}}
	cmd.AddCommand(set, probeSubcommand(out, "delete", "Delete a probe, if there is one", func() (*corev1.Probe, error) { return nil, nil }))
	return cmd
}

func probeSubcommand(out *output, verb, short string, build func() (*corev1.Probe, error)) *cobra.Command {
	var container string
	cmd := &cobra.Command{Use: verb + " NAME readiness|liveness|startup", Short: short}
	cmd.Flags().StringVarP(&container, "container", "c", "", "the container (default: the model server's)")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 2 || !slices.Contains(probeTypes, args[1]) {
			return fmt.Errorf("probe %s takes %s and one of the types %q; got %q", verb, serverArgument, probeTypes, args)
		}
		return nil
	}
	return onServer(cmd, func(s *session, args []string) error {
		probe, err := build()
		if err != nil {
			return err
		}
		result, err := s.putProbe(cmd.Context(), cmp.Or(container, s.server.Spec.Container), args[0], probe)
		if err != nil {
			return err
		}
		return out.print(cmd.OutOrStdout(), result)
	})
}

// putProbe sets a probe, or deletes it if probe is nil. It patches only that field, so fields that this plugin does not know are kept.
func (s *session) putProbe(ctx context.Context, container, kind string, probe *corev1.Probe) (probeResult, error) {
	path, c, err := findContainer(&s.server.Spec.Template.Spec, container)
	if err != nil {
		return probeResult{}, err
	}
	result := probeResult{Name: s.server.Name, Container: c.Name, Type: kind}
	change := jsonpatch.NewOperation("remove", path+"/"+kind+"Probe", nil)
	if probe != nil {
		if result.Probe, err = marshalProbe(probe); err != nil {
			return result, err
		}
		change.Operation, change.Value = "add", result.Probe
	} else if map[string]*corev1.Probe{"readiness": c.ReadinessProbe, "liveness": c.LivenessProbe, "startup": c.StartupProbe}[kind] == nil {
		return result, nil
	}
	patch, err := json.Marshal([]jsonpatch.Operation{jsonpatch.NewOperation("test", path+"/name", c.Name), change})
	if err != nil {
		return result, err
	}
	return result, s.client.Patch(ctx, s.server, client.RawPatch(types.JSONPatchType, patch))
}

// marshalProbe encodes a probe as part of a ModelServerSpec, which leaves out a port that is not set.
func marshalProbe(probe *corev1.Probe) (json.RawMessage, error) {
	var spec v1alpha1.ModelServerSpec
	spec.Template.Spec.Containers = []corev1.Container{{StartupProbe: probe}}
	data, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	var encoded struct {
		Template struct {
			Spec struct {
				Containers [1]struct{ StartupProbe json.RawMessage }
			}
		}
	}
	err = json.Unmarshal(data, &encoded)
	return encoded.Template.Spec.Containers[0].StartupProbe, err
}

// findContainer returns a container or native sidecar, and its JSON path. Without a name it returns the first container.
func findContainer(pod *corev1.PodSpec, name string) (path string, found corev1.Container, err error) {
	var valid []string
	for i, c := range slices.Concat(pod.Containers, pod.InitContainers) {
		path = fmt.Sprint("/spec/template/spec/containers/", i)
		if i >= len(pod.Containers) {
			if c.RestartPolicy == nil {
				continue
			}
			path = fmt.Sprint("/spec/template/spec/initContainers/", i-len(pod.Containers))
		}
		if name == "" || c.Name == name {
			return path, c, nil
		}
		valid = append(valid, c.Name)
	}
	return "", found, fmt.Errorf("there is no container %q that can have a probe; these can: %q", name, valid)
}

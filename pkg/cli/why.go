package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/workload"
)

// errNotReady only sets the exit code. It is not printed, since the report gives the reasons.
var errNotReady = negativeResult{errors.New("not ready")}

// readinessReport is what `why` prints, for one server or for many.
type readinessReport interface {
	fmt.Stringer
	isReady() bool
}

// serverReport is what `why` knows of a server.
type serverReport struct {
	Name  string `json:"name"`
	Ready bool   `json:"ready"`
	// Current is false while the controller has not seen the latest change.
	Current bool                       `json:"current"`
	Status  v1alpha1.ModelServerStatus `json:"status"`
	Pods    []podReport                `json:"pods"`
	// Activator is "asleep", "waking" or "suspended" while the activator stands in for the server.
	Activator string `json:"activator,omitempty"`
	// Autoscalers are those that target the server. AutoscalersError says why they could not be listed.
	Autoscalers      []autoscalerReport `json:"autoscalers,omitempty"`
	AutoscalersError string             `json:"autoscalersError,omitempty"`

	colour bool
	// onHub is true on a Karmada hub, where the pods and the Autoscalers' statuses are in the member clusters.
	onHub bool
}

// The values of serverReport.Activator.
const (
	asleep    = "asleep"
	waking    = "waking"
	suspended = "suspended"
)

func (r serverReport) isReady() bool { return r.Ready }

type autoscalerReport struct {
	Name   string                    `json:"name"`
	Status v1alpha1.AutoscalerStatus `json:"status"`
}

type podReport struct {
	Name      string `json:"name"`
	Placement string `json:"placement"`
	Role      string `json:"role,omitempty"`
	// Group is the name of the pod's leader, if it is in a group.
	Group    string `json:"group,omitempty"`
	Ready    bool   `json:"ready"`
	Restarts int32  `json:"restarts"`
}

func whyCommand(out *output) *cobra.Command {
	var watch bool
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "why [NAME]",
		Short: "Show what keeps a ModelServer from being ready, or list the servers that need a look; exit with 1 if one is not ready",
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "print again at each change, until interrupted")
	cmd.Flags().DurationVar(&wait, "wait", 0, "print again at each change, until every server is ready or this time has passed")
	cmd.MarkFlagsMutuallyExclusive("watch", "wait")
	return onScope(cmd, func(s scope) error {
		ctx, last, result, deadline := cmd.Context(), "", error(errNotReady), time.Now().Add(wait)
		colour := isTerminal(cmd.OutOrStdout()) && os.Getenv("NO_COLOR") == ""
		for tick := time.Tick(time.Second); ; {
			r, err := s.readReport(ctx, colour)
			// With nothing printed yet, an error is more likely a wrong address than a restart of the API server.
			lastTry := !watch && !time.Now().Before(deadline) || err != nil && last == ""
			switch {
			case ctx.Err() != nil:
				return result
			case err != nil && (lastTry || apierrors.IsNotFound(err) || apierrors.IsForbidden(err)):
				return err
			case err != nil: // A long wait outlasts a restart of the API server.
				fmt.Fprintln(cmd.ErrOrStderr(), "trying again:", err)
			default:
				result = errNotReady
				if r.isReady() {
					result = nil
				}
				last, err = printIfChanged(cmd.OutOrStdout(), out, r, last)
				if err != nil || lastTry || r.isReady() && !watch {
					return cmp.Or(err, result)
				}
			}
			select {
			case <-ctx.Done():
				return result
			case <-tick:
			}
		}
	})
}

// printIfChanged prints a report unless its text equals last, the one that was printed before. It returns the text.
func printIfChanged(w io.Writer, out *output, r readinessReport, last string) (string, error) {
	if r.String() == last {
		return last, nil
	}
	if last != "" && out.format != "json" {
		fmt.Fprintln(w, "---")
	}
	return r.String(), out.print(w, r)
}

func (s scope) readReport(ctx context.Context, colour bool) (readinessReport, error) {
	servers, err := s.listServers(ctx)
	if err != nil {
		return nil, err
	}
	if s.name == "" {
		return newFleetReport(s, servers), nil
	}
	r, err := s.readServerReport(ctx, &servers[0])
	r.colour = colour
	return r, err
}

// isCurrent reports whether the controller has seen the server's latest change.
func isCurrent(server *v1alpha1.ModelServer) bool {
	return server.Status.ObservedGeneration == server.Generation
}

func isReady(server *v1alpha1.ModelServer) bool {
	return isCurrent(server) && meta.IsStatusConditionTrue(server.Status.Conditions, v1alpha1.ConditionReady)
}

func (s scope) readServerReport(ctx context.Context, server *v1alpha1.ModelServer) (serverReport, error) {
	r := serverReport{Name: server.Name, Status: server.Status, Current: isCurrent(server), Ready: isReady(server), Pods: []podReport{}}
	r.onHub = isOnHub(s.client, server)
	var pods corev1.PodList
	var workloads workload.List
	if !r.onHub {
		ofServer := []client.ListOption{client.InNamespace(server.Namespace), client.MatchingLabels{v1alpha1.LabelServer: server.Name}}
		var err error
		workloads, err = workload.Read(func(into workload.ObjectList) error { return s.client.List(ctx, into, ofServer...) })
		if err := cmp.Or(err, s.client.List(ctx, &pods, ofServer...)); err != nil {
			return serverReport{}, err
		}
	}
	for _, pod := range pods.Items {
		if podstate.Live(&pod) {
			p := podReport{Name: pod.Name, Placement: manifest.Placement(&pod), Role: manifest.Role(&pod), Group: podstate.Group(&pod), Ready: podstate.Ready(&pod)}
			for _, c := range append(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses...) {
				p.Restarts += c.RestartCount
			}
			r.Pods = append(r.Pods, p)
		}
	}
	for _, w := range workloads {
		if w.Role == v1alpha1.RoleActivator && server.Status.ReadyReplicas == 0 {
			r.Activator = map[bool]string{true: asleep, false: waking}[manifest.Replicas(server) == 0]
			if server.Spec.Suspend {
				r.Activator = suspended
			}
		}
	}
	var autoscalers v1alpha1.AutoscalerList
	if err := s.client.List(ctx, &autoscalers, client.InNamespace(server.Namespace)); err != nil {
		r.AutoscalersError = err.Error() // The rest of the report is of use without them.
	}
	for _, a := range autoscalers.Items {
		ref := a.Spec.ScaleTargetRef
		if ref.Name == server.Name && ref.Kind == v1alpha1.KindModelServer && strings.HasPrefix(ref.APIVersion, v1alpha1.GroupVersion.Group+"/") {
			r.Autoscalers = append(r.Autoscalers, autoscalerReport{Name: a.Name, Status: a.Status})
		}
	}
	return r, nil
}

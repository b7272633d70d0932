package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/podstate"
)

// errNotReady only sets the exit code. It is not printed, since the tree gives the reasons.
var errNotReady = noError{errors.New("not ready")}

// serverReport is what `why` knows of a server.
type serverReport struct {
	Name  string `json:"name"`
	Ready bool   `json:"ready"`
	// Current is false while the controller has not seen the latest change.
	Current bool                       `json:"current"`
	Status  v1alpha1.ModelServerStatus `json:"status"`
	Pods    []podReport                `json:"pods"`
	// DefaultProbe names the container that was given a TCP readiness probe.
	DefaultProbe string `json:"defaultProbe,omitempty"`

	colour bool
}

type podReport struct {
	Name      string `json:"name"`
	Placement string `json:"placement"`
	Ready     bool   `json:"ready"`
	Restarts  int32  `json:"restarts"`
}

func whyCommand(out *output) *cobra.Command {
	var watch bool
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "why NAME",
		Short: "Show everything that keeps a ModelServer from being ready; exit with 1 if it is not ready",
		Args:  oneArgument(serverArgument),
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "print again at each change, until interrupted")
	cmd.Flags().DurationVar(&wait, "wait", 0, "print again at each change, until the server is ready or this time has passed")
	cmd.MarkFlagsMutuallyExclusive("watch", "wait")
	return onServer(cmd, func(s *session, _ []string) error {
		ctx, last, result, deadline := cmd.Context(), "", error(errNotReady), time.Now().Add(wait)
		for tick := time.Tick(time.Second); ; {
			r, err := s.readReport(ctx)
			lastTry := !watch && !time.Now().Before(deadline)
			switch {
			case ctx.Err() != nil:
				return result
			case err != nil && (lastTry || apierrors.IsNotFound(err) || apierrors.IsForbidden(err)):
				return err
			case err != nil: // A long wait outlasts a restart of the API server.
				fmt.Fprintln(cmd.ErrOrStderr(), "trying again:", err)
			default:
				if result = errNotReady; r.Ready {
					result = nil
				}
				if last, err = r.printIfChanged(cmd.OutOrStdout(), out, last); err != nil || lastTry || r.Ready && !watch {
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

// printIfChanged prints the report unless its tree equals last, the one that was printed before. It returns the tree.
func (r serverReport) printIfChanged(w io.Writer, out *output, last string) (string, error) {
	if r.colour = isTerminal(w) && os.Getenv("NO_COLOR") == ""; r.String() == last {
		return last, nil
	}
	if last != "" && out.format != "json" {
		fmt.Fprintln(w, "---")
	}
	return r.String(), out.print(w, r)
}

func (s *session) readReport(ctx context.Context) (serverReport, error) {
	var server v1alpha1.ModelServer
	var pods corev1.PodList
	var deployments appsv1.DeploymentList
	ofServer := []client.ListOption{client.InNamespace(s.server.Namespace), client.MatchingLabels{v1alpha1.LabelServer: s.server.Name}}
	err := errors.Join(
		s.client.Get(ctx, client.ObjectKeyFromObject(s.server), &server), s.client.List(ctx, &pods, ofServer...), s.client.List(ctx, &deployments, ofServer...),
	)
	r := serverReport{Name: server.Name, Status: server.Status, Current: server.Status.ObservedGeneration == server.Generation, Pods: []podReport{}}
	r.Ready = r.Current && meta.IsStatusConditionTrue(server.Status.Conditions, v1alpha1.ConditionReady)
	for _, pod := range pods.Items {
		if podstate.Live(&pod) {
			p := podReport{Name: pod.Name, Placement: pod.Labels[v1alpha1.LabelPlacement], Ready: podstate.Ready(&pod)}
			for _, c := range append(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses...) {
				p.Restarts += c.RestartCount
			}
			r.Pods = append(r.Pods, p)
		}
	}
	for _, d := range deployments.Items {
		r.DefaultProbe = d.Annotations[v1alpha1.AnnotationDefaultProbe]
	}
	return r, err
}

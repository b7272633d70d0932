package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/names"
)

const deletedServersNote = "A deleted server leaves no record here, and one that was restored from a backup may have lost its record. " +
	"For those, see the controller's log or the metric modelkeel_server_model_info."

var errRecordInMembers = negativeResult{errors.New("this is a Karmada hub, and the record and the revisions belong to its member clusters; run this command against each member")}

// modelsReport is what `models` prints.
type modelsReport struct {
	// At is the instant that was asked about. It is nil for what is served now.
	At     *time.Time `json:"at,omitempty"`
	Models []modelRow `json:"models"`
	// Gaps say where Models may be incomplete. Note names the gap that every answer about the past has.
	Gaps []recordGap `json:"gaps"`
	Note string      `json:"note,omitempty"`

	scope scope
}

type modelRow struct {
	Namespace string `json:"namespace"`
	Server    string `json:"server"`
	Revision  int64  `json:"revision,omitempty"`
	Path      string `json:"path"`
	Digest    string `json:"digest,omitempty"`
	Signer    string `json:"signer,omitempty"`
	// Unverified is true for a period in which a pod could answer though its check had failed or was unknown.
	Unverified bool `json:"unverified,omitempty"`
	// Clusters is set on a Karmada hub, in place of Revision.
	Clusters []string `json:"clusters,omitempty"`
	// ReadyPods is for what is served now, and the period is for the past.
	ReadyPods   int32        `json:"readyPods,omitempty"`
	ServedFrom  *metav1.Time `json:"servedFrom,omitempty"`
	ServedUntil *metav1.Time `json:"servedUntil,omitempty"`
}

type recordGap struct {
	Namespace string `json:"namespace"`
	Server    string `json:"server"`
	Message   string `json:"message"`
}

func modelsCommand(out *output) *cobra.Command {
	var at instant
	cmd := &cobra.Command{Use: "models [NAME]", Short: "List the models that are served, or were at some time, with their digests and signers"}
	cmd.Flags().Var(&at, "at", "list what was served at this time: "+instantExamples)
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		// Without quotes, the shell passes the time of day as the server's name, which cannot have a colon.
		if at.time != nil && len(args) == 1 && strings.Contains(args[0], ":") {
			return fmt.Errorf("%q is not a server's name; put --at's date and time in quotes, or join them with a T", args[0])
		}
		return nil
	}
	return onScope(cmd, func(s scope) error {
		if at.time != nil && isHub(s.client) {
			return errRecordInMembers
		}
		servers, err := s.listServers(cmd.Context())
		if apierrors.IsNotFound(err) && at.time != nil {
			return fmt.Errorf("%w. %s", err, deletedServersNote)
		}
		if err != nil {
			return err
		}
		report := modelsReport{At: at.time, Models: []modelRow{}, Gaps: []recordGap{}, scope: s}
		if at.time == nil {
			for i := range servers {
				report.addCurrent(&servers[i])
			}
			return out.print(cmd.OutOrStdout(), report)
		}
		revisions, err := s.listRevisions(cmd.Context())
		if err != nil {
			return err
		}
		report.Note = deletedServersNote
		for i := range servers {
			report.addPast(&servers[i], revisions[client.ObjectKeyFromObject(&servers[i])])
		}
		return out.print(cmd.OutOrStdout(), report)
	})
}

// listRevisions returns the revisions of each server, the oldest first. It makes one request.
func (s scope) listRevisions(ctx context.Context) (map[client.ObjectKey][]*v1alpha1.ModelServerRevision, error) {
	options := []client.ListOption{client.InNamespace(s.namespace)}
	if s.name != "" {
		options = append(options, client.MatchingLabels{v1alpha1.LabelServer: s.name})
	}
	var list v1alpha1.ModelServerRevisionList
	if err := s.client.List(ctx, &list, options...); err != nil {
		return nil, fmt.Errorf("listing the revisions %s: %w", s.where(), err)
	}
	slices.SortFunc(list.Items, func(a, b v1alpha1.ModelServerRevision) int { return cmp.Compare(a.Spec.Revision, b.Spec.Revision) })
	byServer := map[client.ObjectKey][]*v1alpha1.ModelServerRevision{}
	for i := range list.Items {
		r := &list.Items[i]
		// The name is checked too, because the label can be edited.
		if server := (client.ObjectKey{Namespace: r.Namespace, Name: r.Labels[v1alpha1.LabelServer]}); r.Name == names.Revision(server.Name, r.Spec.Revision) {
			byServer[server] = append(byServer[server], r)
		}
	}
	return byServer, nil
}

// addCurrent adds the models that a server serves now.
func (r *modelsReport) addCurrent(server *v1alpha1.ModelServer) {
	status := &server.Status
	uncounted := status.ReadyReplicas > 0 && !slices.ContainsFunc(status.Models, func(m v1alpha1.ModelStatus) bool { return m.ReadyPods > 0 })
	for _, m := range status.Models {
		if m.ReadyPods > 0 {
			r.Models = append(r.Models, modelRow{
				Namespace: server.Namespace, Server: server.Name, Revision: m.Revision, Path: m.Path, Digest: m.Digest, Signer: m.Signer,
				Clusters: m.ClusterNames, ReadyPods: m.ReadyPods,
			})
		}
	}
	switch {
	case !isCurrent(server):
		r.addGap(server, outOfDate)
	case uncounted && len(server.Spec.Models) == 0:
		r.addGap(server, "it has ready pods but lists no models, so what they serve is neither verified nor recorded")
	case len(status.Clusters) > 0:
		r.addClusterGaps(server)
	case uncounted:
		r.addGap(server, "it has ready pods, but its status does not say which models they serve")
	case slices.ContainsFunc(status.Record, func(e v1alpha1.RecordEntry) bool { return e.Unverified && e.Until == nil }):
		r.addGap(server, "a pod can answer though its check has failed or is unknown")
	}
}

func (r *modelsReport) addGap(server *v1alpha1.ModelServer, message string) {
	r.Gaps = append(r.Gaps, recordGap{Namespace: server.Namespace, Server: server.Name, Message: message})
}

func (r modelsReport) String() string {
	var parts []string
	if r.At != nil {
		parts = append(parts, "At "+describeInstant(*r.At)+":")
	}
	subject := r.scope.where()
	if r.scope.name != "" {
		subject = fmt.Sprintf("for the server %q", r.scope.name)
	}
	switch {
	case len(r.Models) > 0:
		parts = append(parts, r.table())
	case r.At == nil && len(r.Gaps) == 0:
		parts = append(parts, "No model is served "+subject+".")
	default:
		parts = append(parts, "No served model is on record "+subject+".")
	}
	if len(r.Gaps) > 0 {
		parts = append(parts, "", "The record is incomplete, so other models may have been served:")
	}
	for _, gap := range r.Gaps {
		server := gap.Server
		if r.scope.namespace == metav1.NamespaceAll {
			server = gap.Namespace + "/" + server
		}
		parts = append(parts, "  "+server+": "+gap.Message)
	}
	if r.Note != "" {
		parts = append(parts, "", r.Note)
	}
	return strings.Join(parts, "\n")
}

func (r modelsReport) table() string {
	header := []string{"NAMESPACE", "SERVER", "REVISION", "PATH", "DIGEST", "SIGNER"}
	if len(r.Models[0].Clusters) > 0 {
		header[2] = "CLUSTERS"
	}
	rows := [][]string{append(header, "READY PODS")}
	if r.At != nil {
		rows[0] = append(header, "FROM", "UNTIL")
	}
	for _, m := range r.Models {
		row := []string{m.Namespace, m.Server, fmt.Sprint(m.Revision), cmp.Or(m.Path, "none"), cmp.Or(m.Digest, "unknown"), cmp.Or(m.Signer, "unknown")}
		if m.Unverified {
			row[4] = "UNVERIFIED"
		}
		if m.Revision == 0 {
			row[2] = cmp.Or(strings.Join(m.Clusters, ","), "unknown")
		}
		switch {
		case r.At == nil:
			row = append(row, fmt.Sprint(m.ReadyPods))
		case m.ServedUntil == nil:
			row = append(row, utc(m.ServedFrom.Time), "now")
		default:
			row = append(row, utc(m.ServedFrom.Time), utc(m.ServedUntil.Time))
		}
		rows = append(rows, row)
	}
	if r.scope.namespace != metav1.NamespaceAll {
		rows = withoutFirstColumn(rows)
	}
	return table(rows)
}

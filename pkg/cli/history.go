package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/manifest"
	"github.com/modelkeel/modelkeel/pkg/internal/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/revision"
)

type historyRow struct {
	Revision    int64                   `json:"revision"`
	State       v1alpha1.LifecycleState `json:"lifecycleState"`
	Succeeded   bool                    `json:"succeeded"`
	Created     metav1.Time             `json:"created"`
	Images      []string                `json:"images"`
	RollbackOf  int64                   `json:"rollbackOf,omitempty"`
	ChangeCause string                  `json:"changeCause,omitempty"`
}

type historyTable []historyRow

func (rows historyTable) String() string {
	var out strings.Builder
	table := printers.GetNewTabWriter(&out)
	fmt.Fprint(table, "REVISION\tSTATE\tSUCCEEDED\tAGE\tIMAGES\tCHANGE")
	for _, row := range rows {
		change := oneLine(row.ChangeCause)
		if row.RollbackOf != 0 {
			change = fmt.Sprint("rollback to ", row.RollbackOf)
		}
		fmt.Fprintf(table, "\n%d\t%s\t%v\t%s\t%s\t%s", row.Revision, row.State, row.Succeeded,
			duration.HumanDuration(time.Since(row.Created.Time)), oneLine(strings.Join(row.Images, ",")), cmp.Or(change, "-"))
	}
	_ = table.Flush() // A write to a strings.Builder cannot fail.
	return out.String()
}

// oneLine removes line breaks and escapes control characters, so that text from the cluster cannot break a table or control the terminal.
func oneLine(text string) string {
	return printers.EscapeTerminal(strings.Join(strings.Fields(text), " "))
}

func historyCommand(out *output) *cobra.Command {
	cmd := &cobra.Command{Use: "history NAME", Short: "List a ModelServer's revisions", Args: oneArgument(serverArgument)}
	return onServer(cmd, func(s *session, _ []string) error {
		history, err := observe.ReadHistory(cmd.Context(), s.client, s.server)
		if err != nil {
			return err
		}
		rows := historyTable{}
		for _, r := range history {
			rows = append(rows, historyRow{
				Revision: r.Spec.Revision, State: r.Spec.LifecycleState, Succeeded: r.Succeeded, Created: r.CreationTimestamp,
				Images: images(r), RollbackOf: r.Spec.RollbackOf, ChangeCause: r.Annotations[v1alpha1.AnnotationChangeCause],
			})
		}
		return out.print(cmd.OutOrStdout(), rows)
	})
}

func images(r *revision.Revision) []string {
	phases, _ := manifest.Decode(r.ModelServerRevision) // A damaged revision is still listed.
	var images []string
	for _, d := range manifest.All[*appsv1.Deployment](phases) {
		for _, c := range d.Spec.Template.Spec.Containers {
			if !slices.Contains(images, c.Image) {
				images = append(images, c.Image)
			}
		}
	}
	return images
}

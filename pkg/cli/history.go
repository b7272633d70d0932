package cli

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/podstate"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

type historyRow struct {
	Revision  int64                   `json:"revision"`
	State     v1alpha1.LifecycleState `json:"lifecycleState"`
	Succeeded bool                    `json:"succeeded"`
	Created   metav1.Time             `json:"created"`
	Images    []string                `json:"images"`
	// Models are those that the revision lists, and Served is its record of them.
	Models      []listedModel          `json:"models,omitempty"`
	Served      []v1alpha1.ServedModel `json:"served,omitempty"`
	RollbackOf  int64                  `json:"rollbackOf,omitempty"`
	ChangeCause string                 `json:"changeCause,omitempty"`
}

type listedModel struct {
	Path string `json:"path"`
	// Digest is set if the spec pinned one.
	Digest   string `json:"digest,omitempty"`
	Unsigned bool   `json:"unsigned,omitempty"`
}

type historyTable []historyRow

func (rows historyTable) String() string {
	cells := [][]string{{"REVISION", "STATE", "SUCCEEDED", "AGE", "IMAGES", "MODELS", "CHANGE"}}
	for _, row := range rows {
		change := row.ChangeCause
		if row.RollbackOf != 0 {
			change = fmt.Sprint("rollback to ", row.RollbackOf)
		}
		cells = append(cells, []string{
			strconv.FormatInt(row.Revision, 10), string(row.State), strconv.FormatBool(row.Succeeded), duration.HumanDuration(time.Since(row.Created.Time)),
			strings.Join(row.Images, ","), row.modelsCell(), change,
		})
	}
	return table(cells)
}

// modelsCell has each model's path, with the start of the digest that was last served there, or else of the one that is pinned.
func (row historyRow) modelsCell() string {
	served := lastServed(row.Served)
	var models []string
	for _, model := range row.Models {
		text := model.Path
		if digest := cmp.Or(served[model.Path].Digest, model.Digest); digest != "" {
			text += fmt.Sprintf("@%.19s", digest) // "sha256:" and 12 digits.
		}
		if model.Unsigned {
			text += "(unsigned)"
		}
		models = append(models, text)
	}
	return strings.Join(models, ",")
}

// lastServed returns the latest period of each model, by its clean path.
func lastServed(periods []v1alpha1.ServedModel) map[string]v1alpha1.ServedModel {
	last := map[string]v1alpha1.ServedModel{}
	for _, period := range periods {
		last[path.Clean(period.Path)] = period
	}
	return last
}

func historyCommand(out *output) *cobra.Command {
	cmd := &cobra.Command{Use: "history NAME", Short: "List a ModelServer's revisions", Args: oneArgument(serverArgument)}
	return onServer(cmd, func(s *session, _ []string) error {
		history, err := s.readHistory(cmd.Context())
		if err != nil {
			return err
		}
		rows := historyTable{}
		for _, r := range history {
			rows = append(rows, historyRow{
				Revision: r.Spec.Revision, State: r.Spec.LifecycleState, Succeeded: r.Succeeded, Created: r.CreationTimestamp,
				Images: images(r), Models: listedModels(r.ModelServerRevision), Served: r.Status.Models,
				RollbackOf: r.Spec.RollbackOf, ChangeCause: r.Annotations[v1alpha1.AnnotationChangeCause],
			})
		}
		return out.print(cmd.OutOrStdout(), rows)
	})
}

func images(r *revision.Revision) []string {
	phases, _ := revision.DecodePhases(r.ModelServerRevision) // A damaged revision is still listed.
	var images []string
	for _, w := range revision.WorkloadsIn(phases) {
		for _, c := range w.Template.Spec.Containers {
			if !slices.Contains(images, c.Image) {
				images = append(images, c.Image)
			}
		}
	}
	return images
}

// listedModels returns the models that a revision's pods verify. All of its placements have the same.
func listedModels(r *v1alpha1.ModelServerRevision) (models []listedModel) {
	phases, _ := revision.DecodePhases(r) // A damaged revision lists none.
	if workloads := revision.WorkloadsIn(phases); len(workloads) > 0 {
		for _, model := range podstate.AgentConfig(&workloads[0].Template.Spec).Models {
			models = append(models, listedModel{Path: model.Path, Digest: model.Digest, Unsigned: model.Unsigned})
		}
	}
	return models
}

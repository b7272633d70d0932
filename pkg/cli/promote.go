package cli

import (
	"crypto/rand"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/revision"
)

type promoteResult struct {
	Name     string `json:"name"`
	Revision int64  `json:"revision"`
	// Step is absent if all steps end.
	Step int32 `json:"step,omitempty"`
}

func (r promoteResult) String() string {
	if r.Step == 0 {
		return fmt.Sprintf("modelserver/%s is ending all steps of the canary of revision %d", r.Name, r.Revision)
	}
	return fmt.Sprintf("modelserver/%s is ending step %d of the canary of revision %d", r.Name, r.Step, r.Revision)
}

func promoteCommand(out *output) *cobra.Command {
	var full bool
	cmd := &cobra.Command{Use: "promote NAME", Short: "End the present step of a ModelServer's canary", Args: oneArgument(serverArgument)}
	cmd.Flags().BoolVar(&full, "full", false, "end all steps, even if the canary has not passed its checks")
	return onServer(cmd, func(s *session, _ []string) error {
		history, err := s.readHistory(cmd.Context())
		if err != nil {
			return err
		}
		canary := s.server.Status.Canary
		switch {
		case canary == nil || history.Newest() == nil || history.Newest().Spec.Revision != canary.Revision:
			return negativeResult{fmt.Errorf("modelserver/%s has no canary to promote; see `kubectl modelkeel why %[1]s`", s.server.Name)}
		case canary.Phase != v1alpha1.CanaryPhaseRunning:
			return negativeResult{fmt.Errorf("the canary of revision %d has ended as %s: %s", canary.Revision, canary.Phase, oneLine(canary.Message))}
		case canary.StepStartedAt == nil && !full:
			return negativeResult{fmt.Errorf("%s; wait for that, or end all steps with --full", oneLine(canary.Message))}
		}
		promotion := revision.Promotion{Revision: canary.Revision, Step: canary.Step}
		if full {
			promotion.Step = 0
		}
		annotation := revision.UnlikeLeftover(history.Newest(), v1alpha1.AnnotationPromote, promotion.String(), rand.Text())
		if err := s.annotate(cmd.Context(), v1alpha1.AnnotationPromote, annotation); err != nil {
			return err
		}
		return out.print(cmd.OutOrStdout(), promoteResult{s.server.Name, promotion.Revision, promotion.Step})
	})
}

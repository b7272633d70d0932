package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/observe"
	"github.com/modelkeel/modelkeel/pkg/internal/rollout"
)

type rollbackResult struct {
	Name string `json:"name"`
	From int64  `json:"from"`
	To   int64  `json:"to"`
}

func (r rollbackResult) String() string {
	return fmt.Sprintf("modelserver/%s is going back from revision %d to %d", r.Name, r.From, r.To)
}

func rollbackCommand(out *output) *cobra.Command {
	var to int64
	cmd := &cobra.Command{
		Use:   "rollback NAME",
		Short: "Go back to an earlier revision, until the spec or its ConfigMaps change",
		Args:  oneArgument(serverArgument),
	}
	cmd.Flags().Int64Var(&to, "to", 0, "the revision (default: the last before the latest that succeeded)")
	return onServer(cmd, func(s *session, _ []string) error {
		history, err := observe.ReadHistory(cmd.Context(), s.client, s.server)
		if err != nil {
			return err
		}
		if len(history) == 0 {
			return noError{fmt.Errorf("modelserver/%s has no revisions", s.server.Name)}
		}
		request := rollout.Request{To: to, Latest: max(s.server.Status.LatestRevision, history.Latest().Spec.Revision)}
		if !cmd.Flags().Changed("to") {
			if held := s.server.Status.Rollback; held != nil {
				return noError{fmt.Errorf("a rollback to revision %d holds already; choose one of %v with --to", held.To, history.Numbers())}
			}
			if request.To = history[:len(history)-1].LastSuccess(); request.To == 0 {
				return noError{fmt.Errorf("no earlier revision has succeeded; choose one of %v with --to", history.Numbers())}
			}
		}
		if err := request.Check(history.Numbers()); err != nil {
			return noError{err}
		}
		if err := s.annotate(cmd.Context(), v1alpha1.AnnotationRollbackTo, request.String()); err != nil {
			return err
		}
		return out.print(cmd.OutOrStdout(), rollbackResult{s.server.Name, request.Latest, request.To})
	})
}

type restartResult struct {
	Name        string `json:"name"`
	RestartedAt string `json:"restartedAt"`
}

func (r restartResult) String() string { return fmt.Sprintf("modelserver/%s is restarting", r.Name) }

func restartCommand(out *output) *cobra.Command {
	cmd := &cobra.Command{Use: "restart NAME", Short: "Replace a ModelServer's pods, as a rollout", Args: oneArgument(serverArgument)}
	return onServer(cmd, func(s *session, _ []string) error {
		// A restart is a new input, so it would bring back what the rollback undid.
		if held := s.server.Status.Rollback; held != nil {
			return noError{fmt.Errorf("a restart would end the rollback to revision %d and roll out the spec again; "+
				"correct the spec first, or delete the pods", held.To)}
		}
		for _, b := range s.server.Status.Blockers {
			if b.Reason == v1alpha1.ReasonInvalidSpec && s.server.Status.ObservedGeneration == s.server.Generation {
				return noError{fmt.Errorf("nothing is rolled out while the spec is invalid: %s", oneLine(b.Message))}
			}
		}
		now := time.Now().UTC().Format(time.RFC3339Nano)
		if err := s.annotate(cmd.Context(), v1alpha1.AnnotationRestartedAt, now); err != nil {
			return err
		}
		return out.print(cmd.OutOrStdout(), restartResult{s.server.Name, now})
	})
}
